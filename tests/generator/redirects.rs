use serde_json::json;

use super::{Fixture, openapi};
use crate::support::{Api, KEY, json_reply, reply};

const SECRETS: [&str; 4] = ["--secret", "header=env:KEY", "--secret", "query=env:KEY"];

/// `/old` answers with `status`, and any other path succeeds. `QUERY` in `location` stands for the request's query.
fn redirecting(status: u16, location: &str) -> Fixture {
    let paths = "components: {securitySchemes: {
    header: {type: apiKey, in: header, name: X-Key}, query: {type: apiKey, in: query, name: key}}}
security: [{header: [], query: []}, {}]
paths: {/old: {
    get: {operationId: get, parameters: [{name: X-Team, in: header}]},
    post: {operationId: post, requestBody: {content: {application/json: {schema: {properties: {a: {}}}}}}}}}";
    let location = location.to_owned();
    Fixture::answering(&openapi(paths), move |request| match request.target.strip_prefix("/old") {
        Some(query) => reply(status, &[("location", &location.replace("QUERY", query))], ""),
        None => json_reply(json!("arrived")),
    })
}

#[test]
fn a_read_is_followed_within_the_origin_with_its_keys() {
    for (status, location) in
        [(301, "/new"), (302, "newQUERY"), (303, "/new#part"), (307, "/new?key=old"), (308, "/new")]
    {
        let fixture = redirecting(status, location);
        fixture.call("get", json!({}), &SECRETS).ok().prints("arrived");
        let second = fixture.api.requests().remove(1);
        assert!(second.target.starts_with("/new?key=") && !second.target.contains('&'), "{second:?}");
        assert_eq!([second.header("x-key"), second.query("key").as_deref()], [Some(KEY); 2]);
    }
}

#[test]
fn a_write_is_repeated_only_where_the_server_says_that_it_was_not_made() {
    for (status, method, body) in [(307, "POST", r#"{"a":1}"#), (308, "POST", r#"{"a":1}"#), (303, "GET", "")] {
        let fixture = redirecting(status, "/new");
        fixture.call("post", json!({"a": 1}), &[]).ok();
        let second = fixture.api.requests().remove(1);
        assert_eq!((&*second.method, &second.body[..]), (method, body.as_bytes()));
        assert_eq!(second.header("content-type").is_some(), method == "POST");
    }
    let fixture = redirecting(302, "/new");
    fixture.call("post", json!({"a": 1}), &[]).exits(1).says("POST /old answered HTTP 302, redirecting to /new");
    assert_eq!(fixture.api.only_request().target, "/old");
}

#[test]
fn another_origin_needs_a_grant_and_gets_no_key_or_header() {
    let files = Api::replying(json!("the file"));
    let fixture = redirecting(302, &files.url("/fileQUERY&signature=a%2Fb"));
    let arguments = json!({"X-Team": "ours"});
    let grant = format!("--allow-net {}", files.origin);
    fixture.call("get", arguments.clone(), &SECRETS).exits(1).says("GET /old was redirected").says(&grant);
    assert!(files.requests().is_empty());

    let [header, query] = ["header", "query"].map(|name| format!("{name}=env:KEY@{}", fixture.api.origin));
    let flags = ["--secret", &header, "--secret", &query, "--allow-net", &files.origin];
    fixture.call("get", arguments, &flags).ok().prints("the file");
    let got = files.only_request();
    assert_eq!((&*got.target, got.header("x-key"), got.header("x-team")), ("/file?signature=a%2Fb", None, None));
}

#[test]
fn a_loop_ends_and_a_redirect_is_recorded_hop_by_hop() {
    redirecting(302, "/old").call("get", json!({}), &[]).exits(1).says("redirected more than 5 times");
    let fixture = redirecting(302, "/newQUERY");
    fixture.call("get", json!({}), &[&SECRETS[..], &["--record", "r.yaml"]].concat()).ok();
    fixture.call("get", json!({}), &["--replay", "r.yaml"]).ok().prints("arrived");
    assert_eq!(fixture.api.requests().len(), 2);
}
