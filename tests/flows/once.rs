//! `for_each` with `once`.

use std::process::Stdio;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Value, json};

use super::approvals::Stopped;
use crate::agent::{asks, says, scripted};
use crate::support::{Api, Run, Tracker, json_reply, reply};

const OPEN: &str = "{open: {for_each: {items: in.repos, once: item.id, on_error: continue},
    api.open_issue: {repo: '{{item.id}}'}}}";

fn input(ids: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    json!({"repos": ids.into_iter().map(|id| json!({"id": id.into()})).collect::<Value>()})
}

fn run(tracker: &Tracker, input: &Value) -> Run {
    tracker.greentic(&["run", "pack", "--input", &input.to_string()])
}

fn start(tracker: &Tracker, input: &Value) -> std::process::Child {
    let mut command = tracker.project.command(env!("CARGO_BIN_EXE_greentic"));
    command.args(["run", "pack", "--input", &input.to_string()]).args(Tracker::FLAGS);
    command.stdout(Stdio::null()).spawn().unwrap()
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

/// Such as `main/open/a done`.
fn keys(tracker: &Tracker) -> Vec<String> {
    let listed = tracker.project.greentic(&["state", "list", "pack", "--space", "once", "--json"]).ok().json();
    let line = |entry: &Value| format!("{} {}", entry["key"].as_str().unwrap(), entry["value"].as_str().unwrap());
    listed["state"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_key_is_handled_once_in_a_list_and_across_runs() {
    let tracker = Tracker::new("");
    let flow =
        "{open: {for_each: {items: in.repos, once: item.id}, api.open_issue: {repo: '{{item.id}}'}, routing: end},
        end: {flow.return: {payload: {new: '{{len open.payload}}', old: '{{open.meta.skipped}}'}}}}";
    tracker.pack(&[("main", flow)]);
    assert_eq!(run(&tracker, &input(["a", "b", "a"])).ok().json(), json!({"new": 2, "old": 1}));
    assert_eq!(run(&tracker, &input(["c", "b", "a"])).ok().json(), json!({"new": 1, "old": 2}));
    assert_eq!(sorted(tracker.sent()), ["POST /a/issues", "POST /b/issues", "POST /c/issues"]);
    assert_eq!(keys(&tracker), ["main/open/a done", "main/open/b done", "main/open/c done"]);
}

#[test]
fn runs_that_overlap_share_out_the_keys() {
    // No reply comes until two runs have sent a request, and each run sends one at a time.
    let (overlap, arrived) = (std::sync::Barrier::new(2), AtomicU16::new(0));
    let api = Api::start(move |_| {
        if arrived.fetch_add(1, SeqCst) < 2 {
            overlap.wait();
        }
        json_reply(json!({}))
    });
    let tracker = Tracker::at(api, "");
    tracker.pack(&[("main", &OPEN.replace("on_error: continue", "concurrency: 1"))]);
    for mut run in [(); 3].map(|()| start(&tracker, &input(0..30))) {
        assert!(run.wait().unwrap().success());
    }
    assert_eq!(sorted(tracker.sent()), sorted((0..30).map(|id| format!("POST /{id}/issues")).collect()));
}

#[test]
fn a_key_is_tried_again_only_if_its_item_wrote_nothing() {
    let is_mended = Arc::new(AtomicU16::new(0));
    let mended = is_mended.clone();
    let api = Api::start(move |request| match (request.target.as_str(), mended.load(SeqCst)) {
        ("/refused/issues", 0) => reply(403, &[], "{}"),
        ("/broken/issues", 0) => reply(500, &[], "{}"),
        _ => json_reply(json!({})),
    });
    let (tracker, all) = (Tracker::at(api, ""), input(["refused", "broken", "fine"]));
    run(tracker.pack(&[("main", OPEN)]), &all).ok();
    assert_eq!(keys(&tracker), ["main/open/broken unfinished", "main/open/fine done"]);

    is_mended.store(1, SeqCst);
    run(&tracker, &all).ok();
    assert_eq!(tracker.sent()[3..], ["POST /refused/issues"]);
    tracker.project.greentic(&["state", "delete", "pack", "main/open/broken"]).ok().says("Deleted 1 key");
    run(&tracker, &all).ok();
    assert_eq!(tracker.sent()[4..], ["POST /broken/issues"]);
}

#[test]
fn a_sub_flow_that_wrote_before_it_failed_keeps_its_key() {
    let tracker = Tracker::new("rules: [{tools: drop_issues, then: deny}]");
    let main = "{each: {for_each: {items: in.repos, once: item.id, on_error: continue}, flow.call: {flow: inner, input: '{{item}}'}}}";
    let inner = "{open: {when: in.id == writes, api.open_issue: {repo: in.id}, routing: note},
        note: {when: in.id == notes, state.set: {key: a, value: 1}, routing: drop}, drop: {api.drop_issues: {repo: in.id}}}";
    run(tracker.pack(&[("main", main), ("inner", inner)]), &input(["writes", "notes", "neither"])).ok();
    assert_eq!(keys(&tracker), ["main/each/notes unfinished", "main/each/writes unfinished"]);
}

#[test]
fn a_write_that_a_kill_cut_off_is_not_repeated() {
    let ((arrival, arrived), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Mutex::new(released);
    let api = Api::start(move |request| {
        if request.target == "/a/issues" {
            arrival.send(()).unwrap();
            released.lock().unwrap().recv().ok();
        }
        json_reply(json!({}))
    });
    let tracker = Tracker::at(api, "");
    tracker.pack(&[("main", &OPEN.replace("on_error: continue", "concurrency: 1"))]);
    let mut killed = start(&tracker, &input(["a", "b"]));
    arrived.recv().unwrap();
    killed.kill().and_then(|()| killed.wait()).unwrap();
    drop(release);
    run(&tracker, &input(["a", "b"])).ok();
    assert_eq!(tracker.sent(), ["POST /a/issues", "POST /b/issues"]);
    assert_eq!(keys(&tracker), ["main/open/a unfinished", "main/open/b done"]);
}

#[test]
fn an_item_that_waits_holds_its_key_only_if_it_has_written() {
    let tracker = Tracker::new("rules: [{tools: drop_issues, then: ask}]");
    let main = "{each: {for_each: {items: in.repos, once: item.id}, flow.call: {flow: inner, input: '{{item}}'}}}";
    let inner = "{open: {when: in.id == writes, api.open_issue: {repo: in.id}, routing: drop}, drop: {api.drop_issues: {repo: in.id}}}";
    tracker.pack(&[("main", main), ("inner", inner)]);

    let holder = Stopped::start(&tracker, input(["writes"])).waits_again();
    run(&tracker, &input(["writes"])).ok();
    holder.approve().resume().ok();
    assert_eq!(tracker.sent(), ["POST /writes/issues", "DELETE /writes/issues"]);

    let (earlier, later) = (Stopped::start(&tracker, input(["b"])), Stopped::start(&tracker, input(["b"])));
    later.approve().resume().ok();
    earlier.resume().ok();
    assert_eq!(tracker.sent()[2..], ["DELETE /b/issues"]);
    assert_eq!(keys(&tracker), ["main/each/b done", "main/each/writes done"]);
}

#[test]
fn a_key_may_expire_and_must_be_text_or_a_number() {
    let tracker = Tracker::new("");
    tracker.pack(&[("main", &OPEN.replace("item.id, on_error: continue", "{key: item.id, ttl: 1ms}"))]);
    run(&tracker, &input([1])).ok();
    run(&tracker, &input([1])).ok();
    assert_eq!(tracker.sent().len(), 2);
    run(&tracker, &input([Value::Null])).exits(1).says("a key must be text or a number");
    run(&tracker, &json!({"repos": [{"number": 1}]})).exits(1).says("`item.id` is missing");
    run(tracker.pack(&[("main", &OPEN.replace("once: item.id", "once: true"))]), &input([1]))
        .exits(1)
        .says("such as `item.id`");
    assert_eq!(tracker.sent().len(), 2);
}

#[test]
fn an_agent_that_wrote_and_then_failed_keeps_its_key() {
    let call = || asks(&[("api__open_issue", r#"{"repo": "web"}"#)]);
    let model = scripted([call(), reply(400, &[], ""), call(), says("done")]);
    let tracker = Tracker::new(&format!("components: {{agent: {{network: {{allow: ['{}']}}}}}}", model.origin));
    let agent = format!("agent: {{endpoint: '{}', model: m, prompt: Go, tools: [open_issue]}}", model.origin);
    tracker.pack(&[("main", &format!("{{open: {{for_each: {{items: [1], once: item}}, {agent}}}}}"))]);
    tracker.greentic(&["run", "pack"]).exits(1);
    tracker.greentic(&["run", "pack"]).ok();
    assert_eq!(tracker.sent(), ["POST /web/issues"]);
}

#[test]
fn a_run_that_has_used_up_a_key_does_not_go_back_to_its_question() {
    let tracker = Tracker::new("");
    let flow = "{ask: {qa.process: {questions: [{id: go, prompt: Go}]}, routing: look},
        look: {for_each: {items: [web], once: item}, api.list_issues: {repo: '{{item}}'}, routing: fail},
        fail: {data.transform: in.absent}}";
    tracker.pack(&[("main", flow)]);
    let waiting = tracker.greentic(&["run", "pack", "--json"]).exits(3).json();
    let resume = ["run", "pack", "--resume", waiting["session_id"].as_str().unwrap(), "--input", r#"{"go": "yes"}"#];
    tracker.greentic(&resume).exits(1).says("absent");
    tracker.greentic(&resume).exits(2);
}

#[test]
fn keys_outlast_a_deploy_that_changes_a_link() {
    let project = crate::support::Project::new();
    let flow = "nodes: {count: {for_each: {items: [1], once: item}, state.get: {key: k}, routing: say},
        say: {emit.log: '{{len count.payload}} new'}}";
    project.write("one/a.ygtc", flow).write("two/a.ygtc", flow).write("two/b.ygtc", flow);
    let point_at = |release| {
        std::fs::remove_file(project.path("current")).ok();
        std::os::unix::fs::symlink(release, project.path("current")).unwrap();
    };
    point_at("one");
    project.greentic(&["run", "current/a.ygtc"]).ok().prints("1 new");
    project.greentic(&["run", "one/a.ygtc"]).ok().prints("0 new");
    point_at("two");
    project.greentic(&["run", "current/a.ygtc"]).ok().prints("0 new");
    project.greentic(&["state", "list", "current/a.ygtc"]).ok().prints("count/1");
    project.greentic(&["run", "current/b.ygtc"]).ok().prints("1 new");
}
