//! Confined stdio servers. Each refusal stands beside the same attempt with a grant, or without a sandbox.
#![cfg(target_os = "linux")]

mod files;
mod installations;
mod network;
mod processes;
mod settings;

use serde_json::{Value, json};

use crate::support::{Project, Run, repo};

const PYTHON: &str = "/usr/bin/python3";
const PRIVATE_KEY: &str = "the user's private key";
const ABSENT: &str = "No such file or directory";
const REFUSED: &str = "Operation not permitted";

/// A project whose user has the home folder `user`, with a key in it.
fn project() -> Project {
    let project = Project::with_cold_cache();
    project.write("user/.ssh/id", PRIVATE_KEY);
    let home = at(&project, "user");
    project.env("HOME", home)
}

fn at(project: &Project, path: &str) -> String {
    project.path(path).to_str().unwrap().to_owned()
}

fn script() -> String {
    repo("tests/confinement/server.py")
}

/// The test server, as `far`. With `false` for `sandbox` it is not confined.
fn server(sandbox: Value) -> Value {
    json!({"name": "far", "command": PYTHON, "args": [script()], "sandbox": sandbox})
}

fn bind(project: &Project, server: Value) -> &Project {
    project.write("b.yaml", json!({"mcp": {"servers": [server]}}).to_string())
}

fn call(project: &Project, tool: &str, arguments: Value) -> Run {
    project.call("mcp:far", tool, arguments, &["--bindings", "b.yaml"])
}

fn call_under(project: &Project, sandbox: Value, tool: &str, arguments: Value) -> Run {
    call(bind(project, server(sandbox)), tool, arguments)
}

/// The call works without a sandbox, and fails in `sandbox` with `error`.
#[track_caller]
fn only_unconfined(project: &Project, sandbox: Value, tool: &str, arguments: Value, error: &str) {
    call_under(project, sandbox, tool, arguments.clone()).exits(1).says(error);
    call_under(project, json!(false), tool, arguments).ok();
}
