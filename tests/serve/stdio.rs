//! The transport, and the revisions on it.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::fs::{OFlags, fcntl_getfl};
use serde_json::{Value, json};

use super::client::{Held, Served, call, initialize, message, stateless, text};
use crate::support::{Project, Run, guest};

#[test]
fn each_revision_is_echoed_and_an_unknown_one_is_offered_the_newest() {
    let project = Project::new();
    let known = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"].map(|revision| (revision, revision));
    for (asked, agreed) in known.into_iter().chain([("2031-01-01", "2025-11-25")]) {
        let mut served = Served::start(&project, &[&guest("lab")]);
        assert_eq!(served.ask(initialize(asked, json!({})))["result"]["protocolVersion"], agreed);
        assert_eq!(
            served.call("lab__text", json!({"text": "hi"}))["result"],
            json!({"content": [{"type": "text", "text": "hi"}], "isError": false})
        );
    }
}

#[test]
fn a_stateless_request_needs_no_handshake_and_follows_its_own_rules() {
    let project = Project::new();
    let mut served = Served::start(&project, &[&guest("lab")]);
    let called = served.ask(stateless(call(1, "lab__text", json!({"text": "hi"}))));
    assert_eq!((text(&called).as_str(), &called["result"]["resultType"]), ("hi", &json!("complete")));
    let mut discover = stateless(message(2, "server/discover", json!({})));
    assert_eq!(served.ask(discover.clone())["result"]["supportedVersions"][4], "2026-07-28");
    assert_eq!(served.ask(stateless(message(3, "ping", json!({}))))["error"]["code"], -32601);
    assert_eq!(served.ask(message(4, "ping", json!({})))["result"], json!({}));
    discover["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2031-01-01".into();
    assert_eq!(served.ask(discover)["error"]["data"]["requested"], "2031-01-01");
}

#[test]
fn bad_input_is_answered_and_the_server_goes_on() {
    let project = Project::new();
    project.write("b.yaml", "limits: {message_mb: 1}");
    let mut served = Served::stdio(&project, &[&guest("lab"), "--bindings", "b.yaml", "--max-result=off"]);
    served.send("\r\n{oops");
    assert_eq!(served.receive()["error"]["code"], -32700);
    let too_large = served.call("lab__text", json!({"text": "x".repeat(1 << 20)}));
    assert_eq!(too_large["error"]["message"], "a message is larger than the limit of 1 MiB");
    assert_eq!(served.ask(message(1, "tools/call", json!([])))["error"]["code"], -32602);
    served.send(format_args!("\u{feff}{}\r", call(2, "lab__text", json!({"text": "é".repeat(400_000)}))));
    assert_eq!(text(&served.receive()), "é".repeat(400_000));
}

#[test]
fn a_batch_gets_one_reply_for_each_request() {
    let project = Project::new();
    let mut served = Served::stdio(&project, &[&guest("lab")]);
    served
        .send(json!([call(1, "lab__text", json!({"text": "a"})), {"jsonrpc": "2.0", "method": "notifications/x"}, 5]));
    let replies = served.receive();
    assert_eq!(
        (text(&replies[0]).as_str(), &replies[1]["error"]["code"], &replies[2]),
        ("a", &json!(-32600), &Value::Null)
    );
}

#[test]
fn what_a_guest_prints_goes_to_stderr() {
    let project = Project::new();
    let mut served = Served::stdio(&project, &[&guest("lab")]);
    assert_eq!(text(&served.call("lab__noise", json!({"n": 2}))), "2");
    assert!(served.says("line 1").starts_with("[lab]"));
    assert_eq!(served.finish(), (Some(0), Vec::new()));
}

#[test]
fn a_slow_call_holds_up_no_other_and_can_be_cancelled() {
    let (project, held) = (Project::new(), Held::start());
    let mut served = Served::stdio(&project, &[&guest("lab"), "--allow-net", &held.api.origin]);
    served.send(held.call(7));
    served.send(call(8, "lab__spin", json!({"n": 0})));
    held.wait_for_request();
    assert_eq!(text(&served.call("lab__text", json!({"text": "quick"}))), "quick");
    for id in [7, 8] {
        served.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    }
    assert_eq!(served.finish(), (Some(0), Vec::new()));
}

#[test]
fn every_request_in_a_file_is_answered_though_few_may_run_at_once() {
    let project = Project::new();
    project.write(
        "in",
        (0..500).map(|id| format!("{}\n", call(id, "lab__text", json!({"text": id.to_string()})))).collect::<String>(),
    );
    let mut command = project.command("greentic");
    command.args(["serve", &guest("lab"), "--max-calls", "3"]).stdin(std::fs::File::open(project.path("in")).unwrap());
    Run::of(command.stdout(std::fs::File::create(project.path("out")).unwrap())).ok();
    let replies: Vec<Value> = project.read("out").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(replies.len(), 500);
    assert!(replies.iter().all(|reply| text(reply).parse().ok() == reply["id"].as_u64()));
}

#[test]
fn a_socket_serves_as_stdin_and_stdout_and_gets_its_flags_back() {
    let (project, (mut ours, theirs)) = (Project::new(), UnixStream::pair().unwrap());
    let end = || OwnedFd::from(theirs.try_clone().unwrap());
    let mut child =
        project.command("greentic").args(["serve", &guest("lab")]).stdin(end()).stdout(end()).spawn().unwrap();
    writeln!(ours, "{}", call(1, "lab__text", json!({"text": "hi"}))).unwrap();
    let reply = BufReader::new(&ours).lines().next().unwrap().unwrap();
    assert_eq!(text(&serde_json::from_str(&reply).unwrap()), "hi");
    assert!(fcntl_getfl(&theirs).unwrap().contains(OFlags::NONBLOCK));
    ours.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(!fcntl_getfl(&theirs).unwrap().contains(OFlags::NONBLOCK));
}
