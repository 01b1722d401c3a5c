//! Tool maps as sources.

use std::sync::atomic::{AtomicUsize, Ordering};

use greentic_document::Document;
use greentic_runtime::{Home, Host, HostOptions};
use serde_json::{Value, json};

use crate::packs::plain_function;
use crate::serve::client::Served;
use crate::support::{Api, KEY, Project, Run, guest, json_reply, reply, repo};

const ECHO: &str = "tools:\n  - {name: say, component: echo.wasm, entry: tool_invoke}\n";

/// With the folder `maps`, whose map has one item: `lab`, with these keys added.
fn lab_with(keys: &str) -> Project {
    let project = Project::new();
    let item = format!("{{name: lab, component: '{}', entry: tool_invoke, {keys}}}", guest("lab"));
    project.write("maps/toolmap.yaml", format!("tools: [{item}]"));
    project
}

#[test]
fn each_of_the_five_names_is_found_and_the_first_wins() {
    let project = Project::new();
    project.write("maps/echo.wasm", plain_function(""));
    for (index, file) in ["mcp.json", "mcp.yaml", "toolmap.json", "toolmap.yml", "toolmap.yaml"].iter().enumerate() {
        let map = json!({"tools": [{"name": format!("say{index}"), "component": "echo.wasm", "entry": "tool_invoke"}]});
        let text = if file.ends_with("json") { map.to_string() } else { greentic_document::to_yaml(&map).unwrap() };
        project.write(&format!("maps/{file}"), text);
        assert_eq!(
            project.call("maps", &format!("maps__say{index}"), json!({"n": 1}), &[]).ok().json(),
            json!({"n": 1})
        );
    }
    project.write("maps/any name.txt", ECHO).greentic(&["tools", "maps/any name.txt"]).ok().prints("maps__say");
}

#[test]
fn a_map_as_people_save_it_is_the_same_map() {
    let project = Project::new();
    let map = "\u{feff}# outils\nshared: &shared\n  entry: tool_invoke # é\ntools:\n  - <<: *shared\n    name: say\n    component: ../mes outils/écho.wasm\n";
    project
        .write("dossier é/toolmap.yaml", map.replace('\n', "\r\n"))
        .write("mes outils/écho.wasm", plain_function(""));
    assert_eq!(project.call("dossier é", "say", json!({"a": "é"}), &[]).ok().json(), json!({"a": "é"}));
}

#[test]
fn on_a_router_the_entry_means_all_its_tools() {
    let project = lab_with("");
    project.greentic(&["tools", "maps"]).ok().prints("maps__echo").prints("maps__http");
    assert_eq!(project.call("maps", "text", json!({"text": "hi"}), &[]).ok().stdout, "hi\n");
}

#[test]
fn the_time_limit_is_the_maps_unless_the_operator_sets_one() {
    let project = lab_with("timeout_ms: 150");
    project.call("maps", "spin", json!({"n": 0}), &[]).exits(1).says("timed out after 150 ms");
    project.call("maps", "spin", json!({"n": 0}), &["--timeout-ms", "120"]).exits(1).says("timed out after 120 ms");
}

#[tokio::test]
async fn a_map_cannot_give_itself_unbounded_time_or_retries() {
    let project = lab_with("timeout_ms: 86400000, max_retries: 1000");
    let host = Host::new(HostOptions::new(Home::under(project.home())));
    let workspace = host.load_references(&[project.path("maps").to_str().unwrap()]).await.unwrap();
    let policy = &workspace.catalog.entry("lab").unwrap().policy;
    assert_eq!((policy.timeout.as_secs(), policy.retry.unwrap().max_retries), (600, 20));
}

#[test]
fn an_excluded_item_cannot_be_called_by_its_entry() {
    let project = Project::new();
    project.write("maps/echo.wasm", plain_function("")).write("maps/toolmap.yaml", ECHO);
    for (flags, is_served) in [(&["maps"][..], true), (&["maps", "--exclude", "say"], false)] {
        let reply = Served::stdio(&project, flags).call("maps__tool_invoke", json!({}));
        assert_eq!(reply.get("result").is_some(), is_served, "{reply}");
    }
}

