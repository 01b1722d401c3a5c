//! The encrypted store, and the `store:` source.

mod aws;
mod device;
mod login;
mod oauth;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::serve::client::Served;
use crate::support::{Api, KEY, Project, Run, guest};

pub(crate) const STORE_KEY: &str = "3q2+7wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhs=";

pub(crate) fn project() -> Project {
    Project::new().env("GREENTIC_STORE_KEY", STORE_KEY)
}

pub(crate) fn set(project: &Project, name: &str, value: impl AsRef<[u8]>) -> Run {
    Run::with_stdin(project.command("greentic").args(["secret", "set", name]), value)
}

fn names(project: &Project) -> Vec<String> {
    let listed = project.greentic(&["secret", "list", "--json"]).ok().json();
    listed["secrets"].as_array().unwrap().iter().map(|secret| secret["name"].as_str().unwrap().to_owned()).collect()
}

fn file(project: &Project) -> PathBuf {
    project.home().join("data/secrets.json")
}

fn edit(project: &Project, change: impl FnOnce(&mut Value)) {
    let mut contents = serde_json::from_slice(&std::fs::read(file(project)).unwrap()).unwrap();
    change(&mut contents);
    std::fs::write(file(project), contents.to_string()).unwrap();
}

/// Has the `lab` guest send its secret `K` to `api` as the Authorization header.
fn plan(api: &Api) -> Value {
    json!({"url": api.url("/"), "secrets": ["K"], "headers": {"authorization": "<K>"}})
}

pub(crate) fn send(project: &Project, api: &Api, flags: &[&str]) -> Run {
    project.call(&guest("lab"), "http", plan(api), &[&["--allow-net", &api.origin], flags].concat())
}

pub(crate) fn sent(api: &Api) -> Vec<String> {
    api.requests().iter().map(|request| request.header("authorization").unwrap().to_owned()).collect()
}

#[test]
fn a_stored_value_reaches_the_api_and_is_shown_nowhere() {
    let (project, api) = (project(), Api::replying(json!(KEY)));
    set(&project, "weather", format!("\u{feff}{KEY}\r\n")).ok().never_shows(KEY);
    project.greentic(&["secret", "list"]).ok().prints("weather  value  20").never_shows(&KEY[..6]);
    send(&project, &api, &["--secret", "K=store:weather"]).ok().never_shows(KEY);
    assert_eq!(sent(&api), [KEY]);
    assert!(!std::fs::read_to_string(file(&project)).unwrap().contains(&KEY[..6]));
    assert_eq!(std::fs::metadata(file(&project)).unwrap().permissions().mode() & 0o777, 0o600);

    send(&project, &api, &["--secret", "K=store:waether"]).exits(1).says("did you mean `weather`?");
    project.greentic(&["secret", "remove", "weather"]).ok();
    send(&project, &api, &["--secret", "K=store:weather"]).exits(1).says("the secret store has no `weather`");
}

#[test]
fn a_value_is_refused_as_an_argument_or_when_empty_or_too_long() {
    let project = project();
    project.greentic(&["secret", "set", "a", KEY]).exits(2).says("not taken as an argument").never_shows(KEY);
    project.greentic(&["secret", "set", &format!("a={KEY}")]).exits(2).says("give the name alone").never_shows(KEY);
    set(&project, "a", "\n").exits(2).says("is empty");
    set(&project, "a", [0xff, 0xfe]).exits(2).says("not UTF-8");
    set(&project, "a", "x".repeat((64 << 10) + 1)).exits(2).says("over 64 KiB");
    set(&project, "b", "x".repeat(64 << 10)).ok();
    assert_eq!(names(&project), ["b"]);
}

#[test]
fn a_store_opens_only_with_its_own_key_until_it_is_emptied() {
    let (project, api) = (project(), Api::replying(json!({})));
    set(&project, "a", KEY).ok();
    let project = project.env("GREENTIC_STORE_KEY", "");
    send(&project, &api, &["--secret", "K=store:a"]).exits(1).says("needs the key that it was made with");
    // Nothing else needs the key.
    project.write("key", KEY);
    send(&project, &api, &["--secret", "K=file:key"]).ok();

    let project = project.env("GREENTIC_STORE_KEY_FILE", "store.key");
    project.write("store.key", format!("{STORE_KEY}\r\n"));
    send(&project, &api, &["--secret", "K=store:a"]).ok();
    project.write("store.key", "hunter2");
    set(&project, "b", KEY).exits(2).says("32 bytes in base64 or hex").never_shows("hunter2");
    project.write("store.key", "ab".repeat(32));
    set(&project, "b", KEY).exits(2).says("the key does not open");
    project.greentic(&["secret", "remove", "a"]).ok();
    set(&project, "b", KEY).ok();
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_keyring_and_no_key_nothing_is_stored() {
    let project = Project::new();
    let absent = format!("unix:path={}", project.path("no-bus").display());
    let project = project.env("DBUS_SESSION_BUS_ADDRESS", absent);
    set(&project, "a", KEY).exits(2).says("there is no OS keyring").says("GREENTIC_STORE_KEY_FILE");
    assert!(!file(&project).exists());
}

#[test]
fn a_value_moved_to_another_name_does_not_open() {
    let (project, api) = (project(), Api::replying(json!({})));
    set(&project, "a", KEY).ok();
    edit(&project, |store| store["secrets"]["b"] = store["secrets"]["a"].clone());
    send(&project, &api, &["--secret", "K=store:b"]).exits(1).says("`b` is damaged");
    send(&project, &api, &["--secret", "K=store:a"]).ok();
}

#[test]
fn a_later_format_or_a_damaged_file_is_not_written_over() {
    let project = project();
    set(&project, "a", KEY).ok();
    edit(&project, |store| store["version"] = 2.into());
    set(&project, "b", KEY).exits(2).says("format version 2");
    std::fs::write(file(&project), "{\"vers").unwrap();
    set(&project, "b", KEY).exits(2).says("secrets.json is damaged");
    assert_eq!(std::fs::read_to_string(file(&project)).unwrap(), "{\"vers");
}

#[test]
fn writers_at_once_lose_nothing() {
    let (project, all) = (project(), ["a", "b", "c", "d", "e", "f", "g", "h"]);
    std::thread::scope(|scope| {
        for name in all {
            scope.spawn(|| set(&project, name, KEY).ok());
        }
    });
    assert_eq!(names(&project), all);
}

#[test]
fn a_running_server_uses_a_changed_value_at_once() {
    let (project, api) = (project(), Api::replying(json!({})));
    let mut served = Served::stdio(&project, &[&guest("lab"), "--allow-net", &api.origin, "--secret", "K=store:a"]);
    for value in ["first-value", "other-value"] {
        set(&project, "a", value).ok();
        served.call("lab__http", plan(&api));
    }
    project.greentic(&["secret", "remove", "a"]).ok();
    assert_eq!(served.call("lab__http", plan(&api))["result"]["isError"], true);
    assert_eq!(sent(&api), ["first-value", "other-value"]);
}
