//! What an MCP client gets from a flow.

use serde_json::json;

use super::pack;
use crate::serve::client::{Served, call, initialize, text};
use crate::support::Tracker;

#[test]
fn a_question_that_is_left_out_is_asked_by_form_or_named() {
    let project = pack(&[(
        "main",
        "nodes: {ask: {qa.process: {questions: [{id: sure, prompt: 'Sure?', answer_type: boolean}]}}}",
    )]);
    let mut served = Served::stdio(&project, &["."]);
    let question = served.call("demo__main", json!({}));
    assert_eq!(question["params"]["requestedSchema"]["required"], json!(["sure"]), "{question}");
    let answer = json!({"action": "accept", "content": {"sure": true}});
    let reply = served.ask(json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}));
    assert_eq!(text(&reply), r#"{"sure":true}"#);

    let mut formless = Served::start(&project, &["."]);
    formless.ask(initialize("2025-11-25", json!({})));
    let refusal = text(&formless.call("demo__main", json!({})));
    assert!(refusal.contains("`sure` is required"), "{refusal}");
    assert_eq!(text(&formless.call("demo__main", json!({"sure": false}))), r#"{"sure":false}"#);
}

#[test]
fn a_client_is_told_the_line_of_a_failure_but_no_folder_and_no_flag() {
    let tracker = Tracker::new("");
    let blocked = "http.request: {url: 'http://127.0.0.1:1/'}";
    tracker.pack(&[
        ("main", "{outer: {for_each: [1], flow.call: {flow: inner}}}"),
        ("inner", &format!("{{a: {{{blocked}}}}}")),
        ("caught", &format!("{{a: {{{blocked}, routing: [{{status: error, to: b}}]}}, b: {{flow.return: {{payload: '{{{{error}}}}'}}}}}}")),
        ("broken", "{a: {emit.log: '{{nowhere.x}}'}}"),
    ]);
    let folder = tracker.project.path("pack").display().to_string();
    let served = Served::http(&tracker.project, &[&folder, "--bindings", "bindings.yaml"]);
    for (flow, expected) in [
        ("main", "main.ygtc:3:9: node `outer` failed: item 0: inner.ygtc:3:9: node `a` failed: `local` may not reach"),
        ("caught", "`local` may not reach"),
        ("broken", "broken.ygtc:3:"),
    ] {
        let reply = served.post(&call(1, &format!("pack__{flow}"), json!({})), &[]).message();
        let whole = reply.to_string();
        assert!(
            text(&reply).contains(expected) && !whole.contains(&folder) && !whole.contains("--allow-net"),
            "{whole}"
        );
    }
    tracker.greentic(&["run", &folder, "--flow", "caught"]).ok().prints("--allow-net");
    tracker.greentic(&["run", &folder]).exits(1).says(&format!("{folder}/inner.ygtc:3:9"));
}

#[test]
fn what_was_emitted_before_an_approval_is_still_in_the_result() {
    let project = pack(&[(
        "main",
        "nodes: {a: {emit.response: one, routing: b}, b: {confirm: 'Sure?', routing: c}, c: {emit.response: two}}",
    )]);
    let mut served = Served::stdio(&project, &["."]);
    let question = served.call("demo__main", json!({}));
    let answer = json!({"action": "accept", "content": {"approve": true}});
    let reply = served.ask(json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}));
    assert_eq!(text(&reply), r#"["one","two"]"#);
}