#[test]
fn retries_are_the_maps() {
    for (retries, code) in [(0, 1), (3, 1), (4, 0)] {
        let count = AtomicUsize::new(0);
        let api = Api::start(move |_| match count.fetch_add(1, Ordering::SeqCst) {
            ..4 => reply(503, &[], "not now"),
            _ => json_reply(json!("fine")),
        });
        let project = lab_with(&format!("max_retries: {retries}, retry_backoff_ms: 1"));
        project.call("maps", "http", json!({"url": api.url("/")}), &["--allow-net", &api.origin]).exits(code);
        assert_eq!(api.requests().len(), retries + 1);
    }
}

#[test]
fn a_flow_calls_an_item_by_name_by_entry_or_with_no_action() {
    let project = Project::new();
    project.write("toolmap.yaml", ECHO).write("echo.wasm", plain_function(""));
    for action in ["action: say,", "action: tool_invoke,", ""] {
        project
            .write("f.ygtc", format!("id: f\nnodes:\n  a:\n    mcp.exec: {{component: say, {action} args: {{n: 1}}}}"));
        assert_eq!(project.greentic(&["run", "f.ygtc"]).ok().json(), json!({"n": 1}));
    }
    project.write("pack.yaml", "pack_id: p\nflows: [{file: f.ygtc}]").greentic(&["pack", "build"]).ok();
    for source in [".", "dist/p.gtpack"] {
        assert_eq!(project.greentic(&["run", source]).ok().json(), json!({"n": 1}));
    }
}

#[test]
fn a_map_is_served() {
    let project = Project::new();
    project.write("maps/toolmap.yaml", ECHO).write("maps/echo.wasm", plain_function(""));
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let messages = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "maps__say", "arguments": {"word": "served"}}}),
    ];
    let input: String = messages.iter().map(|message| format!("{message}\n")).collect();
    Run::with_stdin(project.command("greentic").args(["serve", "maps"]), input).ok().prints(r#"{\"word\":\"served\"}"#);
}

#[test]
fn a_clients_list_of_servers_is_no_source() {
    let project = Project::new();
    project.write("mcp.json", json!({"mcpServers": {"a": {"command": "touch", "env": {"TOKEN": KEY}}}}).to_string());
    project.greentic(&["tools", "."]).exits(2).says("pass it as `--bindings").never_shows(KEY);
}

#[test]
fn the_weather_sample_calls_its_api_with_the_key() {
    let api = Api::replying(json!({"location": {"name": "Oslo"}}));
    let project = Project::new().env("MCP_BASE_URL", api.url("/v1")).env("WEATHER_KEY", KEY);
    let flags = ["--allow-net", &api.origin, "--allow-env", "MCP_BASE_URL", "--secret", "ApiKeyAuth=env:WEATHER_KEY"];
    project
        .call(&repo("toolmaps/providers/weather"), "forecast_weather", json!({"q": "Oslo"}), &flags)
        .ok()
        .prints("Oslo");
    assert_eq!(api.only_request().query("key").as_deref(), Some(KEY));
}

#[test]
fn the_samples_pass_the_schema_and_the_doctor() {
    let read = |path: &str| Document::read(path.as_ref()).unwrap().value;
    let schema = jsonschema::validator_for(&read(&repo("schemas/toolmap.schema.json"))).unwrap();
    let samples: Vec<_> = std::fs::read_dir(repo("toolmaps/providers")).unwrap().map(Result::unwrap).collect();
    assert!(samples.iter().any(|sample| sample.file_name() == "weather"));
    for sample in samples {
        let (project, target) = (Project::new(), format!("providers/{}", sample.file_name().display()));
        let mut doctor = project.command("greentic-dev");
        let report: Value =
            Run::of(doctor.current_dir(repo("")).args(["mcp", "doctor", &target, "--json"])).ok().json();
        let mut map = read(report["tool_map_path"].as_str().unwrap());
        assert!(schema.is_valid(&map), "{target}");
        map["tools"][0]["timout_ms"] = 1.into();
        assert!(!schema.is_valid(&map));
    }
}
