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
fn begin(project: &Project, provider: &Api, flags: &[&str]) -> (Served, HashMap<String, String>) {
    let (auth_uri, token_uri) = (provider.url("/auth"), provider.url("/token"));
    let client = json!({"client_id": "app", "client_secret": KEY, "auth_uri": auth_uri, "token_uri": token_uri});
    project.write("client.json", json!({"installed": client}).to_string());
    let args = ["secret", "login", "google", "--client-file", "client.json", "--scope", "a", "--scope", "b"];
    let mut login = Served::of(project.command("greentic").args(args).args(flags));
    let query: HashMap<_, _> = Url::parse(&login.says(&auth_uri)).unwrap().query_pairs().into_owned().collect();
    login.address = Url::parse(&query["redirect_uri"]).unwrap().authority().to_owned();
    (login, query)
}

/// Signs in, and returns the command once it has stored the login.
fn sign_in(project: &Project, provider: &Api, flags: &[&str]) -> (Served, HashMap<String, String>) {
    let (login, query) = begin(project, provider, flags);
    login.get(&format!("/?code=c&state={}", query["state"]), &[]);
    login.says("Stored the login");
    (login, query)
}

#[test]
fn a_login_proves_its_challenge_and_then_gives_access_tokens() {
    let (project, provider, api) = (project(), provider(json!("the-refresh-token")), Api::replying(json!({})));
    let (mut login, query) = begin(&project, &provider, &[]);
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
fn a_refusal_stores_nothing() {
    let (project, provider) = (project(), provider(Value::Null));
    let (mut login, query) = begin(&project, &provider, &[]);
    login.get(&format!("/?error=access_denied&state={}", query["state"]), &[]);
    login.says("was refused: access_denied");
    assert_eq!(login.finish().0, Some(1));
    assert!(names(&project).is_empty());
}

#[test]
fn the_audience_and_resource_go_with_every_request_and_other_parameters_with_their_own() {
    let (project, provider, api) = (project(), provider(json!("the-refresh-token")), Api::replying(json!({})));
    let flags = "--audience api --resource https://api.test/ --param prompt=login --token-param tenant=a=1";
    let (_, query) = sign_in(&project, &provider, &flags.split(' ').collect::<Vec<_>>());
    send(&project, &api, &["--secret", "K=store:google"]).ok();
    let [exchange, refresh] = &provider.requests()[..] else { panic!("{:?}", provider.requests()) };
    let shown = |fields: &HashMap<String, String>| {
        ["audience", "resource", "prompt", "tenant"].map(|name| fields.get(name).map_or("-", String::as_str)).join(" ")
    };
    assert_eq!(shown(&query), "api https://api.test/ login -");
    assert_eq!([shown(&form(exchange)), shown(&form(refresh))], ["api https://api.test/ - a=1"; 2]);
    project.greentic(&["secret", "login", "x", "--param", "state=1"]).exits(2).says("`state` cannot be given");
}

#[test]
fn a_chosen_redirect_address_is_sent_as_it_was_typed() {
    let (project, provider) = (project(), provider(json!("the-refresh-token")));
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let typed = format!("http://localhost:{port}");
    let (_, query) = sign_in(&project, &provider, &["--redirect-uri", &typed]);
    assert_eq!([&query["redirect_uri"], &form(&provider.only_request())["redirect_uri"]], [&typed; 2]);
}

#[test]
fn a_redirect_to_another_machine_is_pasted_and_must_bring_the_state_back() {
    let (project, provider) = (project(), provider(json!("the-refresh-token")));
    for (is_ours, said) in [(false, "not the address at which this sign-in ended"), (true, "Stored the login")] {
        let (mut login, query) = begin(&project, &provider, &["--redirect-uri", "https://app.test/back"]);
        login.send(format!("https://app.test/back?code=c&state={}", if is_ours { &query["state"] } else { "other" }));
        login.says(said);
    }
    assert_eq!(form(&provider.only_request())["redirect_uri"], "https://app.test/back");
}

#[test]
fn without_a_refresh_token_the_access_token_serves_and_is_never_traded_for_the_clients_own() {
    let (project, provider) = (project(), provider(Value::Null));
    let api = Api::start(|request| json_reply(json!(request.header("authorization"))));
    sign_in(&project, &provider, &[]).0.says("lasts as long as its access token");
    send(&project, &api, &["--secret", "K=store:google"]).ok().never_shows("first-access");
    let oauth = json!({"token_url": provider.url("/token"), "client_id": "app", "refresh_token": {"store": "google"}});
    project.write("b.yaml", json!({"secrets": {"K": {"oauth": oauth}}}).to_string());
    send(&project, &api, &["--bindings", "b.yaml"]).exits(1).says("has no refresh token");
    assert_eq!((sent(&api), provider.requests().len()), (vec!["first-access".to_owned()], 1));
}

#[test]
fn an_access_token_that_cannot_be_renewed_is_not_sent_after_its_end() {
    let (project, api) = (project(), Api::replying(json!({})));
    let provider = Api::replying(json!({"access_token": "first-access", "expires_in": 0.001}));
    sign_in(&project, &provider, &[]).0.says("the login ends at");
    send(&project, &api, &["--secret", "K=store:google"]).exits(1).says("the login expired").says("secret login");
    assert_eq!((api.requests().len(), provider.requests().len()), (0, 1));
}
