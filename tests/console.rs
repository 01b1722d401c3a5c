//! The console's server. Its page is driven in a browser by `cargo xtask interop console`.

mod activity;
mod chat;
mod editor;

use std::io::read_to_string;

use serde_json::{Value, json};

use crate::secrets::project;
use crate::serve::client::{Response, Served, eventually};
use crate::support::{Api, KEY, Project, Run, guest};
use crate::telemetry::retrying_flow;

pub(crate) struct Console {
    pub(crate) process: Served,
    authorization: String,
}

impl Console {
    pub(crate) fn start(project: &Project, args: &[impl AsRef<std::ffi::OsStr>]) -> Self {
        let mut process = Served::of(project.command("greentic").arg("console").args(args));
        // The line has the address that the socket is bound to, so this also holds the console to loopback.
        let line = process.says("Open http://127.0.0.1:");
        let (address, token) = line.trim_start_matches("Open http://").split_once("/#token=").unwrap();
        process.address = address.to_owned();
        Self { process, authorization: format!("Bearer {token}") }
    }

    /// The body of a success, or of a refusal.
    pub(crate) fn act(&self, action: &str, request: Value) -> Result<Value, String> {
        let headers = [("authorization", self.authorization.as_str())];
        let reply = read_to_string(self.process.open(&format!("POST /api/{action}"), &headers, &request.to_string()));
        let reply = reply.unwrap();
        assert!(!reply.contains(&KEY[..6]), "{reply}");
        let body = reply.split_once("\r\n\r\n").unwrap().1;
        if reply.starts_with("HTTP/1.0 200") { Ok(serde_json::from_str(body).unwrap()) } else { Err(body.to_owned()) }
    }

    /// The first reply that `is_wanted`.
    #[track_caller]
    pub(crate) fn once(&self, action: &str, request: Value, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut reply = Value::Null;
        eventually(&format!("`{action}` gave what was wanted"), || {
            reply = self.act(action, request.clone()).unwrap();
            is_wanted(&reply)
        });
        reply
    }

