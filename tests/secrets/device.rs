//! `greentic secret login --device-url`, against a provider on loopback.

use std::sync::Mutex;

use bytes::Bytes;
use http::Response;
use serde_json::json;

use super::oauth::{form, refusal};
use super::{names, project, send, sent};
use crate::support::{Api, KEY, Project, Run, json_reply, reply};

/// It takes a client's secret only in the form, and answers each poll with the next of `polls`.
fn provider(expires_in: u32, polls: Vec<Response<Bytes>>) -> Api {
    let polls = Mutex::new(polls.into_iter());
    Api::start(move |request| match (request.target.as_str(), form(request)) {
        (_, form) if form.get("client_secret").is_none_or(|secret| secret != KEY) => refusal("invalid_client", ""),
        ("/device", _) => json_reply(json!({
            "device_code": "the-device-code", "user_code": "WDJB-MJHT\u{1b}[2J", "verification_url": "https://id.test/go",
            "interval": 1, "expires_in": expires_in,
        })),
        (_, form) if form["grant_type"] == "refresh_token" => json_reply(json!({"access_token": "a-later-token"})),
        _ => polls.lock().unwrap().next().unwrap_or_else(|| refusal("authorization_pending", "")),
    })
}

fn log_in(project: &Project, provider: &Api) -> Run {
    let (device, token) = (provider.url("/device"), provider.url("/token"));
    let args = format!(
        "secret login tv --device-url {device} --token-url {token} --client-id app --client-secret env:CLIENT --scope a --audience api"
    );
    project.greentic(&Vec::from_iter(args.split(' '))).never_shows("the-device-code").never_shows("\u{1b}")
}

#[test]
fn the_code_is_shown_and_the_provider_is_polled_through_a_fault_until_it_gives_tokens() {
    let granted = json_reply(json!({"access_token": "first-access", "refresh_token": "the-refresh-token"}));
    let provider = provider(600, vec![refusal("authorization_pending", ""), reply(503, &[], ""), granted]);
    let (project, api) = (project().env("CLIENT", KEY), Api::replying(json!({})));
    log_in(&project, &provider).ok().says("enter the code WDJB-MJHT").says("https://id.test/go");
    let forms: Vec<_> = provider.requests().iter().map(form).collect();
    assert_eq!(["client_id", "scope", "audience"].map(|name| &forms[1][name]), ["app", "a", "api"]);
    // Only the first request to each endpoint tries the secret in the header.
    assert_eq!(forms[2..].iter().map(|form| &form["device_code"]).collect::<Vec<_>>(), ["the-device-code"; 4]);
    send(&project, &api, &["--secret", "K=store:tv"]).ok();
    assert_eq!(sent(&api), ["a-later-token"]);
}

#[test]
fn slow_down_adds_five_seconds_to_the_wait() {
    let provider = provider(600, vec![refusal("slow_down", ""), json_reply(json!({"access_token": "first-access"}))]);
    let started = std::time::Instant::now();
    log_in(&project().env("CLIENT", KEY), &provider).ok();
    assert!(started.elapsed().as_secs() >= 7, "{:?}", started.elapsed());
}

#[test]
fn a_refusal_an_expired_code_or_a_wrong_client_stores_nothing() {
    let project = project().env("CLIENT", KEY);
    let denied = provider(600, vec![refusal("access_denied", "no to the-device-code")]);
    log_in(&project, &denied).exits(1).says("was refused").says("access_denied");
    log_in(&project, &provider(1, Vec::new())).exits(1).says("the code expired");
    let project = project.env("CLIENT", "another-secret");
    log_in(&project, &denied).exits(2).says("gave no device code").says("invalid_client");
    assert!(names(&project).is_empty());
}
