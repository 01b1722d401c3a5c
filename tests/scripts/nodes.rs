//! The `script` node.

use serde_json::json;

use super::approvals::{CHANCY, assert_ran_once, tracker};
use crate::flows::approvals::Stopped;
use crate::support::{Api, Tracker};

#[test]
fn a_node_takes_its_input_as_data_and_gives_its_result_and_writes() {
    let tracker = Tracker::new("");
    let nodes = r#"{open: {for_each: {items: [a, b]}, routing: last, script: {input: {repo: '{{item}}', title: in.title},
            code: "await tools.api.open_issue(input); return input.repo + '!'"}},
        last: {script: "console.log('hi'); await tools.api.open_issue({repo: 'c'}); return {n: 2n ** 60n}", routing: end},
        end: {flow.return: {payload: ['{{node.open.payload}}', '{{node.last.payload.n}}', '{{node.last.meta.writes[0].tool}}']}}}"#;
    let title = "'); throw 1 //";
    let run =
        tracker.pack(&[("main", nodes)]).greentic(&["run", "pack", "--input", &json!({"title": title}).to_string()]);
    assert_eq!(run.ok().says("[script] hi").json(), json!([["a!", "b!"], 1_u64 << 60, "api__open_issue"]));
    assert_eq!(tracker.api.requests()[0].json()["title"], title);
    assert_eq!(tracker.audit(&[])[0]["via"], json!(["pack__main", "script__run_script"]));
}

#[test]
fn a_mistake_in_a_script_is_found_before_anything_runs() {
    let tracker = Tracker::new("");
    let with = |node: &str| format!("{{open: {{api.open_issue: {{repo: web}}, routing: then}}, then: {node}}}");
    let run = |node| tracker.pack(&[("main", &with(node))]).greentic(&["run", "pack"]);
    run("{script: 'return (1'}").exits(1).says("main.ygtc").says("SyntaxError");
    tracker.project.greentic(&["doctor", "pack"]).exits(1).says("SyntaxError");
    run(r#"{script: 'return "{{in.name}}"'}"#).exits(1).says("pass the value under `input`");
    run("{script: 'return 1', retry: 2}").exits(1).says("never repeated");
    assert!(tracker.sent().is_empty());
    run("{script: 'if (true) {{ return `${{a: 1}.a}` }}'}").ok().prints("1");
}

#[test]
fn a_nodes_timeout_stops_its_script_and_an_error_route_takes_that() {
    let tracker = Tracker::at(
        Api::start(|_| {
            loop {
                std::thread::park()
            }
        }),
        "",
    );
    let nodes = "{slow: {timeout: 3s, script: \"await tools.api.open_issue({repo: 'web'})\", routing: [{status: error, to: oops}]},
        oops: {flow.return: {payload: '{{node.slow.error.message}}'}}}";
    tracker.pack(&[("main", nodes)]).greentic(&["run", "pack"]).ok().prints("may have been made: api__open_issue");
}

#[test]
fn a_run_keeps_its_own_scripts_journal_while_it_waits() {
    let tracker = tracker();
    tracker.pack(&[("main", &json!({"only": {"script": CHANCY}}).to_string())]);
    let stopped = Stopped::start(&tracker, json!({})).waits_again().approve();
    assert_ran_once(&tracker, &stopped.resume().ok().stdout);
}

#[test]
fn a_script_calls_a_flow_whose_script_waits() {
    let tracker = tracker();
    tracker.pack(&[("main", &json!({"only": {"script": CHANCY}}).to_string())]);
    let args = ["script", "pack", "-e", "return await tools.pack.main()"];
    tracker.greentic(&args).exits(1).says("may have been made: pack__main");
    crate::approvals::approve(&tracker);
    assert_ran_once(&tracker, &tracker.greentic(&args).ok().stdout);
}
