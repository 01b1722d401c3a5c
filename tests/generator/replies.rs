use serde_json::json;

use super::{Fixture, openapi};
use crate::support::reply;

/// One operation, `get`, which promises an object with a string in it.
fn replying(status: u16, media_type: &'static str, body: &[u8]) -> Fixture {
    let paths = "paths: {/a: {get: {operationId: get, responses: {200: {content: {application/json: {schema:
        {type: object, required: [name], properties: {name: {type: string}}}}}}}}}}";
    let body = body.to_vec();
    Fixture::answering(&openapi(paths), move |_| reply(status, &[("content-type", media_type)], body.clone()))
}

#[test]
fn json_is_the_payload_as_it_came_even_if_the_description_promised_otherwise() {
    for body in [r#"{"name": null, "id": 123456789012345678901234567890}"#, "[1.10, 2]"] {
        let fixture = replying(200, "application/json; charset=utf-8", body.as_bytes());
        assert_eq!(fixture.call("get", json!({}), &[]).ok().stdout.trim_end(), body);
        assert_eq!(fixture.api.only_request().header("accept"), Some("application/json"));
    }
}

#[test]
fn a_reply_far_larger_than_the_guests_first_memory_arrives_whole() {
    let body = json!(Vec::from_iter(0..500_000)).to_string();
    assert!(
        replying(200, "application/json", body.as_bytes()).call("get", json!({}), &[]).ok().stdout.trim_end() == body
    );
}

#[test]
fn bytes_become_the_block_that_matches_their_type() {
    let block = |media_type| {
        replying(200, media_type, b"\0\xff").call("get", json!({}), &["--json"]).ok().json()["content"].take()
    };
    assert_eq!(block("image/png"), json!([{"type": "image", "data": "AP8=", "mimeType": "image/png"}]));
    assert_eq!(block("audio/wav"), json!([{"type": "audio", "data": "AP8=", "mimeType": "audio/wav"}]));
    for (media_type, listed_as) in [("video/mp4", "video/mp4"), ("text/plain", "application/octet-stream")] {
        let resource = block(media_type)[0]["resource"].take();
        assert_eq!((&resource["blob"], &resource["mimeType"]), (&json!("AP8="), &json!(listed_as)));
    }
    assert_eq!(block("text/plain; charset=ISO-8859-1")[0]["text"], "\0ÿ");
}

#[test]
fn an_empty_reply_is_a_success() {
    let result = replying(204, "application/json", b"").call("get", json!({}), &["--json"]).ok().json();
    assert_eq!((&result["ok"], &result["payload"]), (&json!(true), &json!(null)));
}

#[test]
fn a_failing_status_is_an_error_with_its_body_and_only_a_transient_one_is_retried() {
    for (status, transient, requests) in [(404, false, 1), (500, false, 1), (503, true, 3)] {
        let fixture = replying(status, "application/json", br#"{"error":"no"}"#);
        let run =
            fixture.call("get", json!({}), &["--json"]).exits(1).says(&format!(r#"HTTP {status}: {{"error":"no"}}"#));
        let error = run.json()["error"].take();
        assert_eq!((&error["status"], &error["transient"]), (&json!(status), &json!(transient)));
        assert_eq!(fixture.api.requests().len(), requests);
    }
}

#[test]
fn a_redirect_is_reported_and_not_followed() {
    let paths = openapi("paths: {/a: {get: {operationId: get}}}");
    let fixture = Fixture::answering(&paths, |_| reply(302, &[("location", "/b")], ""));
    fixture.call("get", json!({}), &[]).exits(1).says("HTTP 302, redirecting to /b");
    assert_eq!(fixture.api.only_request().target, "/a");
}
