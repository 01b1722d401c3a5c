//! Servers that are slow, hung, malformed or without manners.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::fake::{Fake, Wire, ask, said, usual_reply};
use super::{bind, call_far, method, older_reply, result};
use crate::serve::client::{Served, call, eventually, text};
use crate::support::{Api, Project, json_reply, reply};

fn with_limit<'a>(project: &'a Project, fake: &Fake, timeout_ms: u64) -> &'a Project {
    let mut server = fake.binding("far");
    server["limits"] = json!({"timeout_ms": timeout_ms});
    bind(project, json!([server]))
}

/// Reports progress every 20 ms, as often as the argument `steps` says.
fn work(method: &str, params: &Value, wire: &mut Wire) -> Option<Value> {
    for step in 0..params["arguments"]["steps"].as_u64().filter(|_| method == "tools/call")? {
        let report = json!({"progressToken": params["_meta"]["progressToken"], "progress": step});
        wire.send(json!({"method": "notifications/progress", "params": report}));
        sleep(Duration::from_millis(20));
    }
    Some(said("finished"))
}

#[test]
fn progress_keeps_a_call_alive_and_reaches_the_client() {
    let (project, fake) = (Project::new(), Fake::start(work));
    let mut served = Served::stdio(with_limit(&project, &fake, 1000), &["--bindings", "b.yaml"]);
    let mut request = call(1, "far__work", json!({"steps": 100}));
    request["params"]["_meta"] = json!({"progressToken": "mine"});
    served.send(request);
    assert_eq!(served.receive()["params"]["progressToken"], "mine");
    let reply = std::iter::repeat_with(|| served.receive()).find(|message| message["id"] == 1).unwrap();
    assert_eq!(text(&reply), "finished");
}

#[test]
fn progress_cannot_keep_a_call_past_twenty_times_its_limit() {
    let (project, fake) = (Project::new(), Fake::start(work));
    call_far(with_limit(&project, &fake, 400), "work", json!({"steps": 2000})).exits(1).says("timed out after 8000 ms");
}

#[test]
fn a_hung_server_is_replaced_and_one_that_only_drops_a_call_is_not() {
    for is_hung in [true, false] {
        let fake = Fake::start(move |_, params, wire| {
            if params["name"] == "work" {
                let ping = std::iter::from_fn(|| wire.receive()).find(|message| message["method"] == "ping")?;
                if is_hung { wire.hang() } else { wire.send(usual_reply(&ping)) }
            }
            None
        });
        let project = Project::new();
        let mut served = Served::stdio(with_limit(&project, &fake, 1000), &["--bindings", "b.yaml"]);
        assert!(text(&served.call("far__work", json!({}))).contains("timed out"));
        sleep(Duration::from_millis(1500));
        eventually("a call was answered", || text(&served.call("far__echo", json!({}))) == "{}");
        assert_eq!(fake.openings().len(), if is_hung { 2 } else { 1 });
    }
}

#[test]
fn a_result_of_the_wrong_type_fails_by_the_servers_name() {
    for method in ["initialize", "tools/list", "tools/call"] {
        let (project, fake) = (Project::new(), Fake::giving(json!({method: []})));
        call_far(bind(&project, json!([fake.binding("far")])), "echo", json!({}))
            .exits(1)
            .says("`far`")
            .never_shows("panicked");
    }
}

#[test]
fn no_shape_of_result_panics() {
    let odd = [
        json!(null),
        json!(7),
        json!("a"),
        json!([]),
        json!([[]]),
        json!({}),
        json!([null, 7, {"name": 7, "uri": []}]),
    ];
    let fields =
        ["resources", "resourceTemplates", "prompts", "contents", "messages", "completion", "content", "_meta"];
    let fields =
        fields.into_iter().chain(["nextCursor", "inputRequests", "structuredContent", "isError", "resultType"]);
    let within = fields.flat_map(|field| odd.iter().map(move |value| json!({field: value})));
    let asking = odd.iter().map(|value| json!({"resultType": "input_required", "inputRequests": {"a": value}}));
    let shapes: Vec<_> = odd.iter().cloned().chain(within).chain(asking).collect();
    let current = std::sync::Arc::new(std::sync::Mutex::new(Value::Null));
    let given = current.clone();
    let fake = Fake::start(move |method, _, wire| {
        if method == "tools/call" {
            wire.send(json!({"method": "notifications/resources/list_changed", "params": *given.lock().unwrap()}));
            wire.send(json!({"method": "notifications/progress", "params": *given.lock().unwrap()}));
        }
        (!["server/discover", "initialize", "tools/list", "prompts/list"].contains(&method))
            .then(|| given.lock().unwrap().clone())
    });
    let project = Project::new();
    let mut served = fake.serve(&project, &[]);
    for shape in shapes {
        *current.lock().unwrap() = shape.clone();
        for (method, params) in [
            ("tools/call", json!({"name": "far__echo"})),
            ("resources/list", json!({})),
            ("resources/templates/list", json!({})),
            ("resources/read", json!({"uri": "notes://a"})),
            ("prompts/get", json!({"name": "far__review", "arguments": {"topic": "a"}})),
            ("completion/complete", json!({"ref": {"uri": "notes://a"}})),
        ] {
            let reply = ask(&mut served, method, params);
            assert!(reply["id"] == 1 && !reply.to_string().contains("panicked"), "{method} with {shape}: {reply}");
        }
    }
}

