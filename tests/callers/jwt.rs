//! Callers with JWTs, shaped as real issuers shape them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PublicKeyData};
use serde_json::{Value, json};

use super::{entry, ping, post_as, say_hi, serve, team};
use crate::serve::client::{Response, Served, text};
use crate::serve::guard::{AUDIENCE, bearer};
use crate::support::{Api, json_reply, reply};

const OPENID: &str = "/realms/a/.well-known/openid-configuration";

/// An issuer called `ORIGIN/realms/a`.
pub(super) struct Issuer {
    _api: Api,
    key: KeyPair,
    pub(super) name: String,
}

impl Issuer {
    pub(super) fn start() -> Self {
        Self::with_metadata(OPENID, json!({}))
    }

    /// Its metadata is at `place`, with `changes`.
    fn with_metadata(place: &'static str, changes: Value) -> Self {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap();
        let [x, y] = [1..33, 33..65].map(|part| BASE64_URL_SAFE_NO_PAD.encode(&key.der_bytes()[part]));
        let api = Api::start(move |request| {
            let origin = format!("http://{}", request.header("host").unwrap());
            let mut metadata = json!({"issuer": format!("{origin}/realms/a"), "jwks_uri": format!("{origin}/keys")});
            metadata.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
            match &*request.target {
                "/keys" => json_reply(json!({"keys": [{"kty": "EC", "crv": "P-256", "x": x, "y": y}]})),
                target if target == place => json_reply(metadata),
                // A sign-in page often answers every path.
                OPENID => reply(200, &[("content-type", "text/html")], "<html>"),
                _ => reply(404, &[], ""),
            }
        });
        Self { name: api.url("/realms/a"), _api: api, key }
    }

    pub(super) fn bearer(&self, mut claims: Value) -> String {
        claims["iss"] = self.name.clone().into();
        bearer(&self.key, claims)
    }

    fn post(&self, served: &Served, claims: Value, body: &Value) -> Response {
        served.post(body, &[("authorization", &self.bearer(claims))])
    }
}

#[test]
fn the_issuer_alone_is_enough_and_works_beside_listed_callers() {
    let project = team(&[]);
    for place in [OPENID, "/.well-known/oauth-authorization-server/realms/a"] {
        let issuer = Issuer::with_metadata(place, json!({}));
        let bindings =
            json!({"callers": [entry("ann", &[])], "rules": [{"when": "caller.id != 'ann'", "then": "deny"}]});
        let served = serve(&project, &bindings, &["--jwt-issuer", &issuer.name]);
        assert_eq!(text(&post_as(&served, "ann", &say_hi()).message()), "hi");
        let namesake = json!({"aud": served.url(), "sub": "ann"});
        assert!(text(&issuer.post(&served, namesake, &say_hi()).message()).contains("denied"));
        assert!(issuer.post(&served, json!({}), &ping()).refusal(401).ends_with(&served.url()));
        assert_eq!(post_as(&served, "bob", &ping()).refusal(401), "the bearer token is wrong");
    }
}

#[test]
fn metadata_of_another_issuer_or_with_unfit_keys_stops_the_start() {
    let project = team(&[]);
    project.write("keys.json", "{}");
    for (place, changes, fault) in [
        (OPENID, json!({"issuer": "https://other.example/"}), "is that of \"https://other.example/\""),
        (OPENID, json!({"jwks_uri": "keys.json"}), "no https:// address under `jwks_uri`"),
        (OPENID, json!({"jwks_uri": format!("file://{}", project.path("keys.json").display())}), "`jwks_uri`"),
        ("/nowhere", json!({}), "name the keys with --jwt-keys"),
    ] {
        let issuer = Issuer::with_metadata(place, changes);
        project.greentic(&["serve", ".", "--http", "0", "--jwt-issuer", &issuer.name]).exits(2).says(fault);
    }
}

#[test]
fn address_audience_and_scopes_are_separate_and_a_missing_scope_is_challenged() {
    let (project, issuer) = (team(&[]), Issuer::start());
    let flags = format!(
        "--jwt-issuer {} --public-url https://mcp.example --jwt-audience 6e74172b,api://tools \
         --jwt-scope api://tools/use,read",
        issuer.name
    );
    let served = serve(&project, &json!({}), &Vec::from_iter(flags.split_whitespace()));
    let path = "/.well-known/oauth-protected-resource/mcp";
    let where_to_ask = format!("scope=\"api://tools/use read\", resource_metadata=\"https://mcp.example{path}\"");
    assert_eq!(served.post(&ping(), &[]).header("www-authenticate").unwrap(), format!("Bearer {where_to_ask}"));
    let metadata = served.get(path, &[]).message();
    assert_eq!(metadata["resource"], "https://mcp.example/mcp");
    assert_eq!(metadata["scopes_supported"], json!(["api://tools/use", "read"]));
    for (claims, status) in [
        (json!({"aud": "6e74172b", "scp": "read use"}), 200),
        (json!({"aud": ["api://tools", "userinfo"], "scope": "openid api://tools/use read"}), 200),
        (json!({"aud": "api://tools", "scp": ["api://tools/use", "read"]}), 200),
        (json!({"aud": "api://tools", "scope": "use read"}), 403),
        (json!({"aud": "api://tools", "scp": "use reader"}), 403),
        (json!({"aud": "api://tools", "roles": ["use", "read"]}), 403),
        (json!({"aud": "https://mcp.example/mcp", "scp": "read use"}), 401),
    ] {
        let response = issuer.post(&served, claims.clone(), &ping());
        let error = [(401, "invalid_token"), (403, "insufficient_scope")].into_iter().find(|it| it.0 == status);
        let challenge = error.map(|(_, error)| format!("Bearer error=\"{error}\", {where_to_ask}"));
        assert_eq!((response.status, response.header("www-authenticate")), (status, challenge), "{claims}");
    }
    let unscoped = issuer.bearer(json!({"aud": "api://tools"}));
    assert_eq!(served.get("/runs/0", &[("authorization", &unscoped)]).status, 403);
}

#[test]
fn groups_and_the_subject_come_from_the_claims_that_the_operator_names() {
    let (project, issuer) = (team(&[]), Issuer::start());
    let flags = format!(
        "--jwt-issuer {} --jwt-audience {AUDIENCE} --jwt-subject-claim oid \
         --jwt-groups-claim groups,realm_access.roles,https://app.example/teams",
        issuer.name
    );
    let rules = json!([{"when": "'guests' in caller.groups || caller.id.endsWith(':barred')", "then": "deny"}]);
    let served = serve(&project, &json!({"rules": rules}), &Vec::from_iter(flags.split_whitespace()));
    for (claims, said) in [
        (json!({"oid": "1", "sub": "barred", "groups": ["staff"], "roles": ["guests"]}), "hi"),
        (json!({"oid": "barred"}), "denied by"),
        (json!({"oid": "1", "realm_access": {"roles": ["guests"]}}), "denied by"),
        (json!({"oid": "1", "https://app.example/teams": ["guests"]}), "denied by"),
        // These say that the groups were too many to list, so they may well include `guests`.
        (json!({"oid": "1", "_claim_names": {"groups": "src1"}}), "`caller.groups` is missing"),
        (json!({"oid": "1", "hasgroups": true}), "`caller.groups` is missing"),
    ] {
        let reply = text(&issuer.post(&served, claims, &say_hi()).message());
        assert!(reply.contains(said), "{reply}");
    }
    assert!(issuer.post(&served, json!({"azp": "app"}), &ping()).refusal(401).contains("it has no oid"));
}
