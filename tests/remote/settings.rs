//! What the operator says about a server: in a client's file, and by its `caps`.

use serde_json::{Value, json};

use super::bind;
use super::fake::{Fake, said};
use crate::serve::client::{Served, text};
use crate::support::{KEY, Project};

/// The fake as an entry of `mcpServers`, with one more key.
fn entry(fake: &Fake, key: &str, value: Value) -> Value {
    json!({"command": "/bin/bash", "args": fake.binding("")["args"], key: value})
}

fn serve_file(project: &Project, servers: Value) -> Served {
    Served::stdio(project.write("mcp.json", json!({"mcpServers": servers}).to_string()), &["--bindings", "mcp.json"])
}

#[test]
fn what_a_clients_file_disables_is_not_served_and_stays_so_in_the_registry() {
    let (project, fake) = (Project::new(), Fake::giving(json!({})));
    let servers =
        json!({"on": entry(&fake, "disabledTools", json!(["work"])), "off": entry(&fake, "enabled", json!(false))});
    let mut served = serve_file(&project, servers);
    assert_eq!(served.tool_names(), ["on__echo"]);
    assert_eq!(served.call("on__work", json!({}))["error"]["code"], -32602);
    project.greentic(&["server", "add", "--from", "mcp.json"]).ok();
    assert_eq!(project.greentic(&["tools", "mcp:on"]).ok().stdout, "on__echo\n");
}

#[test]
fn a_key_in_a_clients_env_block_is_masked_and_a_setting_is_not() {
    let fake = Fake::giving(json!({"tools/call": said(format!("{KEY} in production"))}));
    for value in ["${KEY}", "${SERVICE_API_KEY}", KEY] {
        let project = Project::new().env("KEY", KEY).env("SERVICE_API_KEY", KEY);
        let server = entry(&fake, "env", json!({"SERVICE_API_KEY": value, "STAGE": "production"}));
        let reply = serve_file(&project, json!({"far": server})).call("far__echo", json!({}));
        assert!(text(&reply).starts_with("[secret] in production"), "{value}: {reply}");
    }
}

#[test]
fn a_packs_hint_is_met_only_by_a_server_with_its_caps() {
    let (project, fake) = (Project::new(), Fake::giving(json!({})));
    project.write("p/pack.yaml", "pack_id: p\nflows: [{id: main, file: main.ygtc}]");
    project.write(
        "p/main.ygtc",
        "{id: main, type: messaging, nodes: {say: {mcp: {server: far, tool: echo, arguments: {}}}}}",
    );
    project.write("p/bindings.hints.yaml", "mcp: {servers: [{name: far, caps: [lookup, billing]}]}");
    let mut server = fake.binding("far");
    server["caps"] = json!(["lookup"]);
    let run = ["run", "p", "--bindings", "b.yaml"];
    bind(&project, json!([server])).greentic(&run).exits(1).says("to be bound with the caps `billing`");
    project.greentic(&["doctor", "p", "--bindings", "b.yaml", "--json"]).prints("unmet-caps");
    assert!(fake.openings().is_empty());
    server["caps"] = json!(["billing", "lookup", "more"]);
    bind(&project, json!([server])).greentic(&run).ok();

    bind(&project, json!([fake.binding("far")]));
    project.greentic(&["server", "add", "--from", "b.yaml", "--cap", "lookup,billing"]).ok();
    project.greentic(&["run", "p", "--allow-server", "far"]).ok();
}

#[test]
fn the_doctor_looks_for_a_command_where_the_launcher_does() {
    let project = Project::new().env("PATH", "/usr/bin:/bin");
    project.write("bin/own-server", "#!/bin/sh");
    for (command, is_found) in [("sh", true), ("own-server", false)] {
        let server = json!({"command": command, "env": {"PATH": project.path("bin")}});
        project.write("mcp.json", json!({"mcpServers": {"far": server}}).to_string());
        assert_eq!(project.greentic(&["doctor", "mcp.json", "--json"]).stdout.contains("missing-command"), !is_found);
    }
    project.greentic(&["tools", "--bindings", "mcp.json"]).says("there is no `own-server` on the PATH");
}