#[test]
fn a_server_with_no_handshake_works_however_it_refuses_one() {
    for status in [200, 400, 404] {
        let api = Api::start(move |received| match method(received).as_str() {
            "tools/list" | "tools/call" => older_reply(received),
            _ => reply(status, &[], r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"unknown"}}"#),
        });
        let project = Project::new();
        bind(&project, json!([{"name": "far", "endpoint": api.origin}]));
        assert_eq!(call_far(&project, "echo", json!({"a": 1})).ok().json(), json!({"a": 1}));
    }
}

#[test]
fn a_child_is_offered_the_newest_revision_even_if_it_is_slow_to_start() {
    for (is_slow, starts) in [(false, 1), (true, 2)] {
        let fake = Fake::start(move |method, _, wire| {
            (method == "server/discover").then(|| {
                sleep(Duration::from_millis(if is_slow && wire.start == 0 { 3500 } else { 0 }));
                json!({"supportedVersions": ["2025-11-25", "2026-07-28"], "capabilities": {"tools": {}}})
            })
        });
        let project = Project::new();
        call_far(bind(&project, json!([fake.binding("far")])), "echo", json!({})).ok();
        let sent = &fake.received("tools/call")[0]["params"]["_meta"];
        assert_eq!(sent["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
        assert_eq!(fake.openings().len(), starts);
    }
}

#[test]
fn a_child_that_exits_on_the_probe_or_ignores_it_works_and_is_not_probed_again() {
    for exits in [true, false] {
        let fake = Fake::start(move |method, _, wire| {
            if method == "server/discover" && exits {
                wire.exit();
            } else if method == "server/discover" {
                while let Some(request) = wire.receive() {
                    request.get("id").inspect(|_| wire.send(usual_reply(&request)));
                }
            }
            None
        });
        let project = Project::new();
        bind(&project, json!([fake.binding("far")]));
        for _ in 0..2 {
            call_far(&project, "echo", json!({})).ok();
        }
        assert_eq!(fake.received("server/discover").len(), 1);
        assert_eq!(fake.openings().last().unwrap(), "initialize");
    }
}

#[test]
fn a_sticky_cookie_is_sent_back() {
    let api = Api::start(|received| match (method(received).as_str(), received.header("cookie")) {
        ("initialize", _) => {
            reply(200, &[("set-cookie", "route=2; Path=/; HttpOnly")], older_reply(received).into_body())
        }
        (_, Some("route=2")) => older_reply(received),
        _ => reply(404, &[], "this node has no such session"),
    });
    let project = Project::new();
    call_far(bind(&project, json!([{"name": "far", "endpoint": api.origin}])), "echo", json!({})).ok();
}

#[test]
fn a_tool_that_its_server_calls_unknown_leaves_the_list() {
    for refusal in [
        json!({"error": {"code": -32602, "message": "Unknown tool: echo"}}),
        json!({"result": {"isError": true, "content": [{"type": "text", "text": "MCP error -32602: Tool echo not found"}]}}),
    ] {
        let is_renamed = AtomicBool::new(false);
        let api = Api::start(move |received| match method(received).as_str() {
            "tools/call" => {
                is_renamed.store(true, Ordering::SeqCst);
                let mut reply = refusal.clone();
                (reply["jsonrpc"], reply["id"]) = ("2.0".into(), received.json()["id"].take());
                json_reply(reply)
            }
            "tools/list" if is_renamed.load(Ordering::SeqCst) => {
                json_reply(result(&received.json(), json!({"tools": [{"name": "repeat"}]})))
            }
            _ => older_reply(received),
        });
        let project = Project::new();
        let mut served =
            Served::stdio(bind(&project, json!([{"name": "far", "endpoint": api.origin}])), &["--bindings", "b.yaml"]);
        assert_eq!(served.call("far__echo", json!({}))["result"]["isError"], true);
        assert_eq!(served.tool_names(), ["far__repeat"]);
    }
}
