//! MCP servers that sign people in by OAuth, with the test as the browser.

use std::collections::HashMap;

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};
use url::Url;

use super::{assert_nothing_is_stored, user};
use crate::serve::client::Served;
use crate::support::{Api, Project, Received, json_reply, reply};

type Fields = HashMap<String, String>;

const ADD: [&str; 5] = ["--as", "far", "--yes", "--access", "everything"];

fn form(request: &Received) -> Fields {
    url::form_urlencoded::parse(&request.body).into_owned().collect()
}

/// A server that is its own provider. A code, and each token that comes of it, spells out the scopes that it has.
/// `edit` changes the two metadata documents.
pub(super) fn hosted(edit: fn(&mut Value, &mut Value)) -> Api {
    Api::start(move |request| {
        let origin = format!("http://{}", request.header("host").unwrap());
        let mut own = json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]});
        let mut provider = json!({
            "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"), "registration_endpoint": format!("{origin}/register"),
            "code_challenge_methods_supported": ["S256"], "token_endpoint_auth_methods_supported": ["none"],
            "authorization_response_iss_parameter_supported": true,
        });
        edit(&mut own, &mut provider);
        match &*request.target {
            "/.well-known/oauth-protected-resource/mcp" => json_reply(own),
            "/.well-known/oauth-authorization-server" => json_reply(provider),
            "/register" => json_reply(json!({"client_id": "registered"})),
            "/token" => {
                let grant = form(request).remove("code").unwrap_or_else(|| form(request)["refresh_token"].clone());
                json_reply(json!({"access_token": format!("access-token-{grant}"), "refresh_token": grant}))
            }
            "/mcp" => answer(request),
            _ => reply(404, &[], ""),
        }
    })
}

fn answer(request: &Received) -> Response<Bytes> {
    let Some(token) = request.header("authorization").filter(|it| it.starts_with("Bearer access-token-")) else {
        return reply(401, &[("www-authenticate", r#"Basic realm="x", Bearer scope="read""#)], "");
    };
    let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let result = match message["method"].as_str() {
        Some("initialize") => {
            json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "far", "version": "1"}})
        }
        Some("notifications/initialized") => return reply(202, &[], ""),
        Some("tools/list") => json!({"tools": [{"name": "save", "inputSchema": {"type": "object"}}]}),
        Some("tools/call") if token.contains("write") => json!({"content": [{"type": "text", "text": token}]}),
        Some("tools/call") => {
            return reply(403, &[("www-authenticate", r#"Bearer error="insufficient_scope", scope="write $(x)""#)], "");
        }
        _ => return reply(400, &[], ""),
    };
    json_reply(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
}

/// Runs a command up to its sign-in, which is answered in the name of `issuer`. Also returns what was asked for.
fn sign_in(project: &Project, server: &Api, words: &[&str], issuer: Option<&str>) -> (Served, Fields) {
    let mut command = Served::of(project.command("greentic").args(words));
    let asked: Fields =
        Url::parse(&command.says(&server.url("/authorize"))).unwrap().query_pairs().into_owned().collect();
    command.address = Url::parse(&asked["redirect_uri"]).unwrap().authority().to_owned();
    let (code, issuer) = (asked["scope"].replace(' ', "-"), issuer.map(|it| format!("&iss={it}")).unwrap_or_default());
    command.get(&format!("/callback?code={code}&state={}{issuer}", asked["state"]), &[]);
    (command, asked)
}

#[test]
fn the_address_is_all_that_it_needs_and_more_rights_take_one_more_sign_in() {
    let (server, project) = (hosted(|_, _| {}), user());
    let endpoint = server.url("/mcp");
    let (mut add, asked) = sign_in(&project, &server, &[&["add", &endpoint], &ADD[..]].concat(), Some(&server.origin));
    assert_eq!(add.finish().0, Some(0));
    assert_eq!(["client_id", "scope", "resource"].map(|key| &*asked[key]), ["registered", "read", &endpoint]);
    project
        .call("far", "save", json!({}), &[])
        .exits(1)
        .says("`greentic server login far --scope write --scope '$(x)'`");

    let words = ["server", "login", "far", "--scope", "write"];
    let (mut login, asked) = sign_in(&project, &server, &words, Some(&server.origin));
    assert_eq!((login.finish().0, &*asked["scope"]), (Some(0), "read write"));
    project.call("far", "save", json!({}), &[]).ok().prints("[secret]").never_shows("access-token");
    let exchanges: Vec<_> = server.requests().iter().filter(|it| it.target == "/token").map(form).collect();
    assert!(exchanges.iter().all(|it| it["resource"] == endpoint));
    assert!(exchanges.iter().any(|it| it["grant_type"] == "refresh_token"));

    project.greentic(&["remove", "far"]).ok();
    project.greentic(&["secret", "list"]).ok().never_shows("far");
}

#[test]
fn servers_with_like_names_keep_their_own_logins() {
    let project = user().env("GREENTIC_STORE_KEY", crate::secrets::STORE_KEY);
    let servers = [("Team A", "write-one"), ("team_a", "write-two")].map(|it| (it, hosted(|_, _| {})));
    for ((name, scope), server) in &servers {
        project.write("first", format!("access-token-{scope}"));
        let grants = ["--bearer", "file:first", "--allow-net", &server.origin];
        project.greentic(&[&["server", "add", name, &server.url("/mcp")], &grants[..]].concat()).ok();
        let words = ["server", "login", name, "--scope", scope];
        assert_eq!(sign_in(&project, server, &words, Some(&server.origin)).0.finish().0, Some(0));
    }
    for ((name, scope), server) in &servers {
        project.call(&format!("mcp:{name}"), "save", json!({}), &[]).ok();
        assert!(server.requests().iter().filter_map(|it| it.header("authorization")).all(|it| it.contains(scope)));
    }
}

#[test]
fn a_code_from_another_issuer_is_never_spent() {
    let (server, project) = (hosted(|_, _| {}), user());
    for issuer in [None, Some("http://other.test")] {
        let (mut add, _) = sign_in(&project, &server, &[&["add", &server.url("/mcp")], &ADD[..]].concat(), issuer);
        add.says("does not come from");
        assert_eq!(add.finish().0, Some(1));
    }
    assert!(server.requests().iter().all(|it| it.target != "/token"));
    assert_nothing_is_stored(&project);
}

#[test]
fn unsound_metadata_stops_it_before_anybody_signs_in() {
    let project = user();
    let refuses = |edit: fn(&mut Value, &mut Value), said: &str| {
        project.greentic(&[&["add", &hosted(edit).url("/mcp")], &ADD[..]].concat()).exits(1).says(said);
    };
    refuses(|own, _| own["resource"] = json!("https://other.test/mcp"), "meant for another server");
    refuses(|_, provider| provider["issuer"] = json!("https://other.test"), "is that of https://other.test");
    refuses(|_, provider| provider["code_challenge_methods_supported"] = json!(["plain"]), "does not offer PKCE");
    refuses(|_, provider| provider["authorization_endpoint"] = json!("http://other.test/a"), "unencrypted");
    refuses(|_, provider| provider["registration_endpoint"] = Value::Null, "pass --client-id");
    assert_nothing_is_stored(&project);
}
