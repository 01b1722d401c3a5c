use rustix::process::Signal;
use serde_json::json;

use super::{runs, serve, stopped_runs, with_triggers};
use crate::serve::client::{Held, Served, eventually};

const EVERY_SECOND: &str = "[{flow: main, name: tick, schedule: '* * * * * *', timezone: Europe/Oslo, input: {n: 7}}]";

#[test]
fn servers_that_share_a_store_start_one_run_for_each_time() {
    let project = with_triggers("nodes: {a: {flow.return: {payload: in.n}}}", EVERY_SECOND);
    let began = jiff::Timestamp::now().as_second();
    let servers = [serve(&project, &[]), serve(&project, &[]), serve(&project, &[])];
    let runs = stopped_runs(&project, 5);
    drop(servers);
    let times = jiff::Timestamp::now().as_second() - began;
    assert!(runs.len() as i64 <= times, "{} runs for {times} times", runs.len());
    assert_eq!((&runs[4]["caller"], &runs[4]["result"]), (&json!("trigger:tick"), &json!(7)));
}

#[test]
fn a_run_that_has_not_ended_holds_up_the_next_even_after_a_crash() {
    let held = Held::start();
    let project =
        with_triggers(&format!("nodes: {{a: {{http.request: {{url: '{}'}}}}}}", held.api.origin), EVERY_SECOND);
    for _ in 0..2 {
        let mut served = serve(&project, &["--allow-net", &held.api.origin]);
        served.says("has not ended");
        held.wait_for_request();
        served.signal(Signal::KILL);
        served.finish();
        let runs = runs(&project);
        assert_eq!((runs.len(), &runs[0]["status"]), (1, &json!("Running")));
    }
    let _served = serve(&project, &["--allow-net", &held.api.origin]);
    eventually("the next run began", || {
        held.release();
        runs(&project).len() > 1
    });
}

#[test]
fn only_the_operators_serve_starts_a_trigger() {
    let project = with_triggers("nodes: {a: {emit.log: hello}}", EVERY_SECOND);
    project.write("bindings.hints.yaml", "triggers: [{flow: main, name: suggested, schedule: '* * * * * *'}]");
    project.greentic(&["doctor", ".", "--strict"]).ok();
    project.greentic(&["run", ".", "--bindings", "bindings.yaml"]).ok();
    Served::start(&project, &[".", "--http", "0"]).says("suggests a trigger for `main`");
    assert_eq!(runs(&project).len(), 0);
    let _over_stdio = Served::stdio(&project, &[".", "--bindings", "bindings.yaml"]);
    assert!(stopped_runs(&project, 2).iter().all(|run| run["caller"] == "trigger:tick"));
}

#[test]
fn a_run_that_matches_no_route_fails_and_holds_up_no_other() {
    let flow = "nodes: {a: {emit.log: hello, routing: [{condition: in.n == 8, to: b}]}, b: {emit.log: eight}}";
    let project = with_triggers(flow, EVERY_SECOND);
    let served = serve(&project, &[]);
    served.says("none of its routes matches");
    assert!(stopped_runs(&project, 2).iter().all(|run| run["status"] != "Waiting"));
}
