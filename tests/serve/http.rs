//! The HTTP transport.

use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use super::client::{Held, Response, Served, call, eventually, initialize, message, stateless, text};
use crate::support::{Project, guest};

fn hello() -> serde_json::Value {
    call(1, "lab__text", json!({"text": "hi"}))
}

#[test]
fn a_session_that_one_replica_began_is_known_to_another() {
    let project = Project::new();
    let [first, second] = [(); 2].map(|()| Served::http(&project, &[&guest("conformance"), "--no-prefix"]));
    let id = first.post(&initialize("2024-11-05", json!({})), &[]).header("mcp-session-id").unwrap();
    let audio = call(1, "test_audio_content", json!({}));
    assert_eq!(second.post(&audio, &[("mcp-session-id", &id)]).message()["result"]["content"][0]["type"], "resource");
    assert_eq!(second.post(&audio, &[]).message()["result"]["content"][0]["type"], "audio");
}

#[test]
fn a_reply_is_json_unless_progress_comes_first() {
    let project = Project::new();
    let served = Served::http(&project, &[&guest("conformance"), "--no-prefix"]);
    let mut request = call(1, "test_tool_with_progress", json!({}));
    assert_eq!(served.post(&request, &[]).header("content-type").unwrap(), "application/json");
    request["params"]["_meta"] = json!({"progressToken": 5});
    let mut events = served.post(&request, &[]);
    assert_eq!(events.header("content-type").unwrap(), "text/event-stream");
    assert_eq!([(); 3].map(|()| events.message()["params"]["progress"].clone()), [0.0, 0.5, 1.0]);
    assert_eq!(text(&events.message()), "Done.");
    assert_eq!(text(&served.post(&request, &[("accept", "application/json")]).message()), "Done.");
}

#[test]
fn headers_must_agree_with_a_stateless_body() {
    let project = Project::new();
    let served = Served::http(&project, &[&guest("conformance"), "--no-prefix"]);
    let request = stateless(call(1, "test_mirrored_header", json!({"region": "é"})));
    let region = ("mcp-param-region", "=?base64?w6k=?=");
    assert_eq!(text(&served.post(&request, &[region]).message()), r#"Got {"region":"é"}"#);
    assert_eq!(served.post(&request, &[]).refusal(400), "the header mcp-param-region is missing");
    for name in ["mcp-name", "mcp-method", "mcp-protocol-version"] {
        let refusal = served.post(&request, &[region, (name, "other")]).refusal(400);
        assert_eq!(refusal, format!("the header {name} does not agree with the body"));
    }
    served.post(&stateless(message(1, "absent", json!({}))), &[]).refusal(404);
}

#[test]
fn what_is_no_request_gets_its_own_status() {
    let project = Project::new();
    project.write("b.yaml", "limits: {message_mb: 1}");
    let served = Served::http(&project, &[&guest("lab"), "--bindings", "b.yaml", "--max-result=off"]);
    assert_eq!(served.get("/healthz", &[("host", "10.0.0.7")]).status, 200);
    assert_eq!(served.post(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}), &[]).status, 202);
    served.get("/mcp", &[]).refusal(405);
    served.get("/", &[]).refusal(404);
    let deleted = Response::from(served.open("DELETE /mcp", &[], ""));
    assert!(deleted.header("allow").unwrap().contains("POST"));
    deleted.refusal(405);
    assert_eq!(text(&Response::from(served.open("POST /mcp/", &[], &hello().to_string())).message()), "hi");
    served.post(&hello(), &[("content-type", "text/plain")]).refusal(415);
    Response::from(served.open("POST /mcp", &[], "{oops")).refusal(400);
    let announced = Response::from(served.open("POST /mcp", &[("content-length", "1048577")], ""));
    assert_eq!(announced.refusal(413), "the body is larger than the limit of 1 MiB");
    Response::from(served.open("POST /mcp", &[], &" ".repeat(20 << 20))).refusal(413);
    let large = "x".repeat(900_000);
    assert_eq!(text(&served.post(&call(1, "lab__text", json!({"text": large})), &[]).message()), large);
}

#[test]
fn a_call_past_the_limit_is_refused_until_a_client_hangs_up() {
    let (project, held) = (Project::new(), Held::start());
    let served = Served::http(&project, &[&guest("lab"), "--max-calls", "1", "--allow-net", &held.api.origin]);
    let in_flight = served.begin_post(&held.call(1), &[]);
    held.wait_for_request();
    let refused = served.post(&hello(), &[]);
    assert_eq!(refused.header("retry-after").unwrap(), "1");
    assert!(refused.refusal(429).contains("the limit of 1 calls in flight is reached"));
    drop(in_flight);
    eventually("the call was cancelled", || served.post(&hello(), &[]).status == 200);
}

#[test]
fn only_its_own_session_can_cancel_a_call() {
    let (project, held) = (Project::new(), Held::start());
    let served = Served::http(&project, &[&guest("lab"), "--max-calls", "1", "--allow-net", &held.api.origin]);
    let [own, other] =
        [(); 2].map(|()| served.post(&initialize("2025-11-25", json!({})), &[]).header("mcp-session-id").unwrap());
    let _in_flight = served.begin_post(&held.call(1), &[("mcp-session-id", &own)]);
    held.wait_for_request();
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(served.post(&cancel, &[("mcp-session-id", &other)]).status, 202);
    served.post(&hello(), &[]).refusal(429);
    assert_eq!(served.post(&cancel, &[("mcp-session-id", &own)]).status, 202);
    eventually("the call was cancelled", || served.post(&hello(), &[]).status == 200);
}

#[test]
fn sigterm_stops_new_connections_and_finishes_calls_in_flight() {
    let (project, held) = (Project::new(), Held::start());
    let mut served = Served::http(&project, &[&guest("lab"), "--allow-net", &held.api.origin]);
    let mut subscription = served.post(&stateless(message(9, "subscriptions/listen", json!({}))), &[]);
    assert_eq!(subscription.message()["method"], "notifications/subscriptions/acknowledged");
    let in_flight = served.begin_post(&held.call(1), &[]);
    held.wait_for_request();
    served.signal(Signal::TERM);
    assert_eq!(subscription.message()["id"], 9);
    assert!(TcpStream::connect(&served.address).is_err());
    held.release();
    assert!(text(&Response::from(in_flight).message()).contains("released"));
    assert_eq!(served.finish().0, Some(0));
}
