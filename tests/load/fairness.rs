//! `--max-calls`, and what one stalled source leaves for the others.

use serde_json::json;

use super::{Stalled, describe, is_success, replies, send_each};
use crate::serve::client::{Served, call, message, text};
use crate::support::{Api, Project};

/// Serves `stuck` and `healthy` over stdio.
fn serve(project: &Project, stuck: &Stalled, healthy: &Api, flags: &[&str]) -> Served {
    let sources = [describe(project, "stuck", &stuck.api.origin), describe(project, "healthy", &healthy.origin)];
    let origins = format!("{},{}", stuck.api.origin, healthy.origin);
    let mut served = Served::stdio(project, &[&[&sources[0], &sources[1], "--allow-net", &origins], flags].concat());
    assert!(is_success(&served.call("healthy__read", json!({}))));
    served
}

#[test]
fn a_stalled_source_cannot_take_every_turn_and_its_excess_is_refused_unsent() {
    let (project, stuck, healthy) = (Project::new(), Stalled::start(), Api::replying(json!({})));
    let mut served = serve(&project, &stuck, &healthy, &["--max-calls", "32"]);
    send_each(&mut served, "stuck__add", 0..50);
    served.send(call(50, "healthy__read", json!({})));
    served.send(message(51, "ping", json!({})));
    // Of the 32 turns, two are the healthy source's own.
    let mut early = replies(&served, 22);
    assert!(is_success(&early.remove(&50).unwrap()));
    assert_eq!(early.remove(&51).unwrap()["result"], json!({}));
    for refusal in early.values().map(|reply| reply["error"]["message"].as_str().unwrap()) {
        assert!(refusal.contains("nothing was sent") && refusal.contains("--max-calls"), "{refusal}");
    }
    stuck.wait_for(30);
    stuck.open();
    assert!(replies(&served, 30).values().all(is_success));
    assert!(
        stuck.api.requests().iter().all(|request| !early.contains_key(&request.query("n").unwrap().parse().unwrap()))
    );
}

#[test]
fn a_stalled_source_cannot_take_all_the_memory() {
    let (project, stuck, healthy) = (Project::new(), Stalled::start(), Api::replying(json!({})));
    project.write("b.yaml", "limits: {total_memory_mb: 16}");
    let mut served = serve(&project, &stuck, &healthy, &["--bindings", "b.yaml"]);
    send_each(&mut served, "stuck__read", 0..400);
    stuck.wait_for(50);
    assert!(is_success(&served.ask(call(400, "healthy__read", json!({})))));
    assert!(stuck.api.requests().len() < 250);
    stuck.open();
    assert!(replies(&served, 400).values().all(is_success));
}

#[test]
fn cancellations_get_through_when_every_turn_is_taken() {
    let (project, stuck, healthy) = (Project::new(), Stalled::start(), Api::replying(json!({})));
    let mut served = serve(&project, &stuck, &healthy, &["--max-calls", "2"]);
    send_each(&mut served, "stuck__read", 0..2);
    stuck.wait_for(2);
    send_each(&mut served, "stuck__read", 2..3);
    for id in (0..3).rev() {
        served.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    }
    assert!(is_success(&served.ask(call(3, "healthy__read", json!({})))));
    assert_eq!(stuck.api.requests().len(), 2);
}

#[test]
fn answers_get_through_when_every_turn_is_taken() {
    let project = Project::new();
    let nodes = "{wait: {session.wait: 'Go on?', routing: [{to: say}]}, say: {emit.response: {text: Done}}}";
    project.write("ask.ygtc", format!("id: ask\ntype: messaging\nnodes: {nodes}"));
    let mut served = Served::stdio(&project, &["ask.ygtc", "--no-prefix", "--max-calls", "2"]);
    (1..=2).for_each(|id| served.send(call(id, "ask", json!({}))));
    let questions = [served.receive(), served.receive()];
    served.send(call(3, "ask", json!({})));
    assert!(served.receive()["error"]["message"].as_str().unwrap().contains("nothing was sent"));
    for question in questions {
        let answer = json!({"action": "accept", "content": {"text": "yes"}});
        served.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}));
    }
    assert!(replies(&served, 2).values().all(|reply| text(reply).contains("Done")));
}

#[test]
fn a_write_that_timed_out_at_the_api_reads_differently_from_one_that_never_left() {
    let (project, stuck, healthy) = (Project::new(), Stalled::start(), Api::replying(json!({})));
    project.write("b.yaml", "components: {stuck: {limits: {max_in_flight: 1, timeout_ms: 1500}}}");
    let mut served = serve(&project, &stuck, &healthy, &["--bindings", "b.yaml"]);
    send_each(&mut served, "stuck__add", 0..4);
    let all = replies(&served, 4);
    let sent: Vec<u64> =
        stuck.api.requests().iter().map(|request| request.query("n").unwrap().parse().unwrap()).collect();
    assert!((1..4).contains(&sent.len()), "{sent:?}");
    for (id, reply) in all {
        let expected = if sent.contains(&id) { "may have changed something" } else { "nothing was sent" };
        assert!(text(&reply).contains(expected), "{reply}");
        assert_eq!(reply["result"]["_meta"]["greentic/may_have_written"], sent.contains(&id));
    }
}
