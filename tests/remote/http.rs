//! Streamable HTTP.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{bind, call_far, method, older_answer, older_reply, requests_of, result};
use crate::serve::client::{Served, call, eventually, stateless, text};
use crate::support::{Api, Project, guest, json_reply, reply};

fn project_with(endpoint: &str) -> Project {
    let project = Project::new();
    bind(&project, json!([{"name": "far", "transport": "http", "endpoint": endpoint, "caps": ["any"]}]));
    project
}

fn events(body: String) -> http::Response<bytes::Bytes> {
    reply(200, &[("content-type", "text/event-stream; charset=utf-8")], body)
}

#[test]
fn a_stateless_server_gets_its_headers_and_its_progress_and_questions_are_passed_on() {
    let upstream = Project::new();
    let far = Served::http(&upstream, &[&guest("conformance"), "--no-prefix"]);
    let project = project_with(&far.url());
    call_far(&project, "test_mirrored_header", json!({"region": " é"})).ok().prints(r#"Got {"region":" é"}"#);
    call_far(&project, "test_error_handling", json!({})).exits(1).says("This tool always fails.");

    let mut served = Served::stdio(&project, &["--bindings", "b.yaml"]);
    let mut request = stateless(call(1, "far__test_tool_with_progress", json!({})));
    request["params"]["_meta"]["progressToken"] = "p".into();
    served.send(request);
    assert_eq!(
        [(); 4].map(|()| served.receive()["params"]["progress"].as_f64()),
        [Some(0.0), Some(0.5), Some(1.0), None]
    );
    let mut reply = served.call("far__test_input_required_result_multi_round", json!({}));
    for content in [json!({"name": "Ada"}), json!({"color": "red"})] {
        reply = served.ask(result(&reply, json!({"action": "accept", "content": content})));
    }
    assert_eq!(text(&reply), r#"Got {"color":"red","name":"Ada"}"#);
}

#[test]
fn a_lost_session_is_replaced_and_the_call_runs_once() {
    for (status, body) in [(404, ""), (400, "Bad Request: No valid session ID provided")] {
        let sessions = AtomicUsize::new(0);
        let api = Api::start(move |received| match (method(received).as_str(), received.header("mcp-session-id")) {
            ("initialize", _) => {
                let id = sessions.fetch_add(1, Ordering::SeqCst).to_string();
                reply(200, &[("mcp-session-id", &id)], older_reply(received).into_body())
            }
            (_, None) => reply(400, &[], "initialise first"),
            ("tools/call", Some("0")) => reply(status, &[], body),
            _ => older_reply(received),
        });
        assert_eq!(call_far(&project_with(&api.origin), "echo", json!({"a": 1})).ok().json(), json!({"a": 1}));
        let calls = requests_of(&api, "tools/call");
        assert_eq!(calls.iter().map(|it| it.header("mcp-session-id").unwrap()).collect::<Vec<_>>(), ["0", "1"]);
        assert_eq!(calls[1].header("mcp-protocol-version"), Some("2025-06-18"));
    }
}

#[test]
fn a_call_that_may_have_run_is_repeated_only_if_declared_idempotent() {
    let api =
        Api::start(
            |received| if method(received) == "tools/call" { reply(503, &[], "later") } else { older_reply(received) },
        );
    let project = project_with(&api.origin);
    call_far(&project, "echo", json!({})).exits(1).says("`far` answered 503 Service Unavailable: later");
    assert_eq!(requests_of(&api, "tools/call").len(), 1);
    bind(
        &project,
        json!([{"name": "far", "endpoint": api.origin, "idempotent": ["echo"], "limits": {"retry_backoff_ms": 1}}]),
    );
    call_far(&project, "echo", json!({})).exits(1);
    assert_eq!(requests_of(&api, "tools/call").len(), 1 + 3);
}

#[test]
fn empty_events_and_other_messages_are_skipped_and_a_stream_is_resumed() {
    let pending = std::sync::Mutex::new(Value::Null);
    let api = Api::start(move |received| match (method(received).as_str(), received.header("last-event-id")) {
        ("tools/call", _) => {
            *pending.lock().unwrap() = older_answer(&received.json()).unwrap();
            let others = [
                json!({"jsonrpc": "2.0", "id": 999, "result": {}}),
                json!({"jsonrpc": "2.0", "id": "p", "method": "ping"}),
            ];
            events(format!(
                ": hello\r\n\r\nid: 7\r\nretry: 1\r\ndata:\r\n\r\ndata: {}\n\ndata: {}\n\n",
                others[0], others[1]
            ))
        }
        (_, Some("7")) => events(format!(
            "event: message\ndata: {}\n\n",
            format!("{:#}", pending.lock().unwrap()).replace('\n', "\ndata: ")
        )),
        _ => older_reply(received),
    });
    assert_eq!(call_far(&project_with(&api.origin), "echo", json!({"a": 1})).ok().json(), json!({"a": 1}));
    assert!(api.requests().iter().any(|it| it.body == r#"{"jsonrpc":"2.0","id":"p","result":{}}"#));
}

#[test]
fn lists_are_paged_through_and_a_faulty_tool_hides_no_other() {
    let api = Api::start(|received| match method(received).as_str() {
        "tools/list" => json_reply(result(
            &received.json(),
            match received.json()["params"]["cursor"].as_str() {
                None => json!({"tools": [{"name": "a:b"}, {"title": "nameless"}], "nextCursor": "2"}),
                Some(_) => json!({"tools": [
                    {"name": "marked", "inputSchema": {"properties": {"p": {"type": "array", "x-mcp-header": "P"}}}},
                    {"name": "odd", "inputSchema": {"properties": {"p": {"required": true}}}},
                ]}),
            },
        )),
        _ => older_reply(received),
    });
    let project = project_with(&api.origin);
    let listed = project.greentic(&["tools", "--bindings", "b.yaml"]).ok().says("the tool \"marked\" is left out");
    assert_eq!(listed.stdout, "far__a_b\nfar__odd\n");
    call_far(&project, "odd", json!({"p": 1})).ok();
    call_far(&project, "a_b", json!({})).ok();
    assert_eq!(requests_of(&api, "tools/call")[1].json()["params"]["name"], "a:b");
    assert_eq!(requests_of(&api, "tools/list").len(), 2, "later commands use the cache");
}

#[test]
fn a_list_too_large_for_one_message_is_served_in_pages() {
    let api = Api::start(|received| match method(received).as_str() {
        "tools/list" => {
            let tools = ["a", "b", "c"].map(|name| json!({"name": name, "description": "x".repeat(3 << 20)}));
            json_reply(result(&received.json(), json!({"tools": tools})))
        }
        _ => older_reply(received),
    });
    let project = project_with(&api.origin);
    let mut served = Served::stdio(&project, &["--bindings", "b.yaml"]);
    assert_eq!(served.tool_names(), ["far__a", "far__b"]);
    let mut page =
        |cursor: Value| served.ask(crate::serve::client::message(1, "tools/list", json!({"cursor": cursor})));
    let cursor = page(Value::Null)["result"]["nextCursor"].take();
    let last = page(cursor);
    assert_eq!((&last["result"]["tools"][0]["name"], &last["result"]["nextCursor"]), (&json!("far__c"), &Value::Null));
    assert_eq!(page("absent".into())["error"]["code"], -32602);
}

#[test]
fn a_list_that_never_ends_is_refused() {
    let api = Api::start(|received| match method(received).as_str() {
        "tools/list" => json_reply(result(
            &received.json(),
            json!({"tools": [{"name": "x".repeat(100_000)}], "nextCursor": "again"}),
        )),
        _ => older_reply(received),
    });
    let project = Project::new();
    bind(&project, json!([{"name": "far", "endpoint": api.origin, "limits": {"message_mb": 1}}]));
    call_far(&project, "echo", json!({})).exits(1).says("lists more than 1000 pages or 1 MiB of tools");
}

#[test]
fn a_redirect_is_followed_only_within_the_origin() {
    let elsewhere = Api::start(older_reply);
    let target = elsewhere.url("/mcp");
    let api = Api::start(move |received| match received.target.as_str() {
        "/mcp" => reply(307, &[("location", "/mcp/")], ""),
        "/away" => reply(307, &[("location", &target)], ""),
        _ => older_reply(received),
    });
    call_far(&project_with(&api.url("/mcp")), "echo", json!({})).ok();
    call_far(&project_with(&api.url("/away")), "echo", json!({})).exits(1).says("points to another origin");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn servers_are_connected_when_they_are_needed_and_a_dead_one_hides_no_other() {
    let (project, alive, dead) =
        (Project::new(), Api::start(older_reply), Api::start(|_| reply(500, &[], "<h1>down</h1>")));
    bind(&project, json!([{"name": "dead", "endpoint": dead.origin}, {"name": "far", "endpoint": alive.origin}]));
    let mut served = Served::start(&project, &[&guest("lab"), "--bindings", "b.yaml", "--include", "echo"]);
    assert_eq!(text(&served.call("lab__echo", json!({}))), "{}");
    assert!(alive.requests().is_empty() && dead.requests().is_empty());
    assert_eq!(served.tool_names(), ["lab__echo", "far__echo"]);
    served.says("the MCP server `dead` answered 500 Internal Server Error: <h1>down</h1>");
    project.greentic(&["serve", "--bindings", "b.yaml", "--strict"]).exits(1).says("`dead` answered 500");
}

#[test]
fn a_callers_trace_goes_on_and_its_cancellation_too() {
    let (_hold, held) = std::sync::mpsc::channel::<()>();
    let held = std::sync::Mutex::new(held);
    let api = Api::start(move |received| {
        if method(received) == "tools/call" {
            held.lock().unwrap().recv().ok();
        }
        older_reply(received)
    });
    let project = project_with(&api.origin);
    let mut served = Served::stdio(&project, &["--bindings", "b.yaml"]);
    let (trace, mut request) = ("0af7651916cd43dd8448eb211c80319c", call(5, "far__echo", json!({})));
    request["params"]["_meta"] = json!({"traceparent": format!("00-{trace}-b7ad6b7169203331-01")});
    served.send(request);
    eventually("the call arrived", || !requests_of(&api, "tools/call").is_empty());
    let arrived = requests_of(&api, "tools/call").remove(0);
    assert!(arrived.header("traceparent").unwrap().contains(trace));
    assert_eq!(arrived.json()["params"]["_meta"]["traceparent"], arrived.header("traceparent").unwrap());

    served.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 5}}));
    eventually("the server was told", || !requests_of(&api, "notifications/cancelled").is_empty());
    assert_eq!(requests_of(&api, "notifications/cancelled")[0].json()["params"]["requestId"], arrived.json()["id"]);
}

#[test]
fn a_flow_mixes_local_and_remote_tools_and_a_hint_alone_connects_nothing() {
    let api = Api::start(older_reply);
    let project = project_with(&api.origin);
    project.copy(guest("lab"), "pack/lab.wasm");
    project.write(
        "pack/pack.yaml",
        "pack_id: mix\nversion: 0.1.0\ncomponents: [{id: lab, wasm: lab.wasm}]\nflows: [{id: both, file: both.ygtc}]\n",
    );
    project.copy(project.path("b.yaml"), "pack/bindings.hints.yaml");
    let nodes = json!({
        "near": {"mcp.exec": {"component": "lab", "action": "text", "args": {"text": "hi"}}, "routing": [{"to": "away"}]},
        "away": {"mcp.exec": {"component": "far", "action": "echo", "args": {"said": "near.payload"}}, "routing": [{"out": true}]},
    });
    project.write("pack/both.ygtc", json!({"id": "both", "type": "messaging", "nodes": nodes}).to_string());
    assert_ne!(project.call("pack", "both", json!({}), &[]).says("far").code, 0);
    assert!(api.requests().is_empty());
    assert_eq!(project.call("pack", "both", json!({}), &["--bindings", "b.yaml"]).ok().json(), json!({"said": "hi"}));

    bind(
        &project,
        json!([{"name": "far", "endpoint": api.origin, "caps": ["any"]}, {"name": "lab", "endpoint": api.origin}]),
    );
    assert_eq!(
        project.call("pack", "both", json!({}), &["--bindings", "b.yaml"]).ok().json(),
        json!({"said": "hi"}),
        "the local `lab` wins"
    );
}

#[test]
fn half_an_emoji_does_not_lose_a_result() {
    let api = Api::start(|received| {
        older_reply(received).map(|body| String::from_utf8_lossy(&body).replace("CUT", r"\ud83d\ude00 \ud83d").into())
    });
    let project = Project::new();
    bind(&project, json!([{"name": "far", "endpoint": api.url("/mcp")}]));
    let result = call_far(&project, "echo", json!({"text": "CUT", "plain": r"\ud83d"})).ok().json();
    assert_eq!(result, json!({"text": "😀 \u{fffd}", "plain": r"\ud83d"}));
}

#[test]
fn a_servers_replies_are_decoded_and_made_readable_for_a_model() {
    let api = Api::start(|received| {
        if method(received) != "tools/call" {
            return older_reply(received);
        }
        let request = received.json();
        let Some(content) = request["params"]["arguments"].get("content") else {
            return reply(500, &[("content-type", "text/plain; charset=latin1")], &b"Ann\xe9e"[..]);
        };
        let body = result(&request, json!({ "content": content })).to_string();
        let headers = [("content-type", "application/json"), ("content-encoding", "zstd")];
        reply(200, &headers, zstd::encode_all(body.as_bytes(), 1).unwrap())
    });
    let project = project_with(&api.origin);
    let mut served = Served::stdio(&project, &["--bindings", "b.yaml"]);
    let mut echo = |content: Value| served.call("far__echo", json!({ "content": content }))["result"]["content"].take();
    let blocks = echo(json!([
        {"type": "image", "mimeType": "image/svg+xml", "data": "PHN2Zy8+"},
        {"type": "image", "mimeType": "image/tiff", "data": "SUkqAA=="},
        {"type": "resource", "resource": {"uri": "log:1", "blob": "b2sK"}},
    ]));
    assert_eq!(blocks[0], json!({"type": "text", "text": "<svg/>"}));
    assert_eq!(blocks[1]["resource"]["blob"], "SUkqAA==");
    assert_eq!(blocks[2]["resource"], json!({"uri": "log:1", "text": "ok\n"}));
    assert_eq!(echo(json!([]))[0]["text"], "The call succeeded, with an empty result.");
    assert!(text(&served.call("far__echo", json!({}))).contains("Année"));
}
