//! `limits.calls_per_minute`, and each caller's share of the work in flight.

use serde_json::{Value, json};

use super::{bearer_of, entry, listen, ping, post_as, replace, say_hi, send_as, serve, team};
use crate::serve::client::{Held, Response, call, eventually, message, text};
use crate::support::Api;

const HELLO: &str = "nodes: {a: {flow.return: {payload: hello}}}";

fn limited_to(calls_per_minute: u32) -> Value {
    json!({"callers": [entry("ann", &[]), entry("bob", &[])], "limits": {"calls_per_minute": calls_per_minute}})
}

#[track_caller]
fn is_told_to_wait(response: Response) {
    let seconds: u64 = response.header("retry-after").unwrap().parse().unwrap();
    assert!((2..=60).contains(&seconds), "{seconds}");
    assert!(
        response.refusal(429).contains(&format!("calls a minute, so nothing was sent\nhint: retry in {seconds} s"))
    );
}

#[test]
fn calls_and_runs_share_one_count_for_each_caller() {
    let project = team(&[("main", HELLO)]);
    let served = serve(&project, &limited_to(3), &[]);
    assert_eq!(send_as(&served, "ann", "POST /flows/main", &[]).status, 200);
    let batch = post_as(&served, "ann", &json!([say_hi(), say_hi(), say_hi()])).message();
    assert_eq!(batch.as_array().unwrap().iter().filter(|reply| reply["error"]["data"].is_object()).count(), 1);
    is_told_to_wait(post_as(&served, "ann", &say_hi()));
    is_told_to_wait(post_as(&served, "ann", &message(1, "resources/read", json!({"uri": "a:b"}))));
    is_told_to_wait(send_as(&served, "ann", "POST /flows/main", &[]));
    is_told_to_wait(send_as(&served, "ann", "POST /runs/0", &[]));
    assert_eq!(post_as(&served, "ann", &message(1, "tools/list", json!({}))).status, 200);
    assert_eq!(text(&post_as(&served, "bob", &say_hi()).message()), "hi");
}

#[test]
fn a_flow_or_script_is_no_way_round_the_limit_and_goes_on_when_there_is_room() {
    let api = Api::replying(json!({}));
    let each = json!({"for_each": {"items": [1, 2, 3, 4, 5, 6]}, "lab.http": {"url": api.url("/")}});
    let project = team(&[("main", &json!({"nodes": {"each": each}}).to_string())]);
    let code = format!("await Promise.all([1, 2, 3, 4, 5, 6].map(() => tools.demo.http({{url: '{}'}})))", api.url("/"));
    for request in [call(1, "demo__main", json!({})), call(1, "run_script", json!({"code": code}))] {
        let before = api.requests().len();
        let served = serve(&project, &limited_to(4), &["--scripts", "--allow-net", &api.origin]);
        let waiting = served.begin_post(&request, &[("authorization", &bearer_of("ann"))]);
        eventually("three calls were made", || api.requests().len() >= before + 3);
        is_told_to_wait(post_as(&served, "ann", &say_hi()));
        assert_eq!(text(&post_as(&served, "bob", &say_hi()).message()), "hi");
        assert_eq!(api.requests().len(), before + 3);
        replace(&project, "team.yaml", limited_to(7));
        assert_eq!(Response::from(waiting).message()["result"]["isError"], false);
        assert_eq!(api.requests().len(), before + 6);
    }
}

#[test]
fn the_limit_is_for_a_caller_and_not_for_a_component() {
    let project = team(&[]);
    let load = |text: &str| project.write("b.yaml", text).greentic(&["tools", ".", "--bindings", "b.yaml"]);
    load("components: {lab: {limits: {calls_per_minute: 5}}}").exits(2).says("top of the file");
    load("limits: {calls_per_minute: 0}").exits(2).says("a limit of 0");
}

#[test]
fn one_caller_can_have_half_of_the_calls_and_streams_and_the_next_still_gets_in() {
    let (project, held) = (team(&[]), Held::start());
    let served = serve(&project, &limited_to(100), &["--max-calls", "8", "--allow-net", &held.api.origin]);
    let request = call(1, "demo__http", json!({"url": held.api.url("/")}));
    let open = [(); 4].map(|()| served.begin_post(&request, &[("authorization", &bearer_of("ann"))]));
    eventually("four calls are in flight", || held.api.requests().len() == 4);
    let refused = post_as(&served, "ann", &say_hi());
    assert_eq!(refused.header("retry-after").unwrap(), "1");
    assert!(refused.refusal(429).contains("its share of the calls in flight (4)"));
    assert_eq!(post_as(&served, "ann", &message(1, "tools/list", json!({}))).status, 429);
    assert_eq!(post_as(&served, "ann", &ping()).status, 200);
    assert_eq!(text(&post_as(&served, "bob", &say_hi()).message()), "hi");
    open.iter().for_each(|_| held.release());
    assert!(open.into_iter().all(|call| text(&Response::from(call).message()).contains("released")));
    assert_eq!(text(&post_as(&served, "ann", &say_hi()).message()), "hi");

    let streams = ["ann", "ann", "ann", "ann", "ann", "bob"].map(|id| listen(&served, id));
    assert_eq!(streams.each_ref().map(|stream| stream.status), [200, 200, 200, 200, 429, 200]);
}

#[test]
fn one_caller_can_have_half_of_the_runs_even_without_waiting_for_them() {
    let project = team(&[("slow", "nodes: {a: {lab.sleep: {n: 100000}}}"), ("main", HELLO)]);
    let limits = json!({"max_in_flight": 1, "timeout_ms": 200_000});
    let served = serve(&project, &json!({"callers": [entry("ann", &[]), entry("bob", &[])], "limits": limits}), &[]);
    let start = || send_as(&served, "ann", "POST /flows/slow", &[("prefer", "respond-async")]);
    let first = start().header("location").unwrap();
    assert_eq!(1 + (0..600).take_while(|_| start().status == 202).count(), 512);
    assert!(start().refusal(429).contains("its share of the runs in flight"));
    assert_eq!(send_as(&served, "bob", "POST /flows/main", &[]).status, 200);
    assert_eq!(send_as(&served, "ann", &format!("DELETE {first}"), &[]).status, 200);
    eventually("ann has room again", || start().status == 202);
}
