//! `greentic call` and `greentic tools`, and the call path behind them.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::{Api, Project, Run, Terminal, guest, json_reply, reply};

fn lab(tool: &str, arguments: Value) -> Run {
    Project::new().call(&guest("lab"), tool, arguments, &[])
}

/// Answers `status` a number of times, then succeeds.
fn flaky(status: u16, times: usize) -> Api {
    let count = AtomicUsize::new(0);
    Api::start(move |_| match count.fetch_add(1, Ordering::SeqCst) < times {
        true => reply(status, &[], "not now"),
        false => json_reply(json!("fine")),
    })
}

fn request(api: &Api, plan: Value, bindings: &str) -> Run {
    let (project, mut plan) = (Project::new(), plan);
    plan["url"] = api.url("/").into();
    project.write("b.yaml", bindings).call(
        &guest("lab"),
        "http",
        plan,
        &["--allow-net", &api.origin, "--bindings", "b.yaml"],
    )
}

#[test]
fn a_tool_has_a_plain_and_a_qualified_name() {
    let arguments = json!({"id": 18446744073709551615u64, "list": [1.5, true]});
    assert_eq!(lab("echo", arguments.clone()).ok().json(), arguments);
    assert_eq!(lab("lab__text", json!({"text": "hi"})).ok().stdout, "hi\n");
    lab("ecko", json!({})).exits(2).says("there is no tool `ecko`\nhint: did you mean `echo`?");
}

#[test]
fn tools_are_listed_as_mcp_lists_them() {
    let listed = Project::new().greentic(&["tools", &guest("lab"), "--json", "--include", "text"]).ok().json();
    let tool = &listed["tools"][0];
    assert_eq!((&tool["name"], &tool["annotations"]), (&json!("lab__text"), &json!({"readOnlyHint": true})));
    assert_eq!(tool["inputSchema"]["required"], json!(["text"]));
}

#[test]
fn bad_arguments_are_refused_by_name_before_the_guest_starts() {
    lab("noise", json!({"n": "two"})).exits(2).says("`n` is not of type \"integer\"").never_shows("line 0");
    lab("noise", json!({})).exits(2).says("`n` is required");
    lab("text", json!({"txet": "a"})).exits(2).says("unknown argument `txet`\nhint: did you mean `text`?");
    Project::new()
        .greentic(&["call", &guest("lab"), "echo", "--args", "{a:1}"])
        .exits(2)
        .says("--args is not valid JSON");
}

#[test]
fn arguments_can_come_from_a_file_or_standard_input() {
    let project = Project::new();
    project.write("a.json", "\u{feff}{\"text\": \"file\"}\r\n");
    project.greentic(&["call", &guest("lab"), "text", "--args", "@a.json"]).ok().prints("file");
    Run::with_stdin(
        project.command("greentic").args(["call", &guest("lab"), "text", "--args", "-"]),
        r#"{"text": "piped"}"#,
    )
    .ok()
    .prints("piped");
}

#[test]
fn a_tool_error_exits_1_and_is_json_on_request() {
    let run = Project::new()
        .call(&guest("lab"), "fail", json!({"text": "no city"}), &["--json"])
        .exits(1)
        .says("error: no city");
    assert_eq!(
        run.json(),
        json!({"ok": false, "error": {"kind": "tool_error", "subject": "lab", "message": "no city", "transient": false, "may_have_written": false}})
    );
}

#[test]
fn a_fixed_argument_is_hidden_and_cannot_be_changed() {
    let project = Project::new();
    project.write("b.yaml", "components: {lab: {args: {text: fixed}}}");
    let call = |tool, arguments| project.call(&guest("lab"), tool, arguments, &["--bindings", "b.yaml"]);
    call("text", json!({})).ok().prints("fixed");
    call("text", json!({"text": "mine"})).exits(2).says("unknown argument `text`");
    call("echo", json!({"text": "mine"})).exits(2).says("`text` is fixed by the operator");
    call("sleep", json!({"n": 1})).ok();
}

#[test]
fn a_question_is_asked_on_a_terminal_and_is_an_error_elsewhere() {
    let project = Project::new();
    let mut command = project.command("greentic");
    command.args(["call", &guest("lab"), "ask"]);
    let (code, screen) = Terminal::start(command).answer("name:", "Ada").finish();
    assert!(code == 0 && screen.contains("Hello, Ada"), "{screen}");
    lab("ask", json!({})).exits(1).says("the tool has a question: What is your name?");
}

const QUICK: &str = "limits: {retry_backoff_ms: 1}\n";

#[test]
fn a_read_is_tried_three_times() {
    for (status, failures, code, requests) in [(503, 2, 0, 3), (502, 3, 1, 3), (500, 1, 1, 1), (404, 1, 1, 1)] {
        let api = flaky(status, failures);
        request(&api, json!({}), QUICK).exits(code);
        assert_eq!(api.requests().len(), requests, "{status}");
    }
}

#[test]
fn a_write_is_repeated_only_after_429_or_when_declared_idempotent() {
    let post = json!({"method": "POST", "body": "{\"n\":1}"});
    let disguised = json!({"headers": {"x-http-method-override": "DELETE"}});
    let idempotent = format!("{QUICK}idempotent: [http]");
    for (plan, status, bindings, requests) in
        [(&post, 503, QUICK, 1), (&disguised, 503, QUICK, 1), (&post, 429, QUICK, 2), (&post, 503, &idempotent, 2)]
    {
        let api = flaky(status, 1);
        request(&api, plan.clone(), bindings).exits(if requests == 1 { 1 } else { 0 });
        assert_eq!(api.requests().len(), requests, "{plan} {status}");
    }
    let api = flaky(429, 1);
    request(&api, post, QUICK).ok();
    assert_eq!(api.requests()[1].json(), json!({"n": 1}));
}

#[test]
fn a_long_retry_after_is_passed_on_instead_of_waited_for() {
    let api = Api::start(|_| reply(429, &[("retry-after", "3600")], "slow down"));
    request(&api, json!({}), "").exits(1).says("slow down");
    assert_eq!(api.only_request().method, "GET");
}

#[test]
fn a_crash_is_tried_again_only_where_retries_are_set() {
    let crashes = |bindings: &str| {
        let run = Project::new().write("b.yaml", bindings).call(
            &guest("lab"),
            "panic",
            json!({"text": "oh no"}),
            &["--bindings", "b.yaml"],
        );
        run.exits(1).says("`lab` crashed").stderr.matches("[lab] oh no").count()
    };
    assert_eq!((crashes(""), crashes("limits: {max_retries: 2, retry_backoff_ms: 1}")), (1, 3));
}
