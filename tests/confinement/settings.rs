//! `sandbox` in files, in the registry and at the doctor's.

use serde_json::{Value, json};

use super::{ABSENT, PYTHON, at, bind, call, call_under, project, script, server};
use crate::support::{Api, Project, Run, reply};

/// Something for the doctor to examine.
const FLOW: &str = "nodes: {a: {templating.handlebars: {template: hello}}}";

fn add(project: &Project, name: &str, flags: &[&str]) -> Run {
    project.greentic(&[&["server", "add", name], flags, &["--", PYTHON, &script()]].concat())
}

fn registry_version(project: &Project) -> Value {
    serde_json::from_str::<Value>(&project.read("../home/config/servers.json")).unwrap()["version"].take()
}

#[test]
fn a_registered_server_keeps_its_sandbox_in_a_format_that_older_releases_refuse() {
    let (project, api) = (project(), Api::start(|_| reply(200, &[], "answered")));
    project.write("docs/a", "listed").write("out/a", "");
    add(&project, "free", &[]).ok();
    assert_eq!(registry_version(&project), 1);
    add(&project, "bare", &["--sandbox"]).ok();
    add(&project, "far", &["--sandbox", "--allow-read", "docs", "--allow-write", "out", "--allow-net", &api.origin])
        .ok();
    assert_eq!(registry_version(&project), 2);

    let on_file = |server, tool, path| project.call(server, tool, json!({"path": at(&project, path)}), &[]);
    on_file("mcp:free", "read", "docs/a").ok();
    on_file("mcp:bare", "read", "docs/a").exits(1).says(ABSENT);
    on_file("mcp:far", "read", "docs/a").ok().prints("listed");
    on_file("mcp:far", "write", "docs/a").exits(1).says("Read-only");
    on_file("mcp:far", "write", "out/a").ok();
    project.call("mcp:far", "fetch", json!({"url": api.origin}), &[]).ok().prints("answered");
}

#[test]
fn a_limit_that_could_not_hold_is_an_error() {
    let (project, route) = (project(), "GET http://127.0.0.1:1/a/**");
    let in_file = |network| call_under(&project, json!({"network": network}), "interfaces", json!({}));
    in_file(json!({"allow": [route]})).exits(2).says("b.yaml").says("methods and paths cannot limit a confined server");
    in_file(json!({"client_cert": "c", "client_key": "file:k"})).exits(2).says("client_cert");
    add(&project, "far", &["--sandbox", "--allow-net", route]).exits(2).says("write `http://127.0.0.1:1`");
    add(&project, "far", &["--allow-net", "http://127.0.0.1:1"]).exits(2).says("add --sandbox");
    add(&project, "far", &["--allow-read", "."]).exits(2).says("--sandbox");
    project.greentic(&["server", "add", "far", "http://127.0.0.1:1", "--sandbox"]).exits(2).says("cannot be used with");
}

#[test]
fn an_empty_key_and_a_clients_file_confine_too() {
    let project = project();
    let key = json!({"path": at(&project, "user/.ssh/id")});
    for sandbox in [Value::Null, json!(true)] {
        call_under(&project, sandbox, "read", key.clone()).exits(1).says(ABSENT);
    }
    let far = json!({"command": PYTHON, "args": [script()], "sandbox": {}});
    project.write("b.yaml", json!({"mcpServers": {"far": far}}).to_string());
    call(&project, "read", key).exits(1).says(ABSENT);
}

#[test]
fn where_namespaces_are_refused_it_does_not_start_and_the_doctor_says_so() {
    let project = project();
    bind(project.write("run/a", ""), server(json!({"dirs": [{"host": "run", "write": true}]})));
    // The limit is set inside a namespace of the test's own, and holds only there.
    let without_namespaces = |args: &[&str]| {
        let script = "echo 0 > /proc/sys/user/max_user_namespaces && exec \"$@\"";
        let mut unshare = project.command("/usr/bin/unshare");
        unshare.args(["--map-root-user", "/bin/sh", "-c", script, "sh", env!("CARGO_BIN_EXE_greentic")]);
        Run::of(unshare.args(args).args(["--bindings", "b.yaml"]))
    };
    let arguments = json!({"path": at(&project, "run/new")});
    without_namespaces(&["call", "mcp:far", "write", "--args", &arguments.to_string()])
        .exits(1)
        .says("`far` cannot be confined, so it was not started: this system refuses it a user namespace")
        .says("user.max_user_namespaces");
    assert!(!project.path("run/new").exists());
    project.write("main.ygtc", FLOW);
    without_namespaces(&["doctor", "main.ygtc", "--json"]).exits(1).prints("cannot-confine");
    call(&project, "write", arguments).ok();
}

#[test]
fn the_doctor_builds_the_sandbox_and_starts_no_server() {
    let project = project();
    project.write("main.ygtc", FLOW);
    let touch = format!("touch {}", at(&project, "run/started"));
    let sandbox = json!({"dirs": [{"host": "run", "write": true}]});
    bind(&project, json!({"name": "far", "command": "/bin/sh", "args": ["-c", touch], "sandbox": sandbox}));
    let examine = || project.greentic(&["doctor", "main.ygtc", "--bindings", "b.yaml"]);
    examine().exits(1).says("the server `far` cannot be confined").says("create it, or correct its path");
    project.write("run/a", "");
    examine().ok();
    assert!(!project.path("run/started").exists());
}
