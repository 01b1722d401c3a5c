//! The budget that all calls share.

use std::time::Duration;

use bytes::Bytes;
use serde_json::json;

use super::{describe, is_success, replies};
use crate::serve::client::{Response, Served, call, eventually, text};
use crate::support::{Api, Project, guest, reply};

const REPLY_BYTES: usize = 8_000_000;

/// Answers `n=0` with little, and any other request with 8 MB.
fn large_api() -> Api {
    let large = Bytes::from("x".repeat(REPLY_BYTES));
    Api::start(move |request| {
        let is_small = request.query("n").is_some_and(|n| n == "0");
        reply(200, &[("content-type", "text/plain")], if is_small { "small".into() } else { large.clone() })
    })
}

#[test]
fn a_message_of_too_many_values_is_refused_before_it_is_parsed() {
    let (project, api) = (Project::new(), Api::replying(json!({})));
    let mut served = Served::stdio(&project, &[&describe(&project, "api", &api.origin), "--allow-net", &api.origin]);
    let mut upload = |items: &str| {
        served.send(call(7, "api__upload", json!({"body": "ITEMS"})).to_string().replace("\"ITEMS\"", items));
        (served.receive(), served.peak_mebibytes())
    };
    let (_, before) = upload("[1]");
    let (refused, peak) = upload(&format!("[{}1]", "1,".repeat(10_000_000)));
    assert_eq!(refused["id"], 7);
    assert!(
        refused["error"]["message"].as_str().unwrap().contains("nothing was sent: the message holds too many values")
    );
    assert!(peak - before < 100, "{before} MiB, then {peak}");
    assert_eq!(api.requests().len(), 1);
    assert!(is_success(&upload(&format!("[\"{}\"]", "1,".repeat(5_000_000))).0));
}

#[test]
fn clients_that_never_read_take_bounded_memory_and_hold_up_no_small_call() {
    let (project, api) = (Project::new(), large_api());
    project.write("b.yaml", "limits: {total_memory_mb: 128, timeout_ms: 100000}");
    let source = describe(&project, "api", &api.origin);
    let served =
        Served::http(&project, &[&source, "--allow-net", &api.origin, "--bindings", "b.yaml", "--max-result=off"]);
    let read = |n: u64| served.begin_post(&call(1, "api__read", json!({"n": n})), &[]);
    assert!(is_success(&Response::from(read(1)).message()));
    let before = served.peak_mebibytes();

    let idle: Vec<_> = (0..60).map(|_| read(1)).collect();
    idle.iter().for_each(|client| client.set_nonblocking(true).unwrap());
    let answered = || idle.iter().filter(|client| client.peek(&mut [0]).is_ok()).count();
    eventually("unread results filled their part of the budget", || answered() >= 5 && api.requests().len() == 61);
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(text(&Response::from(read(0)).message()), "small");
    assert!(served.peak_mebibytes() - before < 200, "{before} MiB, then {}", served.peak_mebibytes());
    drop(idle);
    assert_eq!(text(&Response::from(read(1)).message()).len(), REPLY_BYTES);
}

#[test]
fn compressed_replies_are_counted_as_they_expand() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut packed, &vec![b'x'; REPLY_BYTES]).unwrap();
    let packed = Bytes::from(packed.finish().unwrap());
    let api = Api::start(move |_| reply(200, &[("content-encoding", "gzip")], packed.clone()));
    let project = Project::new();
    project.write("b.yaml", "limits: {total_memory_mb: 64, timeout_ms: 100000}");
    let source = describe(&project, "api", &api.origin);
    let served =
        Served::http(&project, &[&source, "--allow-net", &api.origin, "--bindings", "b.yaml", "--max-result=off"]);
    let read = || served.begin_post(&call(1, "api__read", json!({})), &[]);
    assert_eq!(text(&Response::from(read()).message()).len(), REPLY_BYTES);
    let before = served.peak_mebibytes();
    let _idle: Vec<_> = (0..60).map(|_| read()).collect();
    eventually("every reply was sent", || api.requests().len() == 61);
    std::thread::sleep(Duration::from_secs(3));
    assert!(served.peak_mebibytes() - before < 200, "{before} MiB, then {}", served.peak_mebibytes());
}

#[test]
fn calls_that_together_need_more_than_the_budget_take_turns() {
    let project = Project::new();
    project.write("b.yaml", "limits: {total_memory_mb: 64, timeout_ms: 100000}");
    let mut served = Served::stdio(&project, &[&guest("lab"), "--bindings", "b.yaml"]);
    assert!(is_success(&served.call("lab__hog", json!({"n": 100}))));
    let one = served.peak_mebibytes();
    (0..12).for_each(|id| served.send(call(id, "lab__hog", json!({"n": 100}))));
    assert!(replies(&served, 12).values().all(is_success));
    assert!(served.peak_mebibytes() - one < 64, "{one} MiB, then {}", served.peak_mebibytes());
}

#[test]
fn a_call_that_gets_no_memory_in_time_says_so() {
    let project = Project::new();
    project.write("b.yaml", "{limits: {total_memory_mb: 1}, components: {late: {limits: {timeout_ms: 300}}}}");
    project.copy(guest("lab"), "late.wasm");
    let mut served = Served::stdio(&project, &[&guest("lab"), "late.wasm", "--bindings", "b.yaml"]);
    assert!(is_success(&served.call("lab__count", json!({}))) && is_success(&served.call("late__count", json!({}))));
    (0..20).for_each(|id| served.send(call(id, "lab__sleep", json!({"n": 20_000}))));
    let said = text(&served.ask(call(20, "late__count", json!({}))));
    assert!(
        said.contains("the 1 MiB that calls may hold, so nothing was sent") && said.contains("total_memory_mb"),
        "{said}"
    );
}

#[test]
fn kept_results_take_an_eighth_of_the_budget() {
    let (project, api) = (Project::new(), large_api());
    project.write("b.yaml", "limits: {total_memory_mb: 128}");
    let source = describe(&project, "api", &api.origin);
    let mut served = Served::stdio(&project, &[&source, "--allow-net", &api.origin, "--bindings", "b.yaml"]);
    let outlines = [(); 3].map(|()| text(&served.call("api__read", json!({"n": 1}))));
    let is_kept = outlines.map(|outline| {
        let id = serde_json::from_str::<serde_json::Value>(&outline).unwrap()["id"].take();
        is_success(&served.call("read_result", json!({"id": id})))
    });
    assert_eq!(is_kept, [false, true, true]);
}
