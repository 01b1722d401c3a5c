//! Enable, in the console's marketplace, and what it may not grant.

use rustix::process::Signal;
use serde_json::{Value, json};
use url::Url;

use super::marketplace::{index, listed, shopper};
use super::{TOKEN, assert_nothing_is_stored, forge, sign_in};
use crate::console::Console;
use crate::support::{Api, KEY, guest, json_reply};

/// How the Enable stands, once it waits for the person or is over.
fn stopped(console: &Console) -> Value {
    let has_stopped = |it: &Value| ["question", "sign_in", "ending"].iter().any(|part| !it[part].is_null());
    let enabling = console.once("market/enabling", json!({}), has_stopped);
    assert!(!enabling.to_string().contains(TOKEN));
    enabling
}

/// Answers one question with each of `answers`.
fn go_on(console: &Console, answers: &[&str]) -> Value {
    for text in answers {
        let enabling = stopped(console);
        assert!(enabling["question"].is_object(), "nothing is asked for {text}: {enabling}");
        console.act("market/answer", json!({"question": enabling["question"]["id"], "text": text})).unwrap();
    }
    stopped(console)
}

fn enable(console: &Console, entry: &str, answers: &[&str]) -> Value {
    console.act("market/enable", json!({"entry": entry})).unwrap();
    go_on(console, answers)
}

#[track_caller]
fn assert_failed(enabling: &Value, reason: &str) {
    assert!(enabling["ending"]["state"] == "failed" && enabling["ending"].to_string().contains(reason), "{enabling}");
}

fn call(console: &Console, name: &str) -> Value {
    console.act("call", json!({"name": name, "input": {}, "run": "r"})).unwrap()
}

#[test]
fn an_api_is_enabled_with_its_key_and_gets_nothing_that_the_console_was_given() {
    let ((forge, _), index, other) = (forge(), index(listed([])), Api::replying(json!(1)));
    let project = shopper(&index).env("KEY", KEY);
    let bindings = json!({
        "network": {"allow": [forge.origin, other.origin]}, "env": {"passthrough": ["WRONG"]},
        "headers": {"X-Team": "platform"}, "secrets": {"InHeader": {"env": "KEY"}},
    });
    project.write("b.json", bindings.to_string());
    let console = Console::start(&project, &[&guest("lab"), "--bindings", "b.json"]);
    let enabled = enable(&console, "forge.example", &[&forge.origin, "mistyped", TOKEN, "yes", "ask"]);
    assert_eq!(enabled["ending"]["name"], "forge", "{enabled}");
    assert_eq!(call(&console, "forge__get_user")["payload"], json!({"at": "/api/v1/user"}));
    assert_eq!(call(&console, "forge__open_issue")["error"]["kind"], "needs_approval");
    let is_clean = |it: &crate::support::Received| {
        it.header("x-team").is_none() && !it.header("authorization").unwrap_or_default().contains(KEY)
    };
    assert!(forge.requests().iter().all(is_clean));
    let grants = std::fs::read_to_string(project.home().join("config/grants.json")).unwrap();
    assert!([&*other.origin, "passthrough", "X-Team", "KEY"].iter().all(|given| !grants.contains(given)), "{grants}");
    let listing = console.act("market", json!({"query": "forge"})).unwrap()["listings"][0].take();
    assert_eq!((&listing["added_as"], &listing["is_loaded"]), (&json!("forge"), &json!(true)));
    assert_failed(&enable(&console, "forge.example", &[]), "has been added already");

    let with_a_model = console.act("model", json!({})).unwrap()["command"].to_string();
    assert!(with_a_model.contains("lab.wasm --bindings b.json") && !with_a_model.contains("forge"), "{with_a_model}");

    // It is an added source like any other, and a console that is given no source has it.
    project.call("forge", "get_user", json!({}), &[]).ok();
    let later = Console::start(&project, &["--bindings", "b.json"]);
    assert!(call(&later, "forge__get_user")["payload"].is_object() && forge.requests().iter().all(is_clean));
}

