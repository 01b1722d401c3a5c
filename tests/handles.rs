//! Secrets stay in the host: who gets a handle, where it is redeemed, and what comes back.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Api, KEY, Project, Received, Run, guest, reply};

/// Sends everything back, as error pages and debugging endpoints do.
fn mirror() -> Api {
    Api::start(|request: &Received| {
        let said = format!(
            "{} {:?} {} {KEY} {}",
            request.target,
            request.headers,
            String::from_utf8_lossy(&request.body),
            KEY.replace('/', "\\/")
        );
        reply(200, &[("x-echo", KEY)], said)
    })
}

/// `options` are the secret's keys beside its source.
fn send(tool: &str, origins: &[&Api], options: &str, mut plan: Value) -> Run {
    let origins: Vec<_> = origins.iter().map(|api| api.origin.as_str()).collect();
    let project = Project::new().env("KEY", KEY).env("SHORT", "abc").env("LISTED", "yes").env("UNLISTED", "hidden");
    let source = if options.contains("env:") { "" } else { "env: KEY," };
    project.write(
        "b.yaml",
        format!(
            "network: {{allow: {origins:?}}}\nenv: {{passthrough: [LISTED]}}\nsecrets: {{K: {{{source} {options}}}}}"
        ),
    );
    plan["secrets"] = json!(["K"]);
    project.call(&guest("lab"), tool, plan, &["--bindings", "b.yaml"])
}

/// What the guest really saw, which the host had no chance to scrub.
fn seen(run: &Run) -> String {
    run.json()["reversed"].as_str().unwrap().chars().rev().collect()
}

#[test]
fn a_guest_that_prints_all_it_can_see_shows_no_key_and_no_unlisted_variable() {
    let api = mirror();
    let plan = json!({"url": api.url("/"), "headers": {"authorization": "Bearer <K>"}});
    let run = send("inspect", &[&api], "", plan).ok().never_shows("s3cr3t").never_shows("hidden").says("[lab] {");
    assert_eq!(api.only_request().header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert!(!seen(&run).contains("s3cr3t") && seen(&run).contains("Bearer [secret]"), "{}", seen(&run));
    let report = run.json();
    assert_eq!(
        (&report["secrets"], &report["env"], &report["args"]),
        (&json!({"K": "[secret]"}), &json!({"LISTED": "yes"}), &json!([]))
    );
}

#[test]
fn the_value_is_encoded_for_its_place_and_masked_in_that_form() {
    let api = mirror();
    let in_url = "s3cr3t%2Fk3y%2B0123456789%3D";
    let basic = |plain: String| BASE64_STANDARD.encode(plain);
    let cases = [
        ("in: 'query:key'", json!({"url": api.url("/?key=<K>")}), format!("/?key={in_url}")),
        ("in: path", json!({"url": api.url("/bot<K>/me")}), format!("/bot{in_url}/me")),
        ("in: 'cookie:id'", json!({"url": api.origin, "headers": {"cookie": "a=1; id=<K>"}}), format!("a=1; id={KEY}")),
        (
            "in: body",
            json!({"url": api.origin, "method": "POST", "body": "k=<K>", "headers": {"content-type": "application/x-www-form-urlencoded"}}),
            format!("k={in_url}"),
        ),
        ("", json!({"url": api.origin, "basic": "me:<K>"}), basic(format!("me:{KEY}"))),
        ("", json!({"url": api.origin, "basic": "<K>:"}), basic(format!("{KEY}:"))),
    ];
    for (options, plan, sent) in cases {
        let seen = seen(&send("inspect", &[&api], options, plan).ok());
        assert!(format!("{:?}", api.requests().last().unwrap()).contains(&sent), "{sent}");
        assert!(!seen.contains("s3cr3t") && !seen.contains(&sent[sent.len() - 16..]), "{seen}");
    }
}

#[test]
fn a_handle_in_another_place_fails_the_request() {
    let api = mirror();
    let cases = [
        (json!({"url": api.url("/?key=<K>&note=<K>")}), "in query:note: its place is query:key"),
        (json!({"url": api.url("/<K>")}), "in path"),
        (json!({"url": api.origin, "method": "POST", "body": "<K>"}), "in body"),
        (json!({"url": api.origin, "basic": "<K>:"}), "in header:authorization"),
        (json!({"url": api.url("/?<K>=1")}), "in a name"),
    ];
    for (plan, place) in cases {
        send("http", &[&api], "in: 'query:key'", plan)
            .exits(1)
            .says(&format!("`lab` may not put the secret `K` {place}"));
    }
    assert!(api.requests().is_empty());
}

#[test]
fn a_handle_works_only_at_the_secrets_own_origin() {
    let (own, other) = (mirror(), mirror());
    let to = |api: &Api| json!({"url": api.origin, "headers": {"authorization": "<K>"}});
    let chosen = format!("origins: ['{}']", own.origin);
    send("http", &[&own, &other], "", to(&own)).exits(1).says("none was chosen for that secret");
    send("http", &[&own, &other], &chosen, to(&other)).exits(1).says(&format!("that secret is for {}", own.origin));
    assert!(own.requests().is_empty() && other.requests().is_empty());
    send("http", &[&own, &other], &chosen, to(&own)).ok();
    assert_eq!(own.only_request().header("authorization"), Some(KEY));
}

#[test]
fn a_handle_from_an_earlier_call_is_only_text() {
    let api = mirror();
    let earlier: Value = serde_json::from_str(&seen(&send("inspect", &[&api], "", json!({})).ok())).unwrap();
    let handle = earlier["secrets"]["K"].as_str().unwrap();
    send("http", &[&api], "", json!({"url": api.origin, "headers": {"authorization": handle}})).ok();
    assert_eq!(api.only_request().header("authorization"), Some(handle));
}

#[test]
fn a_secret_goes_only_to_the_component_that_it_is_bound_to() {
    let (project, api) = (Project::new().env("KEY", KEY), mirror());
    project
        .copy(guest("lab"), "p/lab.wasm")
        .write("p/pack.yaml", "components: [{id: owner, wasm: lab.wasm}, {id: other, wasm: lab.wasm}]");
    project
        .copy(guest("lab"), "p/copy.wasm")
        .write("p/pack.yaml", project.read("p/pack.yaml").replacen("lab.wasm", "copy.wasm", 1));
    let plan = json!({"url": api.origin, "secrets": ["K"], "headers": {"authorization": "<K>"}});
    let call = |tool, secret| project.call("p", tool, plan.clone(), &["--allow-net", &api.origin, "--secret", secret]);
    call("other_http", "owner:K=env:KEY").exits(1).says("`other` asked for the secret `K`, which is not granted to it");
    call("http", "K=env:KEY").exits(1).says("say whose it is: --secret owner:K=env:KEY");
    assert!(api.requests().is_empty());
    call("http", "owner:K=env:KEY").ok();
    assert_eq!(api.only_request().header("authorization"), Some(KEY));
}

#[test]
fn ways_around_the_mask_are_closed() {
    let api = mirror();
    send("http", &[&api], "", json!({"url": api.origin, "method": "TRACE"})).exits(1).says("have its request echoed");
    let ranged = json!({"url": api.origin, "headers": {"authorization": "<K>", "range": "bytes=0-3"}});
    send("http", &[&api], "", ranged).exits(1).says("may not send Range with a secret");
    send("http", &[&api], "", json!({"url": api.origin, "headers": {"accept-encoding": "br", "range": "bytes=0-3"}}))
        .ok();
    assert_eq!(api.only_request().header("accept-encoding"), Some("identity"));

    let encoded = |encoding: &'static str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(encoder, "the key is {KEY}").unwrap();
        let body = encoder.finish().unwrap();
        let api = Api::start(move |_| reply(200, &[("content-encoding", encoding)], body.clone()));
        send("http", &[&api], "", json!({"url": api.origin}))
    };
    assert_eq!(encoded("gzip").ok().json()["body"], "the key is [secret]");
    encoded("compress").exits(1).says("the encoding `compress`, in which secrets cannot be masked");
}

