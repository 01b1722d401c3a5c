//! The `aws:` source. `cargo xtask interop s3` has a real server check its signatures.

use serde_json::{Value, json};

use super::{plan, project, send, set};
use crate::support::{Api, KEY, Project, guest, json_reply};

const TOKEN: &str = "a-session-token-5d41402a";
const FLAGS: [&str; 2] = ["--secret", "K=aws:eu-west-1/s3"];

fn with_variables() -> Project {
    Project::new().env("AWS_ACCESS_KEY_ID", "AKID").env("AWS_SECRET_ACCESS_KEY", KEY)
}

#[test]
fn a_request_is_signed_and_neither_the_server_nor_the_component_gets_the_key() {
    let (project, api) = (with_variables().env("AWS_SESSION_TOKEN", TOKEN), Api::replying(json!([KEY, TOKEN])));
    let flags = [&FLAGS[..], &["--allow-net", &api.origin, "--allow-env", "AWS_SECRET_ACCESS_KEY"]].concat();
    let seen = project.call(&guest("lab"), "inspect", plan(&api), &flags).ok().json();
    let seen: String = seen["reversed"].as_str().unwrap().chars().rev().collect();
    assert!(seen.contains("[secret]") && !seen.contains(KEY) && !seen.contains(TOKEN), "{seen}");

    let request = api.only_request();
    let date = &request.header("x-amz-date").unwrap()[..8];
    let signed = "host;x-amz-content-sha256;x-amz-date;x-amz-security-token";
    let start = format!("AWS4-HMAC-SHA256 Credential=AKID/{date}/eu-west-1/s3/aws4_request, SignedHeaders={signed}, ");
    assert!(request.header("authorization").unwrap().starts_with(&start), "{request:?}");
    assert!(request.header("x-amz-security-token") == Some(TOKEN) && !format!("{request:?}").contains(KEY));
}

#[test]
fn as_a_fixed_header_it_signs_for_a_component_that_asks_for_no_secret() {
    let (project, api) =
        (project().env("ID", "AKID"), Api::start(|request| json_reply(json!(request.header("range")))));
    set(&project, "aws", KEY).ok();
    let aws = json!({"region": "us-east-1", "service": "execute-api", "access_key_id": "env:ID", "secret_access_key": "store:aws"});
    let grant = json!({"network": {"allow": [api.origin]}, "headers": {"Authorization": {"aws": aws}}});
    project.write("b.yaml", json!({"components": {"lab": grant}}).to_string());
    project.greentic(&["allow", &guest("lab"), "--yes", "--bindings", "b.yaml"]).ok();
    let plan = json!({"url": api.origin, "headers": {"range": "bytes=0-9"}});
    project.call(&guest("lab"), "http", plan, &[]).ok().prints("bytes=0-9");
    let request = api.only_request();
    assert!(request.header("authorization").unwrap().contains("/us-east-1/execute-api/"), "{request:?}");
}

#[test]
fn nothing_is_sent_without_the_whole_key_or_with_its_handle_elsewhere() {
    let api = Api::replying(json!({}));
    send(&Project::new().env("AWS_ACCESS_KEY_ID", "AKID"), &api, &FLAGS)
        .exits(1)
        .says("AWS_SECRET_ACCESS_KEY is not set");
    let project = with_variables();
    send(&project, &api, &["--secret", "K=aws:s3"]).exits(2).says("write aws:REGION/SERVICE");
    let in_body = json!({"url": api.origin, "method": "POST", "secrets": ["K"], "body": "<K>"});
    let flags = [&FLAGS[..], &["--allow-net", &api.origin]].concat();
    project.call(&guest("lab"), "http", in_body, &flags).exits(1).says("its place is header:authorization");
    let bind = |secret: Value| {
        project.write("b.yaml", json!({"secrets": {"K": secret}}).to_string());
        send(&project, &api, &["--bindings", "b.yaml"]).exits(2).never_shows(KEY)
    };
    bind(json!({"aws": {"region": "r", "service": "s3"}, "reveal": true})).says("cannot be revealed");
    bind(json!({"aws": {"region": "r", "service": "s3", "access_key_id": "env:ID"}})).says("needs both");
    bind(json!({"aws": {"region": "r", "service": "s3", "secret_access_key": KEY}})).says("never its value");
    assert!(api.requests().is_empty());
}
