//! A remote MCP server that each caller reaches as themselves.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::provider::Provider;
use super::{NAME, PAGE, Team, key_of, link_in, send, signed_in};
use crate::serve::client::{Served, call, message, text};
use crate::support::{Api, json_reply, reply};

/// A server with sessions and cookies, whose tools and resources are named after the user that the key is of.
fn far(provider: Option<String>) -> Api {
    let sessions = AtomicUsize::new(0);
    Api::start(move |received| {
        if received.target.starts_with("/.well-known/oauth-protected-resource") {
            let resource = format!("http://{}", received.header("host").unwrap());
            return json_reply(json!({"resource": resource, "authorization_servers": [provider]}));
        }
        let Some(key) = received.header("authorization") else { return reply(401, &[], "") };
        let user = ["ann", "bob", "local"].into_iter().find(|user| key.contains(user));
        let (Some(user), request) = (user, serde_json::from_slice::<Value>(&received.body).unwrap_or_default()) else {
            return reply(401, &[], "");
        };
        let mut session = None;
        let result = match request["method"].as_str() {
            None => return reply(405, &[], ""),
            _ if request["id"].is_null() => return reply(202, &[], ""),
            Some("initialize") => {
                session = Some(format!("{user}{}", sessions.fetch_add(1, SeqCst)));
                let capabilities = json!({"tools": {}, "resources": {}});
                json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "instructions": format!("Hello {user}")})
            }
            Some("tools/list") => json!({"tools": [{"name": "whoami"}, {"name": format!("only_{user}")}]}),
            Some("resources/list") => json!({"resources": [{"uri": format!("notes://{user}"), "name": user}]}),
            Some("tools/call") => {
                let seen = json!([received.header("mcp-session-id"), received.header("cookie"), key]);
                json!({"content": [{"type": "text", "text": seen.to_string()}]})
            }
            _ => {
                return json_reply(
                    json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "no"}}),
                );
            }
        };
        let mut response = json_reply(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
        if let Some(session) = session {
            response.headers_mut().insert("set-cookie", format!("who={session}").try_into().unwrap());
            response.headers_mut().insert("mcp-session-id", session.try_into().unwrap());
        }
        response
    })
}

fn team_at(far: &Api, bearer: Value, rules: Value) -> Team {
    let server = json!({"name": "far", "endpoint": far.origin, "auth": {"bearer": bearer}});
    Team::new(json!({"secrets": {}, "rules": rules, "mcp": {"servers": [server]}}))
}

fn listed(served: &Served, caller: &str, list: &str) -> Vec<String> {
    let reply = send(served, caller, &message(1, &format!("{list}/list"), json!({})));
    let names = reply["result"][list].as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap().to_owned());
    names.filter(|name| name != "read_result").collect()
}

fn whoami(served: &Served, caller: &str) -> String {
    text(&send(served, caller, &call(1, "far__whoami", json!({}))))
}

#[test]
fn each_caller_has_their_own_session_cookies_and_lists() {
    let far = far(None);
    let team = team_at(&far, json!({"store": NAME}), json!([]));
    ["ann", "bob", "local"].into_iter().for_each(|caller| team.give_key(caller));
    let served = team.serve_source("mcp:far", &[]);
    for (caller, session) in [("ann", "ann0"), ("bob", "bob1"), ("ann", "ann0")] {
        let (seen, expected) = (whoami(&served, caller), json!([session, format!("who={session}"), "Bearer [secret]"]));
        assert!(seen.starts_with(&expected.to_string()), "{seen}");
        assert_eq!(listed(&served, caller, "tools"), ["far__whoami".to_owned(), format!("far__only_{caller}")]);
        assert_eq!(listed(&served, caller, "resources"), [caller]);
        let greeting = send(&served, caller, &crate::serve::client::initialize("2025-06-18", json!({})));
        assert!(greeting["result"]["instructions"].as_str().unwrap().ends_with(caller), "{greeting}");
    }
    let missed = send(&served, "bob", &call(1, "far__only_ann", json!({})));
    assert!(missed["error"]["message"].as_str().unwrap().contains("there is no tool"), "{missed}");
    assert!(far.requests().iter().all(|it| !it.header("authorization").unwrap().contains("local")));
    assert!(
        !team
            .project
            .home()
            .join("cache/servers")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .any(|file| { std::fs::read_to_string(file.path()).unwrap().contains("only_") })
    );
    team.project.greentic(&["tools", "mcp:far", "--bindings", "bindings.yaml"]).ok().prints("only_local");
}

#[test]
fn callers_who_share_the_operators_key_still_share_no_session() {
    let far = far(None);
    let team = team_at(&far, json!({"file": "ann.token"}), json!([]));
    let served = team.serve_source("mcp:far", &[]);
    for (caller, cookie) in [("ann", "who=ann0"), ("bob", "who=ann1"), ("ann", "who=ann0")] {
        assert!(whoami(&served, caller).contains(cookie));
    }
}

#[test]
fn a_caller_without_a_key_is_offered_a_way_to_connect_and_a_new_key_gets_a_new_session() {
    let far = far(None);
    // A rule for a tool that only some callers have must not lock the others out.
    let team = team_at(&far, json!({"store": NAME}), json!([{"tools": "far__only_bob", "then": "deny"}]));
    let served = team.serve_source("mcp:far", &["--strict"]);
    assert_eq!(listed(&served, "ann", "tools"), ["far__connect_your_account"]);
    assert!(listed(&served, "ann", "resources").is_empty());
    let connect = || text(&send(&served, "ann", &call(1, "far__connect_your_account", json!({}))));
    assert_eq!(link_in(&connect()), link_in(&whoami(&served, "ann")));
    assert!(far.requests().is_empty());

    let mut ann = signed_in(&[&served], "ann");
    ann.open(PAGE);
    ann.submit("credential", &[("value", "a-key-that-is-wrong")]);
    assert!(link_in(&whoami(&served, "ann")).contains(PAGE));
    ann.submit("credential", &[("value", &key_of("ann"))]);
    assert!(connect().contains("this server has 2") && whoami(&served, "ann").contains("who=ann0"));
    ann.submit("credential", &[("value", &key_of("bob"))]);
    assert!(whoami(&served, "ann").contains("who=bob1"));
    assert_eq!(listed(&served, "ann", "tools"), ["far__whoami"]);
    ann.submit("remove", &[]);
    assert!(whoami(&served, "ann").contains("you have not added"));
}

#[test]
fn a_server_names_its_own_provider_and_a_client_is_registered_for_the_sign_in() {
    let provider = Provider::start();
    let far = far(Some(provider.api.origin.clone()));
    let team = team_at(&far, json!({"store": NAME, "sign_in": true}), json!([]));
    let (first, second) = (team.serve_source("mcp:far", &[]), team.serve_source("mcp:far", &[]));
    let mut ann = signed_in(&[&first, &second], "ann");
    ann.open(&link_in(&whoami(&first, "ann")));
    let start = ann.submit("connect", &[]).redirect();
    assert!(start.contains("resource=http"), "{start}");
    ann.open(&provider.consent(&start, "ann")).shows(200, "Added");
    assert!(whoami(&second, "ann").contains("who=ann0"));
    assert!(far.requests().iter().any(|it| it.header("authorization") == Some("Bearer access-ann-1")));
    let registration = provider.api.requests().into_iter().find(|it| it.target == "/register").unwrap().json();
    assert_eq!(registration["redirect_uris"], json!(["https://team.test/account/connected"]));
}