    #[track_caller]
    pub(crate) fn refuses(&self, action: &str, request: Value, reason: &str) {
        let refusal = self.act(action, request).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn an_action_needs_this_starts_token_and_the_consoles_own_host_and_origin() {
    let project = Project::new();
    let [console, other] = [(); 2].map(|()| Console::start(&project, &[guest("lab")]));
    let status = |headers: &[_]| Response::from(console.process.open("POST /api/flows", headers, "{}")).status;
    let (token, own) =
        (("authorization", console.authorization.as_str()), format!("http://{}", console.process.address));
    assert_eq!([status(&[token]), status(&[token, ("origin", &own)])], [200; 2]);
    assert_eq!([status(&[]), status(&[("authorization", &other.authorization)])], [401; 2]);
    assert_eq!(status(&[token, ("content-length", "33554433")]), 413);
    let others = format!("http://{}", other.process.address);
    for header in [("origin", "https://example.com"), ("origin", "null"), ("origin", &others), ("host", "example.com")]
    {
        assert_eq!(status(&[token, header]), 403, "{header:?}");
    }
}

#[test]
fn the_page_comes_under_a_strict_policy_and_no_other_file_does() {
    let console = Console::start(&Project::new(), &[guest("lab")]);
    let page = console.process.get("/", &[]);
    let policy = page.header("content-security-policy").unwrap();
    assert!(page.status == 200 && policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    assert_eq!(console.process.get("/app.js", &[]).status, 200);
    assert_eq!(["/../Cargo.toml", "/api/secrets"].map(|path| console.process.get(path, &[]).status), [404, 401]);
    assert_eq!(console.process.get("/", &[("host", "example.com")]).status, 403);
}

#[test]
fn a_runs_events_hold_its_payloads_and_no_reply_holds_its_secret() {
    let project = Project::new();
    let (api, args) = retrying_flow(&project);
    let console = Console::start(&project, &args);
    let ended =
        console.act("run", json!({"source": "shop", "id": "shop", "input": {"name": "Ada"}, "run": "r"})).unwrap();
    assert_eq!(ended["payload"]["status"], 200, "{ended}");
    assert_eq!(api.requests()[1].query("key").as_deref(), Some(KEY));

    let news = console.act("events", json!({})).unwrap();
    let events = news["events"].as_array().unwrap();
    let started: Vec<_> = events.iter().filter_map(|event| event["start"]["type"].as_str()).collect();
    assert_eq!(started, ["flow", "node", "call", "attempt", "http", "attempt", "http"]);
    assert_eq!(events[0]["start"]["input"], r#"{"name":"Ada"}"#);
    assert!(events.last().unwrap()["end"]["output"].as_str().unwrap().contains("[secret]"));
    assert_eq!(events[4]["start"]["input"], r#"{"query":{"key":"{{secret:K}}"}}"#);
    assert!(console.act("sources", json!({})).unwrap().to_string().contains("file:"));
    console.act("doctor", json!({})).unwrap();
}

#[test]
fn a_query_is_shown_to_the_page_and_never_logged() {
    let api = Api::replying(json!({}));
    let flags = [&guest("lab"), "--allow-net", &api.origin, "--log", "json", "--log-payloads"];
    let console = Console::start(&Project::new(), &flags);
    console.act("call", json!({"name": "lab__http", "input": {"url": api.url("/p?who=zoe")}, "run": "r"})).unwrap();
    let events = console.act("events", json!({})).unwrap()["events"].take();
    assert_eq!(events[2]["start"]["input"], r#"{"query":{"who":"zoe"}}"#);
    let logged = console.process.says(r#""type":"http""#);
    assert!(logged.contains("/p") && !logged.contains("zoe"), "{logged}");
}

#[test]
fn a_copied_command_names_each_passed_variable_and_spells_out_only_a_harmless_base_url() {
    for (url, written) in
        [("http://127.0.0.1:9/a b", "'http://127.0.0.1:9/a b'"), ("http://u:p@127.0.0.1:9", r#""${MCP_BASE_URL:?}""#)]
    {
        let project = Project::new().env("MCP_BASE_URL", url).env("HOOK", KEY).env("A;B", "1");
        let console = Console::start(&project, &[&guest("lab"), "--allow-env", "MCP_BASE_URL,HOOK,UNSET,A;B"]);
        let shell = console.act("snippets", json!({"name": "lab__text", "input": {}})).unwrap()["shell"].take();
        let variables = shell.as_str().unwrap().split_once(" greentic call").unwrap().0;
        let home = project.home().display().to_string();
        assert_eq!(variables, format!(r#"GREENTIC_HOME={home} HOOK="${{HOOK:?}}" MCP_BASE_URL={written}"#));
    }
}

#[test]
fn a_copied_command_keeps_the_database_and_the_limits_and_gives_an_added_source_no_grant() {
    let api = Api::replying(json!({}));
    let project = project().env("GREENTIC_DATABASE", api.origin.replace("http://", &format!("postgres://me:{KEY}@")));
    let paths = json!({"/ping": {"get": {"operationId": "ping", "responses": {"200": {"description": "OK"}}}}});
    let about = json!({"title": "Ping", "version": "1"});
    let description = json!({"openapi": "3.0.3", "info": about, "servers": [{"url": api.origin}], "paths": paths});
    project.write("ping.json", description.to_string());
    let mut add = project.command("greentic");
    add.env_remove("GREENTIC_DATABASE").args(["add", "ping.json", "--as", "ping", "--yes", "--allow-net", &api.origin]);
    Run::of(&mut add).ok();

    for (sources, is_granted) in [(&["ping"][..], true), (&[], false)] {
        let console = Console::start(&project, &[sources, &["--read-only", "--allow-state"]].concat());
        let shell = console.act("snippets", json!({"name": "ping__ping", "input": {}})).unwrap()["shell"].to_string();
        assert!(shell.contains(" --database=env:GREENTIC_DATABASE --read-only"), "{shell}");
        assert_eq!(shell.contains("--allow-state"), is_granted, "{shell}");
    }
}

#[test]
fn a_tools_question_is_answered_in_a_second_request() {
    let console = Console::start(&Project::new(), &[guest("lab")]);
    let mut request = json!({"name": "lab__ask", "input": {}, "run": "r"});
    let question = console.act("call", request.clone()).unwrap()["question"].take();
    assert_eq!(question["message"], "What is your name?");
    request["answer"] = json!({"values": {"name": "Ada"}, "state": question["state"]});
    assert_eq!(console.act("call", request).unwrap()["payload"], "Hello, Ada");
}

#[test]
fn the_page_registers_no_command_grant_or_stored_secret_and_no_private_address_of_its_own() {
    let project = project().env("T", KEY);
    let upstream = Served::http(&project, &[&guest("lab"), "--token", "env:T"]);
    let server = json!({"name": "up", "endpoint": upstream.url(), "token": KEY});
    let console = Console::start(&project, &[guest("lab")]);
    console.refuses("server/add", server.clone(), "MCP servers must be on a public internet address");

    let console = Console::start(&project, &["--allow-net", &format!("http://{}", upstream.address)]);
    for (key, value) in [("command", json!("true")), ("network", json!({})), ("auth", json!({"bearer": {"env": "T"}}))]
    {
        let mut wider = server.clone();
        wider[key] = value;
        console.refuses("server/add", wider, "not what this action takes");
    }
    console.refuses(
        "server/add",
        json!({"name": "up", "endpoint": upstream.url(), "token": "env:T-is-only-text"}),
        "401",
    );
    assert_eq!([console.act("servers", json!({})), console.act("secrets", json!({}))], [Ok(json!([])), Ok(json!([]))]);

    console.act("server/add", server).unwrap();
    let called = console.act("call", json!({"name": "up__lab__text", "input": {"text": "hi"}, "run": "r"}));
    assert_eq!(called.unwrap()["payload"], "hi");
    project.call("mcp:up", "lab__text", json!({"text": "hi"}), &[]).ok().prints("hi");
}

#[test]
fn an_edited_server_keeps_its_limits_and_its_stored_token_goes_to_no_new_endpoint() {
    let project = project().env("T", KEY);
    let (upstream, other) = (Served::http(&project, &[&guest("lab"), "--token", "env:T"]), Api::replying(json!({})));
    let origin = format!("http://{}", upstream.address);
    crate::secrets::set(&project, "mine", KEY).ok();
    let add = [
        "server",
        "add",
        "up",
        &upstream.url(),
        "--bearer",
        "store:mine",
        "--allow-net",
        &origin,
        "--timeout-ms",
        "54321",
    ];
    project.greentic(&add).ok();
    let console = Console::start(&project, &["--allow-net", &origin, "--allow-net", &other.origin]);

    console.act("server/edit", json!({"name": "up", "endpoint": other.url("/mcp")})).unwrap_err();
    assert!(!other.requests().is_empty() && other.requests().iter().all(|it| it.header("authorization").is_none()));
    let ungranted = Api::replying(json!({}));
    console.refuses("server/edit", json!({"name": "up", "endpoint": ungranted.url("/")}), "public internet address");
    console.refuses(
        "server/edit",
        json!({"name": "up", "endpoint": upstream.url(), "command": "true"}),
        "not what this",
    );
    console.act("server/edit", json!({"name": "up", "endpoint": upstream.url()})).unwrap();

    let stored = || console.act("secrets", json!({})).unwrap().as_array().unwrap().len();
    for _ in 0..2 {
        console.act("server/edit", json!({"name": "up", "endpoint": upstream.url(), "token": KEY})).unwrap();
    }
    console.refuses("server/edit", json!({"name": "up", "endpoint": upstream.url(), "token": "a-wrong-token"}), "401");
    assert_eq!(stored(), 2);
    assert!(std::fs::read_to_string(project.home().join("config/servers.json")).unwrap().contains("54321"));
    project.call("mcp:up", "lab__text", json!({"text": "hi"}), &[]).ok().prints("hi");

    // The token that was typed with the server goes with it, and the operator's own secret stays.
    project.greentic(&["server", "remove", "up"]).ok();
    project.greentic(&["secret", "list"]).ok().prints("mine").never_shows("server.up");
}

#[test]
fn the_page_changes_no_bound_server() {
    let project = Project::new();
    project.write("b.yaml", "mcp: {servers: [{name: own, transport: stdio, command: 'true'}]}");
    let console = Console::start(&project, &["--bindings", "b.yaml"]);
    console.refuses("server/remove", json!({"name": "own"}), "the bindings have a server `own`");
    for action in ["server/add", "server/edit"] {
        console.refuses(action, json!({"name": "own", "endpoint": "http://127.0.0.1:9"}), "the bindings have a server");
    }
}

#[test]
fn a_call_from_the_page_or_a_shell_waits_until_the_page_decides() {
    let (project, lab) = (Project::new(), guest("lab"));
    let console = Console::start(&project, &[&lab, "--ask", "lab__text"]);
    let call = || console.act("call", json!({"name": "lab__text", "input": {"text": "hi"}, "run": "r"})).unwrap();
    let decide =
        |id: &Value, is_approved| console.act("approval/decide", json!({"id": id, "is_approved": is_approved}));

    let id = call()["error"]["approval"]["id"].take();
    let shown = console.act("approval", json!({"id": id})).unwrap();
    assert!(shown["arguments"].as_str().unwrap().contains(r#""text": "hi""#), "{shown}");
    decide(&id, false).unwrap();
    assert!(decide(&id, true).unwrap_err().contains("has been decided"));
    assert_eq!(call()["error"]["kind"], "denied");
    decide(&call()["error"]["approval"]["id"], true).unwrap();
    assert_eq!(call()["payload"], "hi");

    let from_shell = || project.call(&lab, "text", json!({"text": "later"}), &["--ask", "lab__text"]);
    from_shell().says("approval");
    let waiting = console.act("approvals", json!({})).unwrap();
    assert_eq!(waiting.as_array().unwrap().len(), 1);
    decide(&waiting[0]["id"], true).unwrap();
    from_shell().ok().prints("later");
}

#[test]
fn a_secret_is_write_only() {
    let project = project();
    let console = Console::start(&project, &[guest("lab")]);
    console.act("secret/set", json!({"name": "weather", "value": KEY})).unwrap();
    console.refuses("secret/set", json!(KEY), "not what this action takes");
    assert_eq!(console.act("secrets", json!({})).unwrap()[0]["name"], "weather");
    project.greentic(&["secret", "list"]).ok().prints("weather");
    console.act("secret/remove", json!({"name": "weather"})).unwrap();
    console.refuses("secret/remove", json!({"name": "weather"}), "weather");
}

#[test]
fn sources_are_read_again_on_request_and_a_broken_one_changes_nothing() {
    let project = Project::new();
    let flow = |id| format!("id: {id}\ntype: job\nnodes: {{a: {{templating.handlebars: {{text: hi}}, routing: out}}}}");
    let console = Console::start(project.write("f.ygtc", flow("first")), &["f.ygtc"]);
    project.write("f.ygtc", "id: [");
    console.refuses("reload", json!({}), "f.ygtc");
    assert_eq!(console.act("flows", json!({})).unwrap()[0]["id"], "first");
    project.write("f.ygtc", flow("second"));
    console.act("reload", json!({})).unwrap();
    assert_eq!(console.act("flows", json!({})).unwrap()[0]["id"], "second");
}
