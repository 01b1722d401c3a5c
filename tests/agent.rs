//! The `agent` node, against a scripted endpoint.

mod embedded;
mod providers;
mod results;
mod sessions;

use std::io::Write;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};

use crate::flows::approvals::Stopped;
use crate::flows::{events, pack, run};
use crate::support::{Api, KEY, Run, Tracker, json_reply, raw_server, reply};

fn chunk(delta: &Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}))
}

fn stream(deltas: &[Value]) -> Response<Bytes> {
    ending_with(deltas, &[])
}

/// A stream of `deltas`, and then of these whole events.
pub(crate) fn ending_with(deltas: &[Value], last: &[Value]) -> Response<Bytes> {
    let events = deltas.iter().map(chunk).chain(last.iter().map(|event| format!("data: {event}\n\n")));
    reply(200, &[("content-type", "text/event-stream")], events.collect::<String>() + "data: [DONE]\n\n")
}

pub(crate) fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub(crate) fn says(text: &str) -> Response<Bytes> {
    stream(&[json!({"content": text})])
}

pub(crate) fn asks(calls: &[(&str, &str)]) -> Response<Bytes> {
    let call = |(index, (name, arguments))| json!({"tool_calls": [{"index": index, "id": format!("c{index}"), "function": {"name": name, "arguments": arguments}}]});
    stream(&calls.iter().copied().enumerate().map(call).collect::<Vec<_>>())
}

/// Gives these replies in turn, and then the last for ever.
pub(crate) fn scripted(replies: impl Into<Vec<Response<Bytes>>>) -> Api {
    let (replies, turn) = (replies.into(), AtomicUsize::new(0));
    Api::start(move |_| replies[turn.fetch_add(1, Ordering::SeqCst).min(replies.len() - 1)].clone())
}

fn run_agent(origin: &str, settings: &str, flags: &[&str]) -> Run {
    let flow = format!(
        "nodes: {{a: {{retry: {{backoff_ms: 1}}, agent: {{endpoint: '{origin}/v1/', model: m, prompt: in.question, {settings}}}}}}}"
    );
    let project = pack(&[("main", &flow)]).env("KEY", KEY);
    project.write(
        "b.yaml",
        format!("components: {{agent: {{network: {{allow: ['{origin}']}}, secrets: {{key: {{env: KEY}}}}}}}}"),
    );
    run(&project, json!({"question": "Why {{in.x}}?"}), &[&["--bindings", "b.yaml"], flags].concat())
}

