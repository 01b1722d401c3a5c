//! Signing in at an API by OAuth, and renewing that login.

use serde_json::json;

use super::browser::Browser;
use super::provider::Provider;
use super::{NAME, PAGE, Team, link_in, list_issues, signed_in};
use crate::serve::client::{Served, eventually};
use crate::support::{Api, json_reply, reply};

fn team_at(provider: &Provider) -> Team {
    Team::new(json!({"secrets": {"token": {"store": NAME, "sign_in": provider.sign_in()}}}))
}

/// The provider's address.
fn begin(browser: &mut Browser<'_>) -> String {
    browser.open(PAGE);
    browser.submit("connect", &[]).redirect()
}

fn connect(provider: &Provider, replicas: &[&Served], caller: &str) {
    let mut browser = signed_in(replicas, caller);
    let back = provider.consent(&begin(&mut browser), caller);
    browser.open(&back).shows(200, "Added");
}

#[test]
fn each_caller_signs_in_at_the_api_through_any_replica_and_all_use_that_one_token() {
    let provider = Provider::start();
    let team = team_at(&provider);
    let (first, second) = (team.serve(&[]), team.serve(&[]));
    ["ann", "bob"].into_iter().for_each(|caller| connect(&provider, &[&first, &second], caller));
    for (served, caller) in [(&first, "ann"), (&second, "ann"), (&first, "bob")] {
        assert!(list_issues(served, caller).contains("Bearer [secret]"));
    }
    assert_eq!(team.keys_sent(), ["access-ann-1", "access-ann-1", "access-bob-2"]);
}

#[test]
fn a_forwarded_step_of_a_sign_in_attaches_nobodys_account_in_either_direction() {
    let provider = Provider::start();
    let team = team_at(&provider);
    let served = team.serve(&[]);
    let (mut ann, mut cyd) = (signed_in(&[&served], "ann"), signed_in(&[&served], "cyd"));
    let (anns_start, cyds_start) = (begin(&mut ann), begin(&mut cyd));
    // Cyd sends Ann the provider's page, to get Ann's account. Then she sends the way back, to give Ann her own.
    for user in ["ann", "cyd"] {
        let back = provider.consent(&cyds_start, user);
        ann.open(&back).shows(403, "did not start here");
        Browser::new(&[&served]).open(&back).shows(403, "did not start here");
    }
    team.secret(&["list", "--callers"], "").ok().says("No credential");
    assert!(provider.api.requests().is_empty());

    let back = provider.consent(&anns_start, "ann");
    cyd.open(&back).shows(403, "did not start here");
    ann.open(&back).shows(200, "Added");
    ann.open(&back).shows(403, "did not start here");
}

#[test]
fn a_sign_in_that_is_declined_or_fails_stores_nothing() {
    let provider = Provider::start();
    let team = team_at(&provider);
    let served = team.serve(&[]);
    let mut ann = signed_in(&[&served], "ann");
    let declined = provider.consent(&begin(&mut ann), "ann").replace("code=", "error=access_denied&x=");
    ann.open(&declined).shows(403, "declined");
    let back = provider.consent(&begin(&mut ann), "ann");
    provider.state().is_down = true;
    assert!(!ann.open(&back).shows(502, "The sign-in failed").html.contains(&provider.api.origin));
    served.says("gave no token: 503");
    team.secret(&["list", "--callers"], "").ok().says("No credential");
}

#[test]
fn replicas_that_all_need_a_new_token_spend_each_refresh_token_once() {
    let provider = Provider::start();
    provider.state().lifetime = 1;
    let team = team_at(&provider);
    let replicas = [team.serve(&[]), team.serve(&[])];
    connect(&provider, &[&replicas[0]], "ann");
    let (request, bearer) = (super::listing_issues(), format!("Bearer {}", super::token_of("ann")));
    eventually("the login has been renewed three times", || {
        let at_once =
            replicas.iter().cycle().take(6).map(|served| served.begin_post(&request, &[("authorization", &bearer)]));
        for stream in at_once.collect::<Vec<_>>() {
            let reply = crate::serve::client::Response::from(stream).message();
            assert!(reply.to_string().contains("you_sent"), "{reply}");
        }
        provider.api.requests().len() > 3
    });
    assert_eq!(provider.state().replays, 0);
}

#[test]
fn a_login_outlasts_a_provider_that_is_down_and_ends_with_a_link_when_it_is_revoked() {
    let provider = Provider::start();
    provider.state().lifetime = 1;
    let team = team_at(&provider);
    let served = team.serve(&[]);
    connect(&provider, &[&served], "ann");
    provider.state().is_down = true;
    eventually("the token has run out", || list_issues(&served, "ann").contains("cannot get the secret"));
    provider.state().is_down = false;
    eventually("the login is renewed", || list_issues(&served, "ann").contains("you_sent"));

    provider.state().refresh_tokens.clear();
    eventually("the login has ended", || list_issues(&served, "ann").contains("has ended"));
    signed_in(&[&served], "ann").open(&link_in(&list_issues(&served, "ann"))).shows(200, "Your login has ended");
    assert_eq!(provider.state().replays, 1);
}

#[test]
fn a_token_that_the_api_refuses_is_renewed_before_its_time() {
    let provider = Provider::start();
    let api = Api::start(|received| match received.header("authorization") {
        Some("Bearer access-ann-1") => reply(401, &[], ""),
        _ => json_reply(json!("fine")),
    });
    let team = Team::at(api, json!({"secrets": {"token": {"store": NAME, "sign_in": provider.sign_in()}}}));
    let served = team.serve(&[]);
    connect(&provider, &[&served], "ann");
    eventually("the call gets through", || list_issues(&served, "ann").contains("fine"));
    assert_eq!((team.keys_sent().pop().unwrap().as_str(), provider.api.requests().len()), ("access-ann-2", 2));
}

#[test]
fn a_typed_refresh_token_is_replaced_in_the_shared_store() {
    let provider = Provider::start();
    provider.state().refresh_tokens.insert("typed-refresh-token".to_owned(), "ann".to_owned());
    let secret = json!({"env": "CLIENT_SECRET"});
    let oauth = json!({"token_url": provider.api.url("/token"), "client_id": "us", "client_secret": secret, "refresh_token": {"store": NAME}});
    let team = Team::new(json!({"secrets": {"token": {"oauth": oauth}}}));
    team.secret(&["set", NAME, "--caller", "ann"], "typed-refresh-token").ok();
    for served in [team.serve(&[]), team.serve(&[])] {
        list_issues(&served, "ann");
    }
    assert_eq!((team.keys_sent(), provider.state().replays), (vec!["access-ann-1".to_owned(); 2], 0));
}
