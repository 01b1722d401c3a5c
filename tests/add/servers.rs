//! Adding MCP servers.

use serde_json::json;

use super::{add, assert_nothing_is_stored, user};
use crate::serve::client::Served;
use crate::support::{Project, guest};

/// A server of ours that wants the token in `TOKEN`.
pub(super) fn hosted() -> (Served, Project) {
    let project = user();
    (Served::http(&project, &[&guest("lab"), "--no-prefix", "--token", "env:TOKEN"]), project)
}

#[test]
fn an_endpoint_is_added_with_its_token_into_the_server_registry() {
    let ((server, _its_home), project) = (hosted(), user());
    add(&project, &server.url(), &["--as", "far"]).exits(1).says("the server needs a token");
    add(&project, &server.url(), &["--as", "far", "--key", "env:WRONG"]).exits(1).says("the token is wrong");
    assert_nothing_is_stored(&project);
    add(&project, &format!("http://{}", server.address), &["--as", "far", "--key", "env:TOKEN"]).ok();
    project.greentic(&["server", "list"]).ok().prints(&server.url());
    for source in ["far", "mcp:far"] {
        project.call(source, "http", json!({"url": "x"}), &[]).exits(1).says("needs a person's approval");
    }
    project.greentic(&["update", "far"]).ok().prints("up to date");
    project.greentic(&["update", "far", "--access", "everything"]).ok();
    project.call("far", "text", json!({"text": "hello"}), &[]).ok().prints("hello");
    project.greentic(&["remove", "far"]).ok();
    project.greentic(&["server", "list"]).ok().says("no server is registered");
}

#[test]
fn a_command_is_confined_unless_the_operator_says_otherwise() {
    let project = user().env("PATH", "/usr/bin:/bin");
    project.copy(guest("lab"), "tools/lab.wasm");
    let add = |name: &str, flags: &[&str]| {
        let command = ["--", env!("CARGO_BIN_EXE_greentic"), "serve", "./tools/lab.wasm", "--no-prefix", "--strict"];
        project.greentic(&[&["add", "--yes", "--access=everything", "--as", name], flags, &command].concat())
    };
    add("blind", &[]).exits(1).says("can reach none of your files");
    assert_eq!(project.greentic(&["list", "--json"]).ok().json()["sources"], json!([]));
    add("seeing", &["--allow-read", "tools"]).ok().says("It is confined, and can only read");
    project.call("seeing", "text", json!({"text": "hello"}), &[]).ok().prints("hello");
    add("free", &["--no-sandbox", "--allow-env", "HOME"]).ok().says("all of your rights");
}
