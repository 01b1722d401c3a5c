//! The sample pack from end to end: live against loopback, recorded, and replayed.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::{Api, KEY, Project, Run, guest, reply, repo};

fn forecast(project: &Project, place: &str, flags: &[&str]) -> Run {
    project.greentic(
        &[&["run", &repo("packs/weather"), "--input", &json!({"q_location": place}).to_string()], flags].concat(),
    )
}

fn weather_api() -> Api {
    Api::start(|request| {
        let day = json!({"date": "2030-01-14", "day": {"mintemp_c": 1, "maxtemp_c": 2.5, "condition": {"text": "Rain & <fog>"}}});
        let body = json!({"location": {"name": request.query("q")}, "forecast": {"forecastday": [day]}, "echo": request.target});
        reply(200, &[("content-type", "application/json"), ("set-cookie", "session=abc")], body.to_string())
    })
}

const EXPECTED: &str = "Forecast for Tromsø & co\n2030-01-14  1 to 2.5 °C  Rain & <fog>\n";

#[test]
fn the_flow_sends_the_right_request_with_the_real_key() {
    let api = weather_api();
    let project = Project::new().env("WEATHER_KEY", KEY).env("MCP_BASE_URL", api.url("/v1"));
    let grants = ["--allow-env", "MCP_BASE_URL", "--allow-net", &api.origin, "--secret", "ApiKeyAuth=env:WEATHER_KEY"];
    forecast(&project, "Oslo", &grants[..4]).says("--secret ApiKeyAuth=env:VAR");
    assert_eq!(api.only_request().query("key"), None);
    assert_eq!(forecast(&project, "Tromsø & co", &grants).ok().stdout, EXPECTED);
    let request = api.requests().pop().unwrap();
    assert!(request.method == "GET" && request.target.starts_with("/v1/forecast.json?"), "{request:?}");
    assert_eq!(["q", "days", "key"].map(|name| request.query(name).unwrap()), ["Tromsø & co", "3", KEY]);

    project
        .greentic(&[&["allow", &repo("packs/weather"), "--yes"], &grants[..]].concat())
        .ok()
        .never_shows("api.weatherapi.com");
    assert_eq!(forecast(&project, "Tromsø & co", &[]).ok().stdout, EXPECTED);
}

#[test]
fn the_samples_answer_with_no_grant_and_name_a_request_that_they_lack() {
    let (project, samples) = (Project::new(), repo("packs/weather/samples.yaml"));
    forecast(&project, "Oslo", &["--replay", &samples])
        .ok()
        .prints("Forecast for Oslo\n2030-01-14  -6.1 to -1.4 °C  Light snow\n");
    forecast(&project, "Lima", &["--replay", &samples])
        .exits(1)
        .says("samples.yaml has no reply for GET")
        .says("q=Lima");
}

#[test]
fn a_recording_holds_no_secret_or_cookie_and_replays_without_the_server() {
    let api = weather_api();
    let project = Project::new().env("KEY", KEY).env("MCP_BASE_URL", api.url("/v1"));
    let flags = [
        "--allow-env",
        "MCP_BASE_URL",
        "--record",
        "r.yaml",
        "--secret",
        "ApiKeyAuth=env:KEY",
        "--allow-net",
        &api.origin,
    ];
    forecast(&project, "Oslo", &flags[..6]).exits(1);
    assert!(!project.read("r.yaml").contains("Oslo"), "a denied request is not recorded");
    forecast(&project, "Tromsø & co", &flags).ok();
    let recording = project.read("r.yaml");
    assert!(
        recording.contains("key={{secret:ApiKeyAuth}}")
            && !recording.contains("s3cr3t")
            && !recording.contains("session"),
        "{recording}"
    );
    assert_eq!(
        forecast(&project, "Tromsø & co", &["--allow-env", "MCP_BASE_URL", "--replay", "r.yaml"]).ok().stdout,
        EXPECTED
    );
    assert_eq!(api.requests().len(), 1);
}

#[test]
fn replay_matches_the_sorted_query_and_the_body_and_keeps_the_order_of_repeats() {
    let (project, count) = (Project::new(), AtomicUsize::new(0));
    let api = Api::start(move |_| {
        if count.fetch_add(1, Ordering::SeqCst) == 0 {
            reply(429, &[], "later")
        } else {
            reply(200, &[], &b"\xff done"[..])
        }
    });
    let post = |query: &str, body, flags: &[&str]| {
        project.call(&guest("lab"), "http", json!({"url": api.url(query), "method": "POST", "body": body}), flags)
    };
    let live = post("/?a=1&b=2", r#"{"x":1,"y":2}"#, &["--allow-net", &api.origin, "--record", "r.yaml"]).ok().json();
    assert_eq!(post("/?b=2&a=1", r#"{"y": 2, "x": 1}"#, &["--replay", "r.yaml"]).ok().json()["body"], live["body"]);
    post("/?a=1&b=2", r#"{"x":9}"#, &["--replay", "r.yaml"]).exits(1).says("with this body");
    project.write("b.yaml", "limits: {max_retries: 0}");
    post("/?a=1&b=2", r#"{"x":1,"y":2}"#, &["--replay", "r.yaml", "--bindings", "b.yaml"]).exits(1).says("later");
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn recording_does_not_overwrite_another_kind_of_file() {
    let project = Project::new();
    project
        .write("notes.yaml", "mine: 1")
        .call(&guest("lab"), "echo", json!({}), &["--record", "notes.yaml"])
        .exits(2)
        .says("is not a recording");
    assert_eq!(project.read("notes.yaml"), "mine: 1");
}
