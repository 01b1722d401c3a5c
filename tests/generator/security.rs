use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{Fixture, keys, openapi};
use crate::support::{KEY, json_reply, reply};

const SCHEMES: &str = "
security: [{InHeader: []}]
components:
  securitySchemes:
    InHeader: {type: apiKey, in: header, name: X-Key}
    InQuery: {type: apiKey, in: query, name: key}
    InCookie: {type: apiKey, in: cookie, name: sid}
    Bearer: {type: http, scheme: bearer}
    Basic: {type: http, scheme: basic}
    OAuth: {type: oauth2, flows: {}}
paths:
  /a:
    get: {operationId: inherited, parameters: [{name: x-key, in: header, required: true}]}
    put: {operationId: public, security: []}
    post: {operationId: both, security: [{InQuery: [], InCookie: []}]}
    delete: {operationId: either, security: [{Bearer: []}, {Basic: []}, {OAuth: [write]}]}
";

#[test]
fn keys_go_where_their_schemes_say_and_only_to_the_operations_that_ask() {
    let fixture = Fixture::openapi(SCHEMES);
    let all = ["--secret", "InHeader=env:KEY", "--secret", "InQuery=env:KEY", "--secret", "InCookie=env:KEY"];
    let seen = |tool| {
        let sent = fixture.sent_with(tool, json!({}), &all);
        [sent.header("x-key").map(str::to_owned), sent.query("key"), sent.header("cookie").map(str::to_owned)]
    };
    assert_eq!(seen("inherited"), [Some(KEY.to_owned()), None, None]);
    assert_eq!(seen("public"), [None, None, None]);
    assert_eq!(seen("both"), [None, Some(KEY.to_owned()), Some(format!("sid={KEY}"))]);
    assert_eq!(fixture.schema("inherited")["properties"], json!({}));
}

#[test]
fn schemes_that_nothing_applies_are_all_sent_except_where_an_operation_is_public() {
    let fixture = Fixture::openapi(
        "
security: []
components: {securitySchemes: {Id: {type: apiKey, in: header, name: X-Id}, Key: {type: apiKey, in: header, name: X-Key}}}
paths: {/a: {get: {operationId: read}, post: {operationId: login, security: []}}}",
    );
    let seen = |tool, flags: &[&str]| {
        let sent = fixture.sent_with(tool, json!({}), flags);
        ["x-id", "x-key"].map(|name| sent.header(name) == Some(KEY))
    };
    let both = ["--secret", "Id=env:KEY", "--secret", "Key=env:KEY"];
    assert_eq!(
        [seen("read", &both), seen("read", &both[2..]), seen("login", &both)],
        [[true; 2], [false, true], [false; 2]]
    );
}

#[test]
fn the_first_alternative_that_is_bound_is_used() {
    let fixture = Fixture::openapi(SCHEMES);
    fixture.project.write("pair", "ada:correct horse");
    let authorization = |secrets: &[&str]| {
        let flags: Vec<_> = secrets.iter().flat_map(|secret| ["--secret", secret]).collect();
        fixture.sent_with("either", json!({}), &flags).header("authorization").unwrap().to_owned()
    };
    assert_eq!(authorization(&["Basic=file:pair", "Bearer=env:KEY"]), format!("Bearer {KEY}"));
    assert_eq!(authorization(&["Basic=file:pair"]), format!("Basic {}", STANDARD.encode("ada:correct horse")));
    assert_eq!(authorization(&["Basic=env:KEY"]), format!("Basic {}", STANDARD.encode(format!("{KEY}:"))));
    assert_eq!(authorization(&["auth.oauth2.OAuth.access_token=env:KEY"]), format!("Bearer {KEY}"));
}

#[test]
fn the_host_gets_an_oauth_token_for_a_generated_tool() {
    let fixture = Fixture::answering(&openapi(SCHEMES), |request| match request.target.as_str() {
        "/token" => json_reply(json!({"access_token": "fresh-token-1", "token_type": "Bearer", "expires_in": 3600})),
        _ => json_reply(json!({})),
    });
    let oauth = json!({"token_url": fixture.api.url("/token"), "client_id": "app", "client_secret": {"env": "KEY"}});
    fixture
        .project
        .write("b.json", json!({"secrets": {"auth.oauth2.OAuth.access_token": {"oauth": oauth}}}).to_string());
    fixture.call("either", json!({}), &["--bindings", "b.json"]).ok();
    assert_eq!(fixture.api.requests().pop().unwrap().header("authorization"), Some("Bearer fresh-token-1"));
}

#[test]
fn a_caller_cannot_supply_a_credential_or_get_a_header_passed_on() {
    let fixture = Fixture::openapi(
        "paths: {/a: {get: {operationId: a, parameters: [
            {name: Authorization, in: header, required: true}, {name: Host, in: header}, {name: q, in: query}]}}}",
    );
    assert_eq!(keys(&fixture.schema("a")["properties"]), ["q"]);
    fixture.refuses("a", json!({"Authorization": "Bearer mine"}), "unknown argument `Authorization`");
    let sent = fixture.sent_with("a", json!({}), &["--secret", "Authorization=env:KEY"]);
    assert_eq!(sent.header("authorization"), Some(KEY));
}

#[test]
fn a_refusal_for_want_of_a_secret_names_the_flag() {
    let fixture = Fixture::answering(&openapi(SCHEMES), |_| reply(401, &[], "who?"));
    fixture.call("inherited", json!({}), &[]).exits(1).says("HTTP 401: who?").says("--secret InHeader=env:");
}

#[test]
fn a_description_that_names_no_scheme_can_still_be_given_a_token() {
    let fixture = Fixture::openapi("paths: {/a: {get: {operationId: a, responses: {401: {}}}}}");
    assert_eq!(fixture.call("a", json!({}), &[]).ok().stderr, "");
    let secret = ["--secret", "token=env:KEY"];
    assert_eq!(fixture.sent_with("a", json!({}), &secret).header("authorization").unwrap(), format!("Bearer {KEY}"));

    fixture.generate(&["--auth", "query:t"]).ok();
    let flags = [&secret[..], &["--allow-net", &fixture.api.origin]].concat();
    fixture.project.call("output/api.component.wasm", "a", json!({}), &flags).ok();
    assert_eq!(fixture.api.requests().pop().unwrap().query("t").as_deref(), Some(KEY));
}

#[test]
fn a_component_asks_for_just_the_origins_and_secrets_that_its_tools_use() {
    let fixture = Fixture::new(&format!("openapi: 3.0.3\nservers: [{{url: 'https://api.example.com/v1'}}]{SCHEMES}"));
    fixture.generate(&["--read-only"]).ok();
    let metadata: Value = serde_json::from_str(&fixture.project.read("output/api.component-meta.json")).unwrap();
    assert_eq!(metadata["servers"], json!(["https://api.example.com/v1"]));
    let secrets = metadata["secret_requirements"].as_array().unwrap();
    let summary: Vec<_> =
        secrets.iter().map(|secret| json!([secret["key"], secret["required"], secret["in"]])).collect();
    assert_eq!(summary, [json!(["InHeader", true, ["header:X-Key"]])]);

    let run = fixture
        .project
        .greentic(&["allow", "output/api.component.wasm", "--secret", "InHeader=env:KEY"])
        .never_shows("InQuery");
    let shown = (run.stdout + &run.stderr).to_lowercase();
    assert!(["https://api.example.com", "inheader", "x-key"].iter().all(|part| shown.contains(part)), "{shown}");
}
