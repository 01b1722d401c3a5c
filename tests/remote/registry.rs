//! `greentic server`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{bind, call_far, older_reply, requests_of};
use crate::support::{Api, KEY, Project, Run, guest, reply};

fn add(project: &Project, name: &str, api: &Api, flags: &[&str]) -> Run {
    project.greentic(&[&["server", "add", name, &api.url("/mcp?tenant=7"), "--allow-net", &api.origin], flags].concat())
}

#[test]
fn a_server_is_added_used_tested_refreshed_and_removed() {
    let (project, api) = (Project::new().env("KEY", KEY), Api::start(older_reply));
    add(&project, "far", &api, &["--bearer", "env:KEY", "--header", "X-Team: a"])
        .ok()
        .prints("added far: 1 tool, MCP 2025-06-18");
    add(&project, "far", &api, &[]).exits(2).says("registered already");
    assert_eq!(project.greentic(&["server", "list"]).ok().stdout, format!("far  http   {}\n", api.url("/mcp")));
    let file = project.home().join("config/servers.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!std::fs::read_to_string(file).unwrap().contains("s3cr3t"));

    project.greentic(&["call", "mcp:far#echo"]).ok();
    let called = requests_of(&api, "tools/call").remove(0);
    assert_eq!((called.header("authorization"), called.header("x-team")), (Some(&*format!("Bearer {KEY}")), Some("a")));
    assert_eq!((called.target.as_str(), requests_of(&api, "tools/list").len()), ("/mcp?tenant=7", 1));
    project.greentic(&["server", "test", "far"]).ok().prints("\n  echo");
    project.greentic(&["server", "refresh"]).ok().prints("far: 1 tool");
    assert_eq!(requests_of(&api, "tools/list").len(), 3);

    project.greentic(&["server", "remove", "fra"]).exits(2).says("`far`");
    project.greentic(&["server", "remove", "far"]).ok();
    assert_eq!(project.greentic(&["server", "list", "--json"]).ok().json(), json!({"servers": []}));
}

#[test]
fn a_private_address_needs_its_grant() {
    let (project, api) = (Project::new(), Api::start(older_reply));
    let refused =
        project.greentic(&["server", "add", "far", &api.origin]).exits(1).says(&format!("--allow-net {}", api.origin));
    assert!(refused.stderr.starts_with("error: MCP servers must be on a public internet address"), "{refused:?}");
    assert!(api.requests().is_empty());
    add(&project, "far", &api, &[]).ok();
}

#[test]
fn what_does_not_list_tools_is_not_added() {
    let (project, page) =
        (Project::new(), Api::start(|_| reply(200, &[("content-type", "text/html")], "<h1>Welcome</h1>")));
    add(&project, "far", &page, &[]).exits(1).says("check that the URL is its MCP endpoint");
    add(&project, "far", &page, &["--bearer", KEY]).exits(2).never_shows(KEY);
    add(&project, "far", &page, &["--header", &format!("Authorization: Bearer {KEY}")])
        .exits(2)
        .says("--bearer")
        .never_shows(KEY);
    project.greentic(&["server", "list"]).ok().says("no server is registered");
}

#[test]
fn a_command_is_added_with_paths_that_work_from_anywhere() {
    let project = Project::new();
    project.copy(guest("lab"), "tools/lab.wasm");
    let command = [env!("CARGO_BIN_EXE_greentic"), "serve", "tools/lab.wasm", "--no-prefix"];
    project.greentic(&[&["server", "add", "far", "--allow-env", "GREENTIC_HOME", "--"], &command[..]].concat()).ok();
    Run::of(project.command("greentic").current_dir("/").args(["call", "mcp:far#echo"])).ok().prints("{}");
}

#[test]
fn a_clients_file_is_imported_server_by_server_and_a_binding_wins_over_it() {
    let (project, api, other) = (Project::new().env("KEY", KEY), Api::start(older_reply), Api::start(older_reply));
    let servers = json!({"dead": {"command": "false"}, "far": {"url": api.origin, "headers": {"Authorization": "Bearer ${env:KEY}"}}});
    project.write("mcp.json", json!({"mcpServers": servers}).to_string());
    project.greentic(&["server", "add", "--from", "mcp.json"]).exits(1).prints("added far").says("`dead` stopped");
    assert_eq!(api.requests()[0].header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert!(!std::fs::read_to_string(project.home().join("config/servers.json")).unwrap().contains("s3cr3t"));

    call_far(bind(&project, json!([{"name": "far", "endpoint": other.origin}])), "echo", json!({})).ok();
    assert_eq!([&api, &other].map(|api| requests_of(api, "tools/call").len()), [0, 1]);
}

#[test]
fn servers_that_are_added_at_once_are_all_kept_and_a_newer_file_is_left_alone() {
    let (project, api) = (Project::new(), Api::start(older_reply));
    std::thread::scope(|scope| {
        ["a", "b", "c", "d"].map(|name| scope.spawn(|| add(&project, name, &api, &[]).ok())).len()
    });
    assert_eq!(project.greentic(&["server", "list"]).ok().stdout.lines().count(), 4);
    std::fs::write(project.home().join("config/servers.json"), r#"{"version": 3}"#).unwrap();
    add(&project, "e", &api, &[]).exits(2).says("has format version 3");
}
