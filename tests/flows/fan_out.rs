use std::sync::Barrier;

use serde_json::{Value, json};

use super::{events, pack, run, run_flow};
use crate::support::{Api, json_reply, reply};

#[test]
fn items_run_together_up_to_the_bound_and_keep_their_order() {
    // No request is answered until three are in flight.
    let three = Barrier::new(3);
    let api = Api::start(move |request| {
        three.wait();
        json_reply(json!(request.target))
    });
    let flow = "nodes: {a: {for_each: {items: in.names, as: name, concurrency: 3}, http.request: {url: '{{in.url}}/{{index}}{{name}}'}}}";
    let input = json!({"url": api.origin, "names": ["a", "b", "c", "d", "e", "f"]});
    let run = run(&pack(&[("main", flow)]), input, &["--allow-net", &api.origin, "--events"]).ok();
    assert_eq!(events(&run, &["result"])[0]["result"], json!(["/0a", "/1b", "/2c", "/3d", "/4e", "/5f"]));
    let in_flight = events(&run, &["tool_call", "tool_result"]).into_iter().scan(0, |count, event| {
        *count += if event["type"] == "tool_call" { 1 } else { -1 };
        Some(*count)
    });
    assert_eq!(in_flight.max(), Some(3));
}

#[test]
fn a_slow_item_holds_up_no_other() {
    // The first item is answered only when the last has come.
    let first_and_last = Barrier::new(2);
    let api = Api::start(move |request| {
        if ["/0", "/9"].contains(&request.target.as_str()) {
            first_and_last.wait();
        }
        json_reply(json!(request.target[1..].parse::<u8>().unwrap()))
    });
    let flow = "nodes: {a: {for_each: {items: in.items, concurrency: 2}, http.request: {url: '{{in.url}}/{{item}}'}}}";
    let items: Value = (0..10).collect();
    let run = run(&pack(&[("main", flow)]), json!({"url": api.origin, "items": items}), &["--allow-net", &api.origin]);
    assert_eq!(run.ok().json(), items);
}

#[test]
fn a_failing_item_stops_the_rest_unless_told_to_continue() {
    let attempt = |on_error: &str| {
        let api =
            Api::start(|request| if request.target == "/1" { reply(404, &[], "gone") } else { json_reply(json!(1)) });
        let flow = format!(
            "nodes: {{a: {{for_each: {{items: [0, 1, 2], concurrency: 1, on_error: {on_error}}}, http.request: {{url: '{{{{in.url}}}}/{{{{item}}}}'}}}}}}"
        );
        (
            run(&pack(&[("main", &flow)]), json!({"url": api.origin}), &["--allow-net", &api.origin]),
            api.requests().len(),
        )
    };
    let (stopped, requests) = attempt("fail");
    stopped.exits(1).says("node `a` failed: item 1: ");
    assert_eq!(requests, 2);
    let results = attempt("continue").0.ok().json();
    assert_eq!([&results[0], &results[1]["error"]["status"], &results[2]], [1, 404, 1]);
}

#[test]
fn the_list_may_be_empty_or_long_but_must_be_a_list() {
    let flow = "nodes: {a: {for_each: in.items, local.data.transform: {data: '{{item}}', expression: data * 2}}}";
    assert_eq!(run_flow(flow, json!({"items": []})).ok().json(), json!([]));
    run_flow(flow, json!({"items": "a"})).exits(1).says("`for_each` needs a list, not text");
    let project = pack(&[("main", flow)]);
    let with_items = |count: u32| {
        project.write("in.json", json!({"items": Value::from_iter(0..count)}).to_string()).greentic(&[
            "run",
            ".",
            "--input-file",
            "in.json",
        ])
    };
    assert_eq!(with_items(2000).ok().json(), Value::from_iter((0..2000).map(|n| n * 2)));
    with_items(100_001).exits(1).says("the limit is 100000");
}

/// An API that refuses to book `bob`, and breaks on `eve`.
fn bookings() -> Api {
    Api::start(|request| match request.target.as_str() {
        "/bob" => reply(422, &[], "card declined"),
        "/eve" => reply(500, &[], "broken"),
        _ => json_reply(json!({})),
    })
}

const BOOK: &str = "http.request: {method: POST, url: '{{in.url}}/{{item}}'}";

fn report(api: &Api, flows: &[(&str, &str)], people: Value) -> crate::support::Run {
    run(&pack(flows), json!({"url": api.origin, "people": people}), &["--allow-net", &api.origin, "--json"])
}

#[test]
fn a_report_shows_the_items_that_were_passed_over() {
    let (api, flow) =
        (bookings(), format!("nodes: {{book: {{for_each: {{items: in.people, on_error: continue}}, {BOOK}}}}}"));
    let clean = report(&api, &[("main", &flow)], json!(["ann", "cy"])).ok().never_shows("failed").json();
    assert_eq!(clean["status"], "Success");
    let partial = report(&api, &[("main", &flow)], json!(["ann", "bob", "cy"])).ok();
    let partial = partial.says("1 item of the node `book` failed, such as item 1: ").json();
    assert_eq!(partial["status"], "PartialFailure");
    assert!(partial["failures"]["book"]["message"].as_str().unwrap().ends_with("card declined"), "{partial:#}");
    let items = json!({"succeeded": [0, 2], "failed": [1], "wrote": [0, 2], "may_have_written": []});
    assert_eq!(partial["node_summaries"][0]["items"], items);
}

#[test]
fn a_failed_fan_out_says_which_items_wrote() {
    let flow = format!("nodes: {{book: {{for_each: {{items: in.people, concurrency: 1}}, {BOOK}}}}}");
    let failed = report(&bookings(), &[("main", &flow)], json!(["ann", "cy", "eve", "dee"])).exits(1);
    let items = json!({"succeeded": [0, 1], "failed": [2], "wrote": [0, 1], "may_have_written": [2]});
    assert_eq!(failed.says("(items 0, 1 wrote; item 2 may have written)").json()["node_summaries"][0]["items"], items);
}

#[test]
fn what_a_sub_flow_passed_over_is_in_the_report_even_after_a_wait() {
    let inner = format!(
        "nodes:
  book: {{for_each: {{items: in.people, on_error: continue}}, {BOOK}, routing: again}}
  again: {{http.request: {{url: '{{{{in.url}}}}/bob'}}, routing: [{{status: 422, to: pause}}]}}
  pause: {{session.wait: Go on?, routing: done}}
  done: {{flow.return: {{payload: done}}}}"
    );
    let (api, main) = (bookings(), "nodes: {all: {flow.call: {flow: inner, input: '{{in}}'}}}");
    let project = pack(&[("main", main), ("inner", &inner)]);
    let flags = ["--allow-net", &api.origin, "--json"];
    let waiting = run(&project, json!({"url": api.origin, "people": ["ann", "bob"]}), &flags).exits(3).json();
    let resume = [&flags[..], &["--resume", waiting["session_id"].as_str().unwrap()]].concat();
    let report = run(&project, json!({}), &resume).ok().json();
    assert_eq!(report["status"], "PartialFailure");
    let listed = report["node_summaries"][0]["inner_failures"].as_array().unwrap();
    let places: Vec<_> =
        listed.iter().map(|it| it["message"].as_str().unwrap().split(" http").next().unwrap()).collect();
    assert_eq!(places, ["node `book` of the flow `inner`: item 1: POST", "node `again` of the flow `inner`: GET"]);
}
