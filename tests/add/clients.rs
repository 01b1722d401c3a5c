//! Entries in the configuration files of MCP clients.

use std::process::Command;

use serde_json::{Value, json};

use super::{add, assert_nothing_is_stored, forge, user};
use crate::serve::client::{Served, initialize, text};

const THEIRS: &str = "{\r\n\t// Mine.\r\n\t\"servers\": {\r\n\t\t\"zeta\": {\"command\": \"z\"}, // Keep this.\r\n\t},\r\n\t\"inputs\": []\r\n}\r\n";

#[test]
fn a_clients_file_keeps_its_comments_and_order_and_is_backed_up() {
    let ((forge, _), project) = (forge(), user());
    let file = "user/.config/Code/User/mcp.json";
    project.write("dotfiles/mcp.json", THEIRS).write("user/.config/Code/User/other", "");
    std::os::unix::fs::symlink(project.path("dotfiles/mcp.json"), project.path(file)).unwrap();
    add(&project, &forge.origin, &["--key", "env:TOKEN", "--client", "vscode"]).ok();
    let edited = project.read("dotfiles/mcp.json");
    assert!(
        edited.starts_with(THEIRS.split("\t},").next().unwrap()) && edited.contains("\t\t\"forge\": {\r\n"),
        "{edited}"
    );
    assert_eq!(project.read("dotfiles/mcp.json.before-greentic"), THEIRS);
    project.greentic(&["remove", "forge"]).ok();
    assert_eq!(project.read(file), THEIRS);
}

#[test]
fn each_clients_entry_works_from_the_root_with_an_empty_environment() {
    let ((forge, _), project) = (forge(), user());
    add(&project, &forge.origin, &["--key", "env:TOKEN"]).ok();
    for (client, file) in [
        ("claude-desktop", ".config/Claude/claude_desktop_config.json"),
        ("claude-code", ".claude.json"),
        ("cursor", ".cursor/mcp.json"),
    ] {
        project.greentic(&["update", "forge", "--client", client]).ok();
        let entry =
            serde_json::from_str::<Value>(&project.read(&format!("user/{file}"))).unwrap()["mcpServers"]["forge"]
                .take();
        let mut command = Command::new(entry["command"].as_str().unwrap());
        command
            .args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()))
            .current_dir("/")
            .env_clear();
        command.envs(entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
        let mut served = Served::of(&mut command);
        served.ask(initialize("2025-11-25", json!({})));
        assert!(text(&served.call("forge__get_user", json!({}))).contains("/api/v1/user"));
    }
}

#[test]
fn a_large_listing_is_served_with_scripts() {
    let ((forge, served), project) = (forge(), user());
    (0..50).for_each(|n| served.lock().unwrap()["paths"][format!("/{n}")] = json!({"post": {"responses": {}}}));
    add(&project, &forge.origin, &["--key", "env:TOKEN", "--client", "cursor"]).ok();
    assert!(project.read("user/.cursor/mcp.json").contains("--scripts"));
}

#[test]
fn a_broken_file_and_somebody_elses_entry_are_left_alone() {
    let ((forge, _), project) = (forge(), user());
    for (theirs, cause) in
        [(r#"{"mcpServers": {"#, "left as it is"), (r#"{"mcpServers": {"forge": {"url": "x"}}}"#, "another server")]
    {
        project.write("user/.cursor/mcp.json", theirs);
        add(&project, &forge.origin, &["--key", "env:TOKEN", "--client", "cursor"])
            .exits(2)
            .says("mcp.json")
            .says(cause);
        assert_eq!(project.read("user/.cursor/mcp.json"), theirs);
    }
    assert_nothing_is_stored(&project);
}
