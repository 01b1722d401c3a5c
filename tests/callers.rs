//! One server for a team: who its callers are, and what keeps them apart.

mod fairness;
mod https;
pub(crate) mod isolation;
mod jwt;
mod listed;
mod reload;
mod wire;

use serde_json::{Value, json};

use crate::flows::pack;
use crate::serve::client::{Response, Served, call, message};
use crate::support::Project;

fn token_of(id: &str) -> String {
    format!("a-long-enough-token-of-{id}")
}

fn bearer_of(id: &str) -> String {
    format!("Bearer {}", token_of(id))
}

/// An entry of `callers`, whose token is in a file that [`team`] writes.
fn entry(id: &str, groups: &[&str]) -> Value {
    json!({"id": id, "token": {"file": format!("tokens/{id}")}, "groups": groups})
}

/// The pack `demo`, which has the `lab` guest and these flows, with tokens for ann, bob and cat.
fn team(flows: &[(&str, &str)]) -> Project {
    let project = pack(flows);
    for id in ["ann", "bob", "cat"] {
        project.write(&format!("tokens/{id}"), token_of(id) + "\n");
    }
    project
}

/// In one step, so that a server never reads half of it.
fn replace(project: &Project, file: &str, contents: impl ToString) {
    project.write("unfinished", contents.to_string());
    std::fs::rename(project.path("unfinished"), project.path(file)).unwrap();
}

fn serve(project: &Project, bindings: &Value, flags: &[&str]) -> Served {
    replace(project, "team.yaml", bindings);
    Served::http(project, &[&[".", "--bindings", "team.yaml"], flags].concat())
}

fn post_as(served: &Served, id: &str, body: &Value) -> Response {
    served.post(body, &[("authorization", &bearer_of(id))])
}

/// A request to the routes of flows and runs.
fn send_as(served: &Served, id: &str, request: &str, headers: &[(&str, &str)]) -> Response {
    let usual = [("accept", "application/json"), ("authorization", &*bearer_of(id))];
    served.open(request, &[&usual, headers].concat(), "{}").into()
}

fn ping() -> Value {
    message(1, "ping", json!({}))
}

fn say_hi() -> Value {
    call(1, "demo__text", json!({"text": "hi"}))
}

/// Opens a session, and its stream of notifications.
fn listen(served: &Served, id: &str) -> Response {
    let hello = post_as(served, id, &crate::serve::client::initialize("2025-11-25", json!({})));
    served
        .get("/mcp", &[("authorization", &bearer_of(id)), ("mcp-session-id", &hello.header("mcp-session-id").unwrap())])
}
