//! `greentic secret login`, with the test as the browser.

use std::collections::HashMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::oauth::form;
use super::{names, project, send, sent};
use crate::serve::client::Served;
use crate::support::{Api, KEY, Project, json_reply};

fn provider(refresh_token: Value) -> Api {
    Api::start(move |request| match form(request)["grant_type"].as_str() {
        "authorization_code" => json_reply(json!({"access_token": "first-access", "refresh_token": refresh_token})),
        _ => json_reply(json!({"access_token": format!("for-{}", form(request)["refresh_token"])})),
    })
}

/// The waiting command, and the query of the address that it printed.
fn begin(project: &Project, provider: &Api) -> (Served, HashMap<String, String>) {
    let (auth_uri, token_uri) = (provider.url("/auth"), provider.url("/token"));
    let client = json!({"client_id": "app", "client_secret": KEY, "auth_uri": auth_uri, "token_uri": token_uri});
    project.write("client.json", json!({"installed": client}).to_string());
    let args = ["secret", "login", "google", "--client-file", "client.json", "--scope", "a", "--scope", "b"];
    let mut login = Served::of(project.command("greentic").args(args));
    let query: HashMap<_, _> = Url::parse(&login.says(&auth_uri)).unwrap().query_pairs().into_owned().collect();
    login.address = Url::parse(&query["redirect_uri"]).unwrap().authority().to_owned();
    (login, query)
}

#[test]
fn a_login_proves_its_challenge_and_then_gives_access_tokens() {
    let (project, provider, api) = (project(), provider(json!("the-refresh-token")), Api::replying(json!({})));
    let (mut login, query) = begin(&project, &provider);
    let asked = ["response_type", "code_challenge_method", "scope", "access_type"].map(|key| query[key].as_str());
    assert_eq!(asked, ["code", "S256", "a b", "offline"]);
    assert_eq!(login.get("/?code=forged&state=other", &[]).status, 400);
    assert_eq!(login.get(&format!("/?code=the%2Fcode&state={}", query["state"]), &[]).status, 200);
    assert_eq!(login.finish().0, Some(0));
    let exchange = form(&provider.only_request());
    assert_eq!((exchange["code"].as_str(), &exchange["redirect_uri"]), ("the/code", &query["redirect_uri"]));
    assert_eq!(BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&exchange["code_verifier"])), query["code_challenge"]);

    project.greentic(&["secret", "list"]).ok().prints("google  login");
    send(&project, &api, &["--secret", "K=store:google"]).ok();
    let oauth = json!({"token_url": provider.url("/token"), "client_id": "app", "refresh_token": {"store": "google"}});
    project.write("b.yaml", json!({"secrets": {"K": {"oauth": oauth}}}).to_string());
    send(&project, &api, &["--bindings", "b.yaml"]).ok();
    assert_eq!(sent(&api), ["for-the-refresh-token"; 2]);
}

#[test]
fn a_refusal_or_a_missing_refresh_token_stores_nothing() {
    let (project, provider) = (project(), provider(Value::Null));
    for (answer, reason) in [("error=access_denied", "was refused: access_denied"), ("code=c", "no refresh token")] {
        let (mut login, query) = begin(&project, &provider);
        login.get(&format!("/?{answer}&state={}", query["state"]), &[]);
        login.says(reason);
        assert_eq!(login.finish().0, Some(1));
    }
    assert!(names(&project).is_empty());
}