#[test]
fn no_private_address_package_or_file_can_be_enabled() {
    let (forge, _) = forge();
    let package = |kind: &str| json!([{"registryType": kind, "identifier": "127.0.0.1:9/notes", "version": "1.0.1", "transport": {"type": "stdio"}}]);
    let index = index(listed([
        json!({"name": "com.example/near", "remotes": [{"type": "streamable-http", "url": forge.url("/mcp")}]}),
        json!({"name": "com.example/npm", "packages": package("npm")}),
        json!({"name": "com.example/oci", "packages": package("oci")}),
        json!({"name": "--no-sandbox/x", "packages": package("npm")}),
    ]));
    let project = shopper(&index);
    // An origin that the operator has allowed only in part is not allowed whole.
    let console = Console::start(&project, &[&guest("lab"), "--allow-net", &format!("GET {}/api/**", forge.origin)]);
    assert_failed(&enable(&console, "forge.example", &[&forge.origin]), "start the console with --allow-net");
    assert_failed(&enable(&console, "com.example/near", &[]), "is a private address");
    for entry in ["com.example/npm", "com.example/oci"] {
        assert_failed(&enable(&console, entry, &[]), "the console cannot add");
    }
    for entry in [forge.url("/swagger.v1.json"), guest("lab")] {
        assert_failed(&enable(&console, &entry, &[]), "no entry of that name");
    }
    console.act("market/enable", json!({"entry": "forge.example", "name": "lab"})).unwrap();
    assert_failed(&stopped(&console), "names another source");
    console.refuses(
        "market/enable",
        json!({"entry": "forge.example", "key": "env:TOKEN"}),
        "not what this action takes",
    );
    assert_eq!(forge.requests().len(), 0);
    assert_nothing_is_stored(&project);

    let listings = console.act("market", json!({"query": ""})).unwrap()["listings"].take();
    let [flag, _, npm, ..] = &listings.as_array().unwrap()[..] else { panic!("{listings}") };
    assert_eq!((&flag["command"], &npm["can_be_enabled"]), (&Value::Null, &json!(false)));
    assert!(npm["command"].as_str().unwrap().contains("greentic add com.example/npm --index http://127.0.0.1:"));
}

#[test]
fn a_description_cannot_bring_a_private_origin_of_its_own() {
    let (allowed, other) = (Api::replying(json!(1)), Api::replying(json!(1)));
    let get =
        |id: &str, origin: &str| json!({"get": {"operationId": id, "servers": [{"url": origin}], "responses": {}}});
    let paths = json!({"/a": get("a", &allowed.origin), "/b": get("b", &other.origin)});
    let description = json!({"openapi": "3.0.3", "info": {"title": "two", "version": "1"}, "paths": paths});
    let list = json!({"two.example": {"preferred": "1", "versions": {"1": {"swaggerUrl": "/two", "info": {}}}}});
    let index =
        Api::start(move |request| json_reply(if request.target == "/two" { &description } else { &list }.clone()));
    let console = Console::start(&shopper(&index), &["--allow-net", &allowed.origin]);
    assert_failed(&enable(&console, "two.example", &[]), &format!("{} is a private address", other.origin));
    assert_eq!(other.requests().len(), 0);
}

#[test]
fn an_enable_that_is_cancelled_or_outlived_keeps_nothing() {
    let ((forge, _), index) = (forge(), index(listed([])));
    let project = shopper(&index);
    let mut console = Console::start(&project, &["--allow-net", &forge.origin]);
    let until_the_key_is_stored = |console: &Console| enable(console, "forge.example", &[&forge.origin, TOKEN, "yes"]);
    assert_eq!(until_the_key_is_stored(&console)["question"]["kind"], "access");
    console.refuses("market/enable", json!({"entry": "forge.example"}), "another entry is being enabled");
    console.refuses("market/answer", json!({"question": "earlier", "text": "everything"}), "no longer waits");
    console.act("market/cancel", json!({})).unwrap();
    assert_nothing_is_stored(&project);

    until_the_key_is_stored(&console);
    console.process.signal(Signal::INT);
    assert_eq!(console.process.finish().0, Some(0));
    assert_nothing_is_stored(&project);
}

#[test]
fn a_hosted_server_is_enabled_by_signing_in() {
    let server = sign_in::hosted(|_, _| {});
    let index = index(listed([
        json!({"name": "com.example/far", "remotes": [{"type": "streamable-http", "url": server.url("/mcp")}]}),
    ]));
    let project = shopper(&index);
    let mut console = Console::start(&project, &["--allow-net", &server.origin]);
    let address = Url::parse(enable(&console, "com.example/far", &["yes"])["sign_in"].as_str().unwrap()).unwrap();
    let asked = |name: &str| address.query_pairs().find(|(key, _)| key == name).unwrap().1.into_owned();
    let callback = Url::parse(&asked("redirect_uri")).unwrap().authority().to_owned();
    let own = std::mem::replace(&mut console.process.address, callback);
    console.process.get(&format!("/callback?code=write&state={}&iss={}", asked("state"), server.origin), &[]);
    console.process.address = own;
    console.once("market/enabling", json!({}), |enabling| enabling["sign_in"].is_null());
    assert_eq!(go_on(&console, &["everything"])["ending"]["state"], "added");
    assert!(call(&console, "far__save")["payload"].as_str().unwrap().contains("[secret]"));

    console.act("server/remove", json!({"name": "far"})).unwrap_err();
    project.greentic(&["remove", "far"]).ok();
    assert_eq!(console.act("secrets", json!({})).unwrap(), json!([]));
}