#[test]
fn a_revealed_value_reaches_the_guest_and_not_its_output() {
    let run = send("inspect", &[], "reveal: true", json!({})).ok().never_shows("s3cr3t");
    assert!(seen(&run).contains(KEY));
}

#[test]
fn a_short_or_unset_value_is_an_error_that_names_the_fix() {
    let api = mirror();
    let plan = json!({"url": api.origin, "headers": {"authorization": "<K>"}});
    send("http", &[&api], "env: SHORT", plan.clone())
        .exits(1)
        .says("under 8 bytes cannot be masked")
        .says("mask: false");
    send("http", &[&api], "env: ABSENT", plan.clone()).exits(1).says("the variable ABSENT is not set");
    send("http", &[&api], "env: SHORT, mask: false", plan).ok();
    assert_eq!(api.only_request().header("authorization"), Some("abc"));
}

#[test]
fn a_key_file_may_have_a_bom_and_a_line_end() {
    let (project, api) = (Project::new(), mirror());
    project.write("my key.txt", format!("\u{feff}{KEY}\r\n"));
    let plan = json!({"url": api.origin, "secrets": ["api.key"], "headers": {"authorization": "<api.key>"}});
    project
        .call(&guest("lab"), "http", plan, &["--allow-net", &api.origin, "--secret", "API_KEY=file:my key.txt"])
        .ok();
    assert_eq!(api.only_request().header("authorization"), Some(KEY));
}

#[test]
fn a_value_given_by_mistake_is_not_repeated_and_a_secrets_variable_is_not_passed_through() {
    let project = Project::new().env("KEY", KEY);
    let inspect = |flags: &[&str]| project.call(&guest("lab"), "inspect", json!({}), flags).never_shows("s3cr3t");
    inspect(&["--secret", &format!("K={KEY}")]).exits(2).says("never its value");
    project.write("b.yaml", format!("secrets:\n  K: {KEY}"));
    inspect(&["--bindings", "b.yaml"]).exits(2).says("b.yaml:2").says("never its value");
    let run = inspect(&["--secret", "K=env:KEY", "--allow-env", "KEY"])
        .ok()
        .says("KEY holds a secret, so it is not passed through");
    assert_eq!(run.json()["env"], json!({}));
}
