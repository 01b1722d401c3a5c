//! Each kind of component, and what is said of files that are none of them.

use serde_json::{Value, json};

use crate::support::{Api, Project, Run, guest};

fn call(name: &str, tool: &str, arguments: Value) -> Run {
    Project::new().call(&guest(name), tool, arguments, &[])
}

fn refusal(wasm: impl AsRef<[u8]>) -> Run {
    Project::new().write("x.wasm", wasm).greentic(&["tools", "x.wasm"]).exits(2).says("x.wasm")
}

#[test]
fn a_typed_function_takes_its_parameters_by_name() {
    assert_eq!(call("typed", "greet", json!({"name": "Ada"})).ok().stdout, "Hello, Ada\n");
    assert_eq!(call("typed", "nothing", json!({})).ok().stdout, "");
    let mirrored = call("typed", "mirror", json!({"points": [{"x": 1, "y": 2}], "axis": "vertical"})).ok().json();
    assert_eq!(mirrored, json!([{"x": -1, "y": 2, "label": null}]));
    let (shape, id) = (json!({"tag": "circle", "val": 0.1}), u64::MAX);
    assert_eq!(
        call("typed", "same", json!({"shape": shape, "style": ["dashed"], "id": id})).ok().json(),
        json!([shape, ["dashed"], id])
    );
}

#[test]
fn the_schema_comes_from_the_wit_types_and_an_err_is_a_tool_error() {
    call("typed", "divide", json!({"a": 6, "b": 3})).ok().prints("2");
    call("typed", "divide", json!({"a": 6, "b": 0})).exits(1).says("error: division by zero");
    call("typed", "divide", json!({"a": 256, "b": 1})).exits(2).says("`a` is greater than the maximum of 255");
    call("typed", "mirror", json!({"points": [{"x": 1}], "axis": "vertical"}))
        .exits(2)
        .says("`points.0.y` is required");
}

#[test]
fn plain_functions_get_their_arguments_as_json() {
    assert_eq!(call("typed", "tool-invoke", json!({"a": [1]})).ok().json(), json!({"got": {"a": [1]}}));
    let run = call("exec", "find", json!({"a": 1})).ok().says("[exec] running find");
    assert_eq!(run.json(), json!({"action": "find", "args": {"a": 1}}));
}

#[test]
fn greentics_http_client_is_under_the_allowlist_too() {
    let api = Api::replying(json!({"n": 1}));
    let fetch =
        |flags: &[&str]| Project::new().call(&guest("exec"), "exec", json!({"action": api.url("/")}), flags).ok();
    fetch(&[]).prints("denied").says("`exec` may not reach");
    assert!(api.requests().is_empty());
    assert_eq!(fetch(&["--allow-net", &api.origin]).json(), json!({"n": 1}));
}

#[test]
fn a_node_around_a_router_offers_the_routers_tools() {
    let arguments = json!({"city": "Oslo", "tool": "an argument that shares a name with the envelope"});
    assert_eq!(call("node", "find", arguments.clone()).ok().json(), arguments);
    call("node", "find", json!({"base_url": "http://127.0.0.1"})).exits(2).says("unknown argument `base_url`");
    let failed = Project::new().call(&guest("node"), "find", json!({}), &["--json"]).exits(1).json();
    assert_eq!(
        failed["error"],
        json!({"kind": "tool_error", "subject": "node", "message": "no city", "status": 500, "transient": false, "may_have_written": false})
    );
}

#[test]
fn an_ordinary_node_takes_any_operation() {
    assert_eq!(call("json-node", "card", json!({"a": 1})).ok().json(), json!({"op": "card", "input": {"a": 1}}));
    call("json-node", "fail", json!({})).exits(1).says("BAD_CARD: no card");
}

#[test]
fn a_file_that_is_no_component_is_named_for_what_it_is() {
    refusal(wat::parse_str("(module (func (export \"f\")))").unwrap()).says("it is a core module");
    refusal(b"\0asm\x01\0\0\0").says("it is a placeholder of 8 bytes");
    refusal(b"\0asm\x0d\0\x01\0\x07garbage").says("it does not compile");
    refusal(wat::parse_str("(component (core module))").unwrap()).says("it exports nothing");
}

#[test]
fn every_missing_import_is_named_with_the_versions() {
    let import = |name| format!("(import \"{name}\" (instance (export \"f\" (func))))");
    let component = format!("(component {} {})", import("wasi:http/client@0.3.0"), import("acme:db/query@1.0.0"));
    refusal(wat::parse_str(component).unwrap())
        .says("`wasi:http/client@0.3.0` (this host has version 0.2), `acme:db/query@1.0.0`");
}

#[test]
fn a_fixed_argument_holds_inside_execs_own_arguments() {
    let (project, arguments) = (Project::new(), json!({"action": "find", "args": {"lang": "no"}}));
    let run =
        project.write("b.yaml", "args: {lang: en}").call(&guest("exec"), "exec", arguments, &["--bindings", "b.yaml"]);
    assert_eq!(run.ok().json()["args"], json!({"lang": "en"}));
}