/// What the tools said, as the model was told in its last request.
pub(crate) fn told(model: &Api) -> Vec<String> {
    let request = model.requests().pop().unwrap().json();
    let results = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn it_runs_the_calls_that_arrive_in_pieces_and_sends_back_their_results() {
    let piece = |index: u8, mut call: Value| {
        call["index"] = index.into();
        json!({"tool_calls": [call]})
    };
    let model = scripted([
        stream(&[
            piece(0, json!({"id": "a", "function": {"name": "lab__echo", "arguments": ""}})),
            piece(1, json!({"id": "b", "function": {"name": "lab__text", "arguments": "{\"te"}})),
            piece(0, json!({"function": {"arguments": "{\"n\": 1}"}})),
            piece(1, json!({"function": {"arguments": "xt\": \"hi\"}"}})),
        ]),
        stream(&[json!({"role": "assistant", "content": ""}), json!({"content": "Be"}), json!({"content": "cause"})]),
    ]);
    let settings = "secret: key, instructions: Be brief, tools: [echo, lab__text], options: {temperature: 0}";
    let run = run_agent(&model.origin, settings, &["--events"]).ok().never_shows(KEY);
    let [first, second] = &model.requests()[..] else { panic!("two rounds were due") };
    assert_eq!(
        [&*first.target, first.header("authorization").unwrap()],
        ["/v1/chat/completions", &format!("Bearer {KEY}")]
    );
    assert_eq!(
        first.json()["messages"],
        json!([{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Why {{in.x}}?"}])
    );
    assert_eq!(
        [&first.json()["temperature"], &first.json()["tools"][1]["function"]["parameters"]["required"]],
        [&json!(0), &json!(["text"])]
    );
    assert_eq!(
        second.json()["messages"][2]["tool_calls"][1]["function"],
        json!({"name": "lab__text", "arguments": "{\"text\":\"hi\"}"})
    );
    assert_eq!(second.json()["messages"][4], json!({"role": "tool", "tool_call_id": "b", "content": "hi"}));
    assert_eq!(told(&model), ["{\"n\":1}", "hi"]);
    let shown = |kind, field| Value::from_iter(events(&run, &[kind]).iter().map(|event| event[field].clone()));
    assert_eq!(shown("tool_call", "name"), json!(["lab__echo", "lab__text"]));
    assert_eq!(
        [shown("delta", "text"), shown("result", "result")],
        [json!(["Be", "cause"]), json!([{"text": "Because"}])]
    );
}

#[test]
fn a_stream_may_be_split_anywhere_but_not_cut_short() {
    let dripping = |ending: &'static str| {
        raw_server(move |socket| {
            let body = format!(": hello\r\n\r\n{}{ending}", chunk(&json!({"content": "né 🌦"})).replace('\n', "\r\n"));
            socket.write_all(
                b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
            )?;
            body.bytes().try_for_each(|byte| socket.write_all(&[b'1', b'\r', b'\n', byte, b'\r', b'\n']))?;
            socket.write_all(b"0\r\n\r\n")?;
            std::io::copy(socket, &mut std::io::sink()).map(drop)
        })
    };
    assert_eq!(run_agent(&dripping("data: [DONE]\n\n"), "", &[]).ok().stdout, "né 🌦\n");
    run_agent(&dripping(""), "", &[]).exits(1).says("it broke off");
    run_agent(&dripping("data: {\"error\": {\"message\": \"overloaded\"}}\n\n"), "", &[])
        .exits(1)
        .says("reports an error: overloaded");
}

#[test]
fn a_server_may_answer_without_streaming() {
    let call = json!({"function": {"name": "lab__text", "arguments": {"text": "hi"}}});
    let whole = |message: Value| json_reply(json!({"choices": [{"message": message}]}));
    let model = scripted([whole(json!({"tool_calls": [call, call]})), whole(json!({"content": "done"}))]);
    assert_eq!(run_agent(&model.origin, "tools: [text]", &[]).ok().stdout, "done\n");
    assert_eq!(told(&model), ["hi", "hi"]);
    run_agent(&Api::replying(json!({"hello": 1})).origin, "", &[]).exits(1).says("holds no message");
}

#[test]
fn mistakes_and_errors_go_back_to_the_model() {
    let calls = [
        ("lab__text", "{\"text\": "),
        ("lab__txt", "{}"),
        ("lab__text", "{}"),
        ("lab__fail", "{\"text\": \"no city\"}"),
        ("lab__big", "{\"n\": 70000}"),
    ];
    let model = scripted([asks(&calls), says("sorry")]);
    let run = run_agent(&model.origin, "tools: [text, fail, big]", &["--events"]).ok();
    let expected =
        ["not valid JSON", "did you mean `lab__text`?", "`text` is required", "Error: no city", r#""count":70000"#];
    for (told, expected) in told(&model).iter().zip(expected) {
        assert!(told.contains(expected), "{told}");
    }
    assert_eq!(events(&run, &["tool_call"])[1]["name"], "lab__txt");
    assert_eq!(events(&run, &["tool_result"]).iter().filter(|result| result["is_error"] == true).count(), 4);
}

#[test]
fn only_the_tools_that_are_named_are_offered_or_run() {
    let offered = |settings: &str| {
        let model = scripted([asks(&[("lab__sleep", "{\"n\": 1}")]), says("done")]);
        run_agent(&model.origin, settings, &[]).ok();
        let tools = model.requests()[0].json()["tools"].as_array().cloned().unwrap_or_default();
        (
            Value::from_iter(tools.iter().map(|tool| tool["function"]["name"].clone())),
            told(&model)[0].contains("there is no tool"),
        )
    };
    assert_eq!(offered(""), (json!([]), true));
    assert_eq!(offered("tools: [sleep, file.read]"), (json!(["lab__sleep", "local__file_read", "read_result"]), false));
    assert_eq!(
        offered("tools: {include: ['lab__s*'], exclude: [sleep, socket]}"),
        (json!(["lab__spin", "read_result"]), true)
    );
    run_agent(&scripted([says("unused")]).origin, "tools: [lab__ecko]", &[]).exits(1).says("did you mean `lab__echo`?");
}

#[test]
fn the_calls_of_a_round_run_together_under_their_own_grants() {
    let both = Barrier::new(2);
    let api = Api::start(move |_| {
        both.wait();
        json_reply(json!("met"))
    });
    let arguments = json!({"url": api.origin}).to_string();
    let script =
        || scripted([asks(&[("local__http_request", &arguments), ("local__http_request", &arguments)]), says("done")]);
    let (refused, allowed) = (script(), script());
    run_agent(&refused.origin, "tools: [http.request]", &[]).ok().says("`local` may not reach");
    assert!(told(&refused)[0].contains("may not reach") && api.requests().is_empty());
    run_agent(&allowed.origin, "tools: [http.request]", &["--allow-net", &api.origin]).ok();
    assert_eq!(told(&allowed), ["met", "met"]);
}

#[test]
fn a_429_is_retried_and_other_refusals_are_not() {
    let model = scripted([reply(429, &[("retry-after", "0")], "slow down"), says("done")]);
    let run = run_agent(&model.origin, "", &["--events"]).ok();
    assert_eq!(
        events(&run, &["retry", "tool_call"]).iter().map(|event| &event["error"]["status"]).collect::<Vec<_>>(),
        [429]
    );
    let model = scripted([reply(401, &[], format!("bad key {KEY}")), says("done")]);
    run_agent(&model.origin, "secret: key", &[]).exits(1).says("answered 401 Unauthorized: bad key").never_shows(KEY);
    model.only_request();
}

#[test]
fn endless_rounds_meet_the_limit() {
    let model = scripted([asks(&[("lab__echo", "")])]);
    run_agent(&model.origin, "tools: [echo], max_rounds: 3", &[]).exits(1).says("still calls tools after 3 rounds");
    assert_eq!((model.requests().len(), told(&model).len()), (3, 2));
}

#[test]
fn the_endpoint_and_its_key_need_grants() {
    let model = scripted([says("done")]);
    let flow = "nodes: {a: {agent: {endpoint: in.url, model: m, prompt: Hi, secret: key}}}";
    let project = pack(&[("main", flow)]).env("KEY", KEY);
    let with = |flags: &[&str]| run(&project, json!({"url": model.origin}), flags);
    let (network, secret) = (["--allow-net", &model.origin], ["--secret", "key=env:KEY"]);
    with(&secret).exits(1).says("`agent` may not reach");
    with(&network).exits(1).says("--secret key=env:VAR");
    assert!(model.requests().is_empty());
    with(&[&network[..], &secret, &["--record", "tape.yaml"]].concat()).ok();
    assert_eq!(with(&["--replay", "tape.yaml"]).ok().stdout, "done\n");
    assert!(
        model.only_request().header("authorization").unwrap().ends_with(KEY)
            && !project.read("tape.yaml").contains(KEY)
    );
}

/// A tracker whose flow is one agent, which may use the tracker's tools that `tools` names.
fn with_agent(model: &Api, rules: &str, tools: &str) -> Tracker {
    let tracker =
        Tracker::new(&format!("{rules}\ncomponents: {{agent: {{network: {{allow: ['{}']}}}}}}", model.origin));
    let agent =
        format!("{{endpoint: '{}', model: m, prompt: 'Tidy at {{{{now.iso}}}}', tools: {tools}}}", model.origin);
    tracker.pack(&[("main", &format!("{{a: {{agent: {agent}, routing: [{{status: error, out: true}}]}}}}"))]);
    tracker
}

const WEB: &str = r#"{"repo": "web"}"#;

#[test]
fn a_denied_tool_is_not_offered_and_a_call_of_it_is_refused_and_audited() {
    let model = scripted([
        asks(&[("api__drop_issues", WEB), ("api__list_issues", WEB), ("api__drop_issue", WEB)]),
        says("done"),
    ]);
    let tracker = with_agent(&model, "rules: [{tools: drop_issues, then: deny}]", "[list_issues, 'drop_*']");
    assert_eq!(tracker.greentic(&["run", "pack"]).ok().stdout, "done\n");
    assert_eq!(offered(&model), ["api__list_issues", "read_result"]);
    let told = told(&model);
    assert!(told[0].contains("is denied") && !told[0].contains("bindings.yaml"), "{told:?}");
    assert!(told[2].contains("there is no tool") && !told[2].contains("drop_issues"), "{told:?}");
    assert_eq!(tracker.sent(), ["GET /web/issues"]);
    let [entry] = &tracker.audit(&[])[..] else { panic!("{:?}", tracker.audit(&[])) };
    assert_eq!([&entry["decision"], &entry["via"]], [&json!("denied"), &json!(["pack__main", "agent__chat"])]);
}

#[test]
fn a_model_is_not_told_the_flags_that_widen_a_grant() {
    let model = scripted([asks(&[("local__http_request", r#"{"url": "http://127.0.0.1:1/"}"#)]), says("done")]);
    run_agent(&model.origin, "tools: [http.request]", &[]).ok().says("--allow-net");
    assert!(told(&model)[0].contains("may not reach") && !told(&model)[0].contains("--allow"), "{:?}", told(&model));
}

#[test]
fn a_round_waits_for_approvals_and_repeats_no_call_and_no_request() {
    let drops = [("api__drop_issues", WEB), ("api__open_issue", WEB), ("api__drop_issues", r#"{"repo": "docs"}"#)];
    let model = scripted([asks(&[("api__list_issues", WEB)]), asks(&drops), says("done")]);
    let tracker = with_agent(&model, "rules: [{tools: drop_issues, then: ask}]", "['api__*']");
    let first = Stopped::start(&tracker, json!({})).waits_again();
    assert_eq!((tracker.sent().len(), model.requests().len()), (2, 2));
    let second = first.approve().waits_again();
    assert_eq!(second.approval["arguments"], json!({"repo": "docs"}));
    assert_eq!(second.reject().resume().ok().json()["result"], json!({"text": "done"}));
    assert_eq!(tracker.sent(), ["GET /web/issues", "POST /web/issues", "DELETE /web/issues"]);
    let told = told(&model);
    assert!(told.len() == 4 && told[..3] == [r#"{"ok":true}"#; 3] && told[3].contains("did not approve"), "{told:?}");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_rule_that_names_agents_is_asked_once_before_the_first_request() {
    let model = scripted([asks(&[("api__list_issues", WEB)]), says("done")]);
    let tracker = with_agent(&model, "rules: [{tools: agent__chat, then: ask}]", "['api__*']");
    let stopped = Stopped::start(&tracker, json!({}));
    let prompt = stopped.approval["arguments"]["prompt"].clone();
    assert!(model.requests().is_empty());
    assert_eq!(stopped.approve().resume().ok().json()["result"], json!({"text": "done"}));
    assert_eq!(model.requests()[1].json()["messages"][0]["content"], prompt);
}

/// A pack whose one node is an agent over the tracker's tools.
fn agent_over(tracker: &Tracker, model: &Api, rules: &str, settings: &str) {
    tracker.bind(&format!("{rules}\ncomponents: {{agent: {{network: {{allow: ['{}']}}}}}}", model.origin));
    let node = format!("{{a: {{agent: {{endpoint: '{}', model: m, prompt: Go, {settings}}}}}}}", model.origin);
    tracker.pack(&[("main", &node)]);
}

fn offered(model: &Api) -> Vec<Value> {
    model.requests()[0].json()["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["function"]["name"].clone())
        .collect()
}

#[test]
fn a_long_result_reaches_the_model_as_an_outline_that_it_can_select_from() {
    let rows: Value = (0..5000).map(|id| json!({"id": id, "name": "a row"})).collect();
    let tracker = Tracker::at(Api::replying(rows), "");
    let model = Api::start(|request| {
        let messages = request.json()["messages"].take();
        let last = messages.as_array().unwrap().last().unwrap()["content"].as_str().unwrap().to_owned();
        match serde_json::from_str::<Value>(&last) {
            Err(_) => asks(&[("api__list_issues", r#"{"repo": "web"}"#)]),
            Ok(outline) if outline["id"].is_string() => {
                asks(&[("read_result", &json!({"id": outline["id"], "select": "r.at(-1).id"}).to_string())])
            }
            Ok(_) => says("Done"),
        }
    });
    agent_over(&tracker, &model, "", "tools: [list_issues]");
    tracker.greentic(&["run", "pack"]).ok();
    assert_eq!(offered(&model), ["api__list_issues", "read_result"]);
    assert!(told(&model)[0].len() < 40_000 && told(&model)[1] == "4999" && tracker.sent().len() == 1);
    agent_over(&tracker, &model, "", "tools: [list_issues], max_result: off");
    tracker.greentic(&["run", "pack"]).ok();
    assert!(told(&model)[0].len() > 100_000);
}

#[test]
fn an_agent_searches_and_runs_a_script_that_waits_within_its_own_tools() {
    let tracker = Tracker::new("");
    let code = |code: &str| json!({"code": code}).to_string();
    let waits = code(
        "await tools.api.list_issues({repo: 'web'}); await tools.api.drop_issues({repo: `r${Math.random()}`}); return 'dropped'",
    );
    let model = scripted([
        asks(&[
            ("search_tools", r#"{"query": "issues"}"#),
            ("run_script", &code("await tools.api.open_issue({repo: 'web'})")),
        ]),
        asks(&[
            ("run_script", &waits),
            ("call_tool", r#"{"name": "api__list_issues", "arguments": {"repo": "b"}, "select": "r.ok"}"#),
        ]),
        says("Done"),
    ]);
    agent_over(
        &tracker,
        &model,
        "rules: [{tools: drop_issues, then: ask}]",
        "tools: [list_issues, drop_issues], scripts: true",
    );
    let stopped = Stopped::start(&tracker, json!({}));
    assert_eq!(stopped.approval["via"], json!(["pack__main", "agent__chat", "script__run_script"]));
    stopped.approve().resume().ok().prints("Done");
    assert_eq!(offered(&model), ["search_tools", "describe_tool", "call_tool", "read_result", "run_script"]);
    let [found, refused, dropped, selected] = &told(&model)[..] else { panic!("{:#?}", told(&model)) };
    assert!(found.contains("tools.api.drop_issues(") && !found.contains("open_issue"), "{found}");
    assert!(refused.contains("there is no tool `tools.api.open_issue`"), "{refused}");
    assert_eq!(([dropped, selected], tracker.sent().len()), ([&"dropped".to_owned(), &"true".to_owned()], 3));
    agent_over(&tracker, &model, "", "search: true");
    tracker.greentic(&["run", "pack"]).exits(1).says("`search` needs tools");
}
