//! What flows and components keep between runs.

use serde_json::{Value, json};

use crate::flows::{pack, run};
use crate::support::{Project, Run, guest};

const COUNTER: &str = "nodes:
  before: {state.get: {key: 'visits/{{in.name}}', default: 0}, routing: next}
  next: {data.transform: before.payload.value + 1, routing: after}
  after: {state.set: {key: 'visits/{{in.name}}', value: next.payload}}";

fn keeper(project: &Project, tool: &str, arguments: Value, flags: &[&str]) -> Run {
    project.call(&guest("keeper"), tool, arguments, flags)
}

#[test]
fn a_value_outlasts_its_run_and_belongs_to_the_place_of_its_pack() {
    let project = pack(&[("main", COUNTER)]);
    project.write("twin/pack.yaml", project.read("pack.yaml")).write("twin/flows/main.ygtc", COUNTER);
    let visit = |pack: &str, name: &str| {
        project.greentic(&["run", pack, "--input", &json!({"name": name}).to_string()]).ok().json()["value"].take()
    };
    assert_eq!([visit(".", "ann"), visit(".", "ann"), visit(".", "bob"), visit("twin", "ann")], [1, 2, 1, 1]);
    project.write("pack.yaml", "pack_id: renamed");
    assert_eq!(visit("./pack.yaml", "ann"), 3);
}

