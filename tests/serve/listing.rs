//! Listings that clients and model providers accept.

use serde_json::{Map, Value, json};

use super::client::{Served, message, text};
use crate::support::{Api, Project, json_reply, reply};

/// Writes a description with a GET operation of each id.
fn describe(project: &Project, file: &str, api: &Api, ids: impl IntoIterator<Item = String>) {
    let paths: Map<_, _> = ids.into_iter().map(|id| (format!("/{id}"), json!({"get": {"operationId": id}}))).collect();
    let description = json!({"openapi": "3.0.3", "info": {"title": "api", "version": "1"}, "servers": [{"url": api.origin}], "paths": paths});
    project.write(file, description.to_string());
}

fn first_tool(served: &mut Served) -> Value {
    served.ask(message(1, "tools/list", json!({})))["result"]["tools"][0].take()
}

#[test]
fn a_generated_schema_is_listed_without_what_providers_refuse_and_still_enforced() {
    let (project, api) = (Project::new(), Api::replying(json!({})));
    let description = r"openapi: 3.0.3
info: {title: api, version: '1'}
servers: [{url: 'ORIGIN'}]
paths:
  /items:
    get:
      operationId: op
      parameters:
        - {name: name, in: query, schema: {type: string, pattern: '^[\p{L} ]+$'}}
        - {name: version, in: query, schema: {type: string, enum: [1.1, 1.10, '1.10'], default: 1.10}}
";
    project.write("api.yaml", description.replace("ORIGIN", &api.origin));
    let mut served = Served::stdio(&project, &["api.yaml", "--allow-net", &api.origin]);
    let version = json!({"type": "string", "enum": ["1.1", "1.10"], "default": "1.10"});
    assert_eq!(
        first_tool(&mut served)["inputSchema"]["properties"],
        json!({"name": {"type": "string"}, "version": version})
    );
    assert!(text(&served.call("api__op", json!({"name": "R2"}))).contains("`name` does not match"));
    served.call("api__op", json!({"name": "Åsa", "version": "1.10"}));
    assert_eq!(api.only_request().target, "/items?name=%C3%85sa&version=1.10");
}

#[test]
fn a_remote_servers_flawed_schema_is_listed_sound_and_its_tool_works() {
    let input = json!({"anyOf": [
        {"properties": {"$top": {"type": "int", "required": true}}},
        {"properties": {"owner": {"$ref": "#/definitions/Gone"}}, "required": ["owner"]},
    ]});
    let tool = json!({"name": "find", "inputSchema": input, "outputSchema": {"type": "object", "required": "id"}});
    let remote = Api::start(move |received| {
        let request: Value = serde_json::from_slice(&received.body).unwrap_or_default();
        let result = match request["method"].as_str() {
            Some("initialize") => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}),
            Some("tools/list") => json!({"tools": [tool]}),
            Some("tools/call") => {
                json!({"content": [{"type": "text", "text": request["params"]["arguments"].to_string()}]})
            }
            _ => return reply(if request["id"].is_null() { 202 } else { 400 }, &[], ""),
        };
        json_reply(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    });
    let project = Project::new();
    project.write(
        "b.yaml",
        json!({"mcp": {"servers": [{"name": "far", "transport": "http", "endpoint": remote.url("/mcp")}]}}).to_string(),
    );
    let mut served = Served::stdio(&project, &["mcp:far", "--bindings", "b.yaml"]);
    let listed = first_tool(&mut served);
    let properties = json!({"top": {"type": "integer"}, "owner": {}});
    assert_eq!(
        listed["inputSchema"],
        json!({"type": "object", "properties": properties, "description": "Give `top`, or `owner`."})
    );
    assert_eq!(listed["outputSchema"], json!({"type": "object"}));
    assert_eq!(text(&served.call("far__find", json!({"top": "3"}))), r#"{"$top":3}"#);
}

#[test]
fn the_printed_entry_keeps_names_within_cursors_limit_and_rules_still_bind() {
    let (project, api) = (Project::new(), Api::replying(json!({})));
    let ids = ["List", "Count"].map(|verb| format!("billingAccountsInvoiceLineItemAdjustments{verb}"));
    let file = "the-billing-platform-of-a-large-company.json";
    describe(&project, file, &api, ids.iter().cloned().chain(["ping".to_owned()]));
    let printed = project
        .greentic(&["serve", file, "--allow-net", &api.origin, "--ask", &ids[1], "--print-config=cursor"])
        .ok()
        .json();
    let (server, entry) = printed["mcpServers"].as_object().unwrap().iter().next().unwrap();
    let words: Vec<_> = entry["args"].as_array().unwrap()[1..].iter().map(|word| word.as_str().unwrap()).collect();
    let names = Served::stdio(&project, &words).tool_names();
    assert!(names.iter().all(|name| server.len() + name.len() <= 60), "{server}: {names:?}");
    assert!(names[0].ends_with("list") && names[1].ends_with("count") && names[2].ends_with("ping"), "{names:?}");

    // This server has listed nothing, as a replica might not have.
    let mut served = Served::start(&project, &words);
    served.ask(super::client::initialize("2025-11-25", json!({})));
    for _ in 0..2 {
        assert!(text(&served.call(&names[1], json!({}))).contains("approval"));
    }
    served.call(&names[0], json!({}));
    assert_eq!(api.only_request().target, format!("/{}", ids[0]));
}

#[test]
fn a_listing_that_is_too_large_is_reported_with_its_remedy() {
    let (project, api) = (Project::new(), Api::replying(json!({})));
    describe(&project, "api.json", &api, (0..129).map(|number| format!("op{number}")));
    let stderr = |flags: &[&str]| {
        let mut served = Served::stdio(&project, &[&["api.json"], flags].concat());
        (0..2).for_each(|_| drop(served.tool_names()));
        served.finish();
        served.rest_of_stderr()
    };
    assert_eq!(stderr(&[]).matches("the listing has 129 tools").count(), 1);
    assert_eq!([stderr(&["--search"]), stderr(&["--include", "op1*"])], ["", ""]);
    project.greentic(&["doctor", "api.json"]).says("the listing has 129 tools").says("--search");
    let print = |flags: &[&str]| project.greentic(&[&["serve", "api.json", "--exclude", "op7"], flags].concat()).ok();
    print(&["--print-config=cursor"]).says("Cursor may use only the first 40");
    print(&["--print-config=vscode"]).never_shows("the listing has");
}
