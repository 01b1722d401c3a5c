//! A strict OAuth and OpenID provider: it checks PKCE and the client, and each code and refresh token is good once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::Response;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use crate::support::{Api, Received, json_reply, reply};

pub(super) const CLIENT_SECRET: &str = "the-clients-secret";

type Fields = HashMap<String, String>;

pub(super) struct Provider {
    pub(super) api: Api,
    state: Arc<Mutex<State>>,
}

pub(super) struct State {
    key: KeyPair,
    /// Each with its user and the request that it answers.
    codes: HashMap<String, (String, Fields)>,
    /// The user of each that is unspent.
    pub(super) refresh_tokens: HashMap<String, String>,
    issued: usize,
    pub(super) lifetime: u64,
    /// Replaces claims of the next ID tokens.
    pub(super) id_claims: Value,
    /// How many refresh tokens came that were spent or unknown.
    pub(super) replays: usize,
    pub(super) is_down: bool,
}

impl Provider {
    pub(super) fn start() -> Self {
        let state = Arc::new(Mutex::new(State {
            key: KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap(),
            codes: HashMap::new(),
            refresh_tokens: HashMap::new(),
            issued: 0,
            lifetime: 3600,
            id_claims: json!({}),
            replays: 0,
            is_down: false,
        }));
        let shared = state.clone();
        let api = Api::start(move |received| {
            // Long enough for the other replica to want a renewal too.
            if received.body.starts_with(b"grant_type=refresh_token") {
                std::thread::sleep(std::time::Duration::from_millis(200));
            }
            shared.lock().unwrap().answer(received)
        });
        Self { api, state }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// For the bindings.
    pub(super) fn sign_in(&self) -> Value {
        let (auth_url, token_url) = (self.api.url("/authorize"), self.api.url("/token"));
        let secret = json!({"env": "CLIENT_SECRET"});
        json!({"auth_url": auth_url, "token_url": token_url, "client_id": "us", "client_secret": secret, "scopes": ["repo"]})
    }

    /// `user` signs in at `address`. Gives the address that their browser is sent back to.
    pub(super) fn consent(&self, address: &str, user: &str) -> String {
        assert!(address.starts_with(&self.api.url("/authorize?")), "{address}");
        let asked: Fields = Url::parse(address).unwrap().query_pairs().into_owned().collect();
        let code = format!("code-{}", hex::encode(&Sha256::digest(format!("{user}{address}"))[..8]));
        let back = [("code", &code), ("state", &asked["state"]), ("iss", &self.api.origin)];
        let back = Url::parse_with_params(&asked["redirect_uri"], back).unwrap();
        self.state().codes.insert(code, (user.to_owned(), asked));
        back.into()
    }

    /// An access token for the server itself.
    pub(super) fn jwt(&self, user: &str, audience: &str) -> String {
        self.state().signed(json!({"iss": self.api.origin, "sub": user, "aud": audience}))
    }
}

impl State {
    fn signed(&self, mut claims: Value) -> String {
        claims.as_object_mut().unwrap().entry("exp").or_insert((get_current_timestamp() + 600).into());
        claims["iat"] = get_current_timestamp().into();
        let key = EncodingKey::from_ec_pem(self.key.serialize_pem().as_bytes()).unwrap();
        jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key).unwrap()
    }

    fn answer(&mut self, received: &Received) -> Response<Bytes> {
        let origin = format!("http://{}", received.header("host").unwrap());
        match received.target.as_str() {
            "/.well-known/openid-configuration" | "/.well-known/oauth-authorization-server" => {
                let mut metadata = json!({"issuer": origin, "code_challenge_methods_supported": ["S256"]});
                for (key, path) in [
                    ("authorization", "authorize"),
                    ("token", "token"),
                    ("userinfo", "me"),
                    ("registration", "register"),
                ] {
                    metadata[format!("{key}_endpoint")] = format!("{origin}/{path}").into();
                }
                metadata["jwks_uri"] = format!("{origin}/keys").into();
                json_reply(metadata)
            }
            "/keys" => {
                let (x, y) = self.key.public_key_raw()[1..].split_at(32);
                let [x, y] = [x, y].map(|half| BASE64_URL_SAFE_NO_PAD.encode(half));
                json_reply(json!({"keys": [{"kty": "EC", "crv": "P-256", "x": x, "y": y}]}))
            }
            "/me" => {
                let user = received.header("authorization").unwrap().split('-').nth(1).unwrap();
                json_reply(json!({"sub": user, "groups": if user == "lea" { json!(["leads"]) } else { json!([]) }}))
            }
            "/register" => json_reply(json!({"client_id": "us", "client_secret": CLIENT_SECRET})),
            "/token" if self.is_down => reply(503, &[], ""),
            "/token" => self.tokens(received, &origin).map_or_else(
                |error| reply(400, &[("content-type", "application/json")], json!({"error": error}).to_string()),
                json_reply,
            ),
            _ => reply(404, &[], ""),
        }
    }

    fn tokens(&mut self, received: &Received, origin: &str) -> Result<Value, &'static str> {
        let form: Fields = form_urlencoded::parse(&received.body).into_owned().collect();
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("us:{CLIENT_SECRET}")));
        if received.header("authorization") != Some(&basic) {
            return Err("invalid_client");
        }
        let (user, asked) = match form["grant_type"].as_str() {
            "authorization_code" => {
                let (user, asked) = self.codes.remove(&form["code"]).ok_or("invalid_grant")?;
                let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
                if challenge != asked["code_challenge"] || form["redirect_uri"] != asked["redirect_uri"] {
                    return Err("invalid_grant");
                }
                (user, asked)
            }
            "refresh_token" => {
                let user = self.refresh_tokens.remove(&form["refresh_token"]);
                self.replays += usize::from(user.is_none());
                (user.ok_or("invalid_grant")?, Fields::new())
            }
            _ => ("program".to_owned(), Fields::new()),
        };
        self.issued += 1;
        let (access, refresh) = (format!("access-{user}-{}", self.issued), format!("refresh-{user}-{}", self.issued));
        let mut claims = json!({"iss": origin, "sub": user, "aud": "us", "nonce": asked.get("nonce")});
        claims.as_object_mut().unwrap().extend(self.id_claims.as_object().cloned().unwrap());
        self.refresh_tokens.insert(refresh.clone(), user);
        let id_token = self.signed(claims);
        Ok(json!({"access_token": access, "refresh_token": refresh, "expires_in": self.lifetime, "id_token": id_token}))
    }
}
