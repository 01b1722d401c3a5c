//! What we do for an API's sake: `limits.max_in_flight`, and the pause that a 429 asks for.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{describe, is_success, replies, send_each};
use crate::serve::client::{Served, text};
use crate::support::{Api, Project, guest, json_reply, reply};

#[test]
fn max_in_flight_caps_one_source_and_the_rest_of_its_calls_wait() {
    let (project, now, most) = (Project::new(), AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let highest = most.clone();
    let api = Api::start(move |_| {
        highest.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(100));
        now.fetch_sub(1, SeqCst);
        json_reply(json!({}))
    });
    project.write("b.yaml", "components: {api: {limits: {max_in_flight: 3}}}");
    let source = describe(&project, "api", &api.origin);
    let mut served = Served::stdio(&project, &[&source, "--allow-net", &api.origin, "--bindings", "b.yaml"]);
    send_each(&mut served, "api__read", 0..30);
    assert!(replies(&served, 30).values().all(is_success));
    assert_eq!(most.load(SeqCst), 3);
}

#[test]
fn limits_that_cannot_hold_are_refused() {
    let project = Project::new();
    let source = describe(&project, "api", "http://127.0.0.1:1");
    let load = |bindings| project.write("b.yaml", bindings).greentic(&["tools", &source, "--bindings", "b.yaml"]);
    load("limits: {max_in_flight: 0}").exits(2).says("a limit of 0");
    load("components: {api: {limits: {total_memory_mb: 64}}}").exits(2).says("b.yaml:1").says("top of the file");
    load("limits: {total_memory_mb: 64, max_in_flight: 1}").ok();
}

#[test]
fn after_a_429_the_same_credential_leaves_that_origin_alone_and_others_go_on() {
    let project = Project::new().env("ANN", "ann-0123456789").env("BOB", "bob-0123456789");
    let limited = Api::start(|request| match request.header("x-key") {
        Some("ann-0123456789") => reply(429, &[("retry-after", "3600")], "slow down"),
        _ => json_reply(json!({})),
    });
    let other = Api::replying(json!({}));
    let origins = json!([limited.origin, other.origin]);
    let secret = |variable| json!({"env": variable, "origins": origins, "in": "header:x-key"});
    let grant = json!({"network": {"allow": origins}, "secrets": {"ann": secret("ANN"), "bob": secret("BOB")}});
    project.write("b.yaml", json!({"components": {"lab": grant}}).to_string());
    let mut served = Served::stdio(&project, &[&guest("lab"), "--bindings", "b.yaml"]);
    let mut post = |api: &Api, key: &str| {
        let headers = json!({"x-key": format!("<{key}>")});
        served.call("lab__http", json!({"url": api.url("/"), "method": "POST", "secrets": [key], "headers": headers}))
    };
    assert!(text(&post(&limited, "ann")).contains("slow down"));
    let held_back = post(&limited, "ann");
    assert!(text(&held_back).contains("asked for a pause") && text(&held_back).contains("not sent"), "{held_back}");
    assert_eq!(held_back["result"]["_meta"]["greentic/may_have_written"], false);
    assert_eq!(limited.requests().len(), 1);
    assert!(is_success(&post(&limited, "bob")) && is_success(&post(&other, "ann")));
}

#[test]
fn a_short_pause_is_waited_for() {
    let (project, times) = (Project::new(), Arc::new(Mutex::new(Vec::new())));
    let arrivals = times.clone();
    let api = Api::start(move |_| {
        let mut arrivals = arrivals.lock().unwrap();
        arrivals.push(Instant::now());
        if arrivals.len() == 1 { reply(429, &[("retry-after", "2")], "") } else { json_reply(json!({})) }
    });
    project.write("b.yaml", "limits: {max_retries: 0}");
    let source = describe(&project, "api", &api.origin);
    let mut served = Served::stdio(&project, &[&source, "--allow-net", &api.origin, "--bindings", "b.yaml"]);
    assert!(!is_success(&served.call("api__read", json!({}))));
    assert!(is_success(&served.call("api__add", json!({}))));
    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= Duration::from_secs(2));
}
