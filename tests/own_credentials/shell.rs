//! The operator's commands, and the places where a caller's own secret has no meaning.

use serde_json::json;

use super::{NAME, OPERATORS_KEY, SITE, Team, key_of};
use crate::support::Tracker;

#[test]
fn the_operator_sets_lists_and_removes_callers_credentials_and_never_sees_one() {
    let team = Team::new(json!({}));
    ["ann", "trigger:nightly"].into_iter().for_each(|caller| team.give_key(caller));
    team.secret(&["set", "wiki/{caller}", "--caller", "ann"], "another-key").ok();
    team.secret(&["list"], "").ok().says("The store is empty");
    team.secret(&["list", "--callers"], "").ok().prints("trigger:nightly  api/{caller}").never_shows(&key_of("ann"));
    team.secret(&["list", "--caller", "ann"], "").ok().prints("wiki/{caller}").never_shows("trigger");

    team.secret(&["set", NAME], "key").says("say whose with --caller");
    team.secret(&["set", "api/ann", "--caller", "ann"], "key").says("has `{caller}` once");
    team.secret(&["set", NAME, "--caller", "ann"], "\n").says("empty");
    team.secret(&["remove", NAME, "--caller", "bob"], "").says("`bob` has no `api/{caller}`");
    team.secret(&["remove", NAME, "--caller", "trigger:nightly"], "").ok();
    team.secret(&["remove", "--all", "--caller", "ann"], "").ok().says("wiki/{caller}");
    assert_eq!(team.secret(&["list", "--callers", "--json"], "").json(), json!({"credentials": []}));
}

#[test]
fn the_shell_is_the_caller_local_and_needs_a_key_of_its_own_too() {
    let team = Team::new(json!({}));
    team.secret(&["set", "api/local"], OPERATORS_KEY).ok();
    let flags = ["--allow-net", &team.api.origin, "--secret", "token=store:api/{caller}"];
    let list_issues = || team.project.call("api.json", "list_issues", json!({"repo": "web"}), &flags);
    list_issues().says("greentic secret set 'api/{caller}' --caller 'local'");
    team.give_key("local");
    list_issues().ok().prints("[secret]");
    assert_eq!(team.keys_sent(), [key_of("local")]);
}

#[test]
fn what_all_callers_share_cannot_have_a_secret_that_is_each_callers_own() {
    let own = json!({"store": NAME});
    for (bindings, why) in [
        (
            json!({"mcp": {"servers": [{"name": "git", "command": "git", "secrets": {"KEY": own}}]}}),
            "share the process of `git`",
        ),
        (json!({"network": {"proxy": "http://127.0.0.1:1", "proxy_auth": own}}), "all callers share the proxy"),
        (json!({"callers": [{"id": "ann", "token": own}]}), "a secret that the operator holds"),
        (json!({"secrets": {"token": {"store": "api/{user}"}}}), "has `{caller}` once"),
        (json!({"secrets": {"token": {"store": "api", "sign_in": true}}}), "is for a secret that each caller adds"),
        (json!({"secrets": {"token": {"store": NAME, "sign_in": {"auth_url": "https://id.test"}}}}), "together"),
        (json!({"secrets": {"token": {"store": NAME, "sign_in": true}}}), "names no provider"),
    ] {
        let run =
            Team::new(bindings).project.greentic(&["serve", "api.json", "--bindings", "bindings.yaml", "--http", "0"]);
        assert_ne!(run.says(why).code, 0);
    }
}

#[test]
fn a_server_with_no_key_to_encrypt_them_does_not_start() {
    let flags = ["serve", "api.json", "--secret", "token=store:api/{caller}", "--token", "env:KEY", "--http", "0"];
    Tracker::new("").project.greentic(&flags).says("is stored encrypted").says("GREENTIC_STORE_KEY_FILE");
}

#[test]
fn a_server_that_cannot_know_its_address_says_that_its_links_will_not_work() {
    let team = Team::new(json!({}));
    // The missing certificate ends the command before it listens.
    let flags = [
        "serve",
        "api.json",
        "--bindings",
        "bindings.yaml",
        "--http",
        "0.0.0.0:0",
        "--tls-cert",
        "no.pem",
        "--tls-key",
        "no.pem",
    ];
    team.project.greentic(&flags).says("will name localhost");
    team.project.greentic(&[&flags[..], &["--public-url", SITE]].concat()).says("no.pem").never_shows("localhost");
}

#[test]
fn a_registered_server_keeps_its_sign_in() {
    let sign_in = json!({"client_id": "us", "client_secret": {"env": "X"}, "scopes": ["a"], "auth_params": {"prompt": "consent"}, "resource": ["r"]});
    for sign_in in [json!(true), sign_in] {
        let bearer = json!({"store": NAME, "help": "Ask", "sign_in": sign_in});
        let read = |server| {
            let document = greentic_document::Document::from_value("servers", json!([server]));
            greentic_policy::ServerBinding::list(&document, "", ".".as_ref()).unwrap().remove(0)
        };
        let server = read(json!({"name": "far", "endpoint": "https://far.test", "auth": {"bearer": bearer}}));
        assert!(server.own_secrets()[0].sign_in.is_some());
        assert_eq!(read(server.to_json()), server);
    }
}
