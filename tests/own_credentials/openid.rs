//! Signing in to the pages at the provider that issues the server's JWTs.

use serde_json::{Value, json};

use super::browser::Browser;
use super::provider::Provider;
use super::{SITE, Team, key_of, link_in, listing_issues};
use crate::serve::client::{Served, call, text};

fn serve(team: &Team, provider: &Provider) -> Served {
    let client = ["--sign-in-client-id", "us", "--sign-in-client-secret", "env:CLIENT_SECRET"];
    team.serve(&[&["--jwt-issuer", provider.api.origin.as_str()], &client[..]].concat())
}

fn send_as(served: &Served, provider: &Provider, user: &str, request: &Value) -> String {
    let bearer = format!("Bearer {}", provider.jwt(user, &format!("{SITE}/mcp")));
    text(&served.post(request, &[("authorization", &bearer)]).message())
}

/// Opens `link`, and follows the sign-in page's own link as far as the provider.
fn begin(browser: &mut Browser<'_>, link: &str) -> String {
    let page = browser.open(link).shows(200, "Sign in with your organisation");
    let start = page.html.split(r#"id="openid" class="button" href=""#).nth(1).unwrap().split('"').next().unwrap();
    browser.open(start).redirect()
}

#[test]
fn whoever_signs_in_at_the_provider_is_the_caller_that_their_jwt_is() {
    let (team, provider) = (Team::new(json!({"callers": null})), Provider::start());
    let (first, second) = (serve(&team, &provider), serve(&team, &provider));
    let link = link_in(&send_as(&first, &provider, "ann", &listing_issues()));
    let (mut ann, mut bob) = (Browser::new(&[&first, &second]), Browser::new(&[&first, &second]));
    let back = provider.consent(&begin(&mut bob, &link), "bob");
    bob.open(&back).shows(403, "made for somebody else");
    let back = provider.consent(&begin(&mut ann, &link), "ann");
    ann.open(&back).shows(200, "Your credential for api");
    ann.submit("credential", &[("value", &key_of("ann"))]);
    send_as(&second, &provider, "ann", &listing_issues());
    link_in(&send_as(&second, &provider, "bob", &listing_issues()));
    assert_eq!(team.keys_sent(), [key_of("ann")]);
}

#[test]
fn an_answer_for_another_browser_and_an_id_token_for_another_sign_in_are_refused() {
    let (team, provider) = (Team::new(json!({"callers": null})), Provider::start());
    let served = serve(&team, &provider);
    let (mut ann, mut cyd) = (Browser::new(&[&served]), Browser::new(&[&served]));
    let cyds_answer = provider.consent(&begin(&mut cyd, "/account"), "cyd");
    ann.open(&cyds_answer).shows(403, "did not start here");
    begin(&mut ann, "/account");
    ann.open(&cyds_answer).shows(403, "did not start here");

    for claims in [
        json!({"nonce": "other"}),
        json!({"nonce": null}),
        json!({"aud": "other"}),
        json!({"iss": SITE}),
        json!({"exp": 1}),
    ] {
        provider.state().id_claims = claims;
        let back = provider.consent(&begin(&mut ann, "/account"), "ann");
        ann.open(&back).shows(502, "The sign-in failed");
        served.says("ID token is not valid");
    }
    provider.state().id_claims = json!({"email": "ann@team.test"});
    let back = provider.consent(&begin(&mut ann, "/account"), "ann");
    ann.open(&back.replace("iss=http", "iss=other")).shows(502, "The sign-in failed");
    ann.open(&back).shows(200, "Signed in as <b>ann@team.test</b>");
}

#[test]
fn an_approvers_groups_may_come_from_userinfo() {
    let rules = json!([{"tools": "api__drop_issues", "then": "ask", "approvers": ["leads"]}]);
    let (team, provider) = (Team::new(json!({"callers": null, "secrets": {}, "rules": rules})), Provider::start());
    let served = serve(&team, &provider);
    let link = link_in(&send_as(&served, &provider, "ann", &call(1, "api__drop_issues", json!({"repo": "web"}))));
    provider.state().id_claims = json!({"groups": []});
    for (user, status, shown) in
        [("bob", 403, "not yours to decide"), ("ann", 403, "their own call"), ("lea", 200, "Approve")]
    {
        let mut browser = Browser::new(&[&served]);
        let back = provider.consent(&begin(&mut browser, &link), user);
        browser.open(&back).shows(status, shown);
    }
}