#[test]
fn if_absent_keeps_the_first_value_until_it_is_deleted_or_expires() {
    let project = pack(&[
        ("main", "nodes: {a: {state.set: {key: lock, value: in.value, if_absent: true, ttl: 30d}}}"),
        ("brief", "nodes: {a: {state.set: {key: lock, value: brief, ttl: 1ms}}}"),
        ("get", "nodes: {a: {state.get: {key: lock}}}"),
        ("drop", "nodes: {a: {state.delete: {key: lock}}}"),
    ]);
    let flow = |id: &str, value: Value| run(&project, json!({"value": value}), &["--flow", id]).ok().json();
    let exact: Value = serde_json::from_str(r#"{"id": 123456789012345678901234567890, "none": null}"#).unwrap();
    assert_eq!(flow("main", exact.clone()), json!({"key": "lock", "value": exact, "stored": true}));
    assert_eq!(flow("main", json!(2)), json!({"key": "lock", "value": exact, "stored": false}));
    assert_eq!([&flow("drop", json!(0))["found"], &flow("drop", json!(0))["found"]], [true, false]);
    assert_eq!(flow("main", json!(2))["stored"], true);
    flow("brief", json!(0));
    assert_eq!(flow("get", json!(0)), json!({"key": "lock", "value": null, "found": false}));
}

#[test]
fn a_bad_key_value_or_ttl_is_refused() {
    let project = pack(&[("main", "nodes: {a: {state.set: {key: in.key, value: in.value}}}")]);
    for (key, value, cause) in [
        (json!(null), json!(1), "a key must be text or a number, and this one is null"),
        (json!(""), json!(1), "cannot be empty"),
        (json!("k".repeat(1025)), json!(1), "the limit is 1024"),
        (json!(7), json!("v".repeat(1 << 20)), "larger than the limit of 1 MiB"),
    ] {
        project.write("input.json", json!({"key": key, "value": value}).to_string());
        project.greentic(&["run", ".", "--input-file", "input.json"]).exits(1).says(cause);
    }
    project.write("flows/main.ygtc", "nodes: {a: {state.set: {key: a, value: 1, ttl: 3600}}}");
    project.greentic(&["doctor", "."]).exits(1).says("`90s`, `12h` or `30d`");
}

#[test]
fn a_replayed_run_neither_reads_nor_changes_the_state() {
    let project = pack(&[("main", COUNTER)]);
    let visit = |flags: &[&str]| run(&project, json!({"name": "ann"}), flags).ok().json()["value"].take();
    assert_eq!([visit(&["--record", "tape.yaml"]), visit(&["--replay", "tape.yaml"]), visit(&[])], [1, 1, 2]);
}

#[test]
fn a_component_needs_a_grant_and_the_denial_names_it() {
    let (project, key) = (Project::new(), json!({"key": "a"}));
    let write = |flags: &[&str]| keeper(&project, "write", json!({"key": "a", "text": "kept text"}), flags);
    write(&[]).exits(1).says("`keeper` may not keep state").says("--allow-state").says("`state: true`");
    project.greentic(&["doctor", &guest("keeper")]).ok().says("asks to keep state");
    keeper(&project, "read", key.clone(), &["--allow-state"]).exits(1).says("not_found");

    write(&["--allow-state"]).ok();
    keeper(&project, "read", key.clone(), &[]).exits(1).never_shows("kept text");
    project.write("bindings.yaml", "components: {keeper: {state: true}}");
    keeper(&project, "read", key.clone(), &["--bindings", "bindings.yaml"]).ok().prints("kept text");
    project.greentic(&["allow", &guest("keeper"), "--yes"]).ok().prints("state");
    keeper(&project, "delete", key.clone(), &[]).ok();
    keeper(&project, "read", key, &[]).exits(1).says("not_found");
    assert_eq!(project.greentic(&["audit", "--json", "--tool", "*delete"]).ok().stdout.lines().count(), 1);
}

#[test]
fn a_component_may_keep_a_value_of_the_largest_size_and_no_larger() {
    let project = Project::new();
    project.write("bindings.yaml", "state: true\nlimits: {message_mb: 64}");
    let write = |times: usize| {
        keeper(&project, "write", json!({"key": "a", "text": "x", "times": times}), &["--bindings", "bindings.yaml"])
    };
    write(1 << 20).ok();
    write((1 << 20) + 1).exits(1).says("larger than the limit of 1 MiB");
    let read = keeper(&project, "read", json!({"key": "a"}), &["--allow-state"]).ok();
    assert_eq!(read.json()["text"].as_str().unwrap().len(), 1 << 20);
}

#[test]
fn a_component_shares_the_state_of_its_packs_flows() {
    let flow = "nodes:
      set: {state.set: {key: a, value: {n: 1}}, routing: read}
      read: {keeper.read: {key: a}, routing: write}
      write: {keeper.write: {key: b, text: 'got {{json read.payload}}'}, routing: get}
      get: {state.get: {key: b}}";
    let project = pack(&[("main", flow)]);
    project.copy(guest("keeper"), "components/keeper.wasm");
    assert_eq!(run(&project, json!({}), &["--allow-state"]).ok().json()["value"], r#"got {"text":"{\"n\":1}"}"#);
}

#[test]
fn wasi_config_has_the_granted_variables_and_no_others() {
    let project = Project::new().env("MODE", "fast").env("OTHER", "private");
    let config = |key: &str| keeper(&project, "config", json!({"key": key}), &["--allow-env", "MODE"]).ok().json();
    assert_eq!(config("MODE"), json!({"one": "fast", "all": [["MODE", "fast"]]}));
    assert_eq!(config("OTHER")["one"], Value::Null);
}

#[test]
fn the_operator_lists_and_deletes_the_state_of_a_source_even_when_it_is_gone() {
    let project = pack(&[("main", COUNTER)]);
    project.write("twin/pack.yaml", "pack_id: twin").write("twin/flows/main.ygtc", COUNTER);
    for (pack, name) in [(".", "ann"), (".", "bob"), ("twin", "ann")] {
        project.greentic(&["run", pack, "--input", &json!({"name": name}).to_string()]).ok();
    }
    let state = |args: &[&str]| project.greentic(&[&["state"], args].concat());
    state(&["list", "twin"]).ok().prints("local  values  visits/ann  1").never_shows("bob");
    state(&["delete", ".", "visits/ann", "--caller", "other"]).exits(2).says("has no such state");
    state(&["delete", ".", "visits/ann"]).ok();
    state(&["list", "."]).ok().prints("visits/bob").never_shows("visits/ann");

    let twin = project.path("twin").canonicalize().unwrap();
    std::fs::remove_dir_all(&twin).unwrap();
    state(&["delete", twin.to_str().unwrap(), "--all"]).ok().says("Deleted 1 key");
    assert_eq!(state(&["list", "--json"]).ok().json()["state"].as_array().unwrap().len(), 1);
}

#[test]
fn a_source_that_is_added_again_does_not_inherit_the_state_of_the_removed_one() {
    let (project, key) = (Project::new(), json!({"key": "a", "text": "kept text"}));
    let add = || project.greentic(&["add", &guest("keeper"), "--as", "notes", "--access", "everything", "--yes"]).ok();
    add();
    project.greentic(&["state", "list", "notes"]).ok().says("Nothing is kept");
    project.call("notes", "write", key.clone(), &[]).ok();
    project.call("notes", "read", key.clone(), &[]).ok().prints("kept text");
    project.greentic(&["remove", "notes"]).ok();
    add();
    project.call("notes", "read", key, &[]).exits(1).says("not_found");
}
