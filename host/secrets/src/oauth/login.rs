//! The first refresh token, by authorization code with PKCE (RFC 7636).

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, bail};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use greentic_document::Problem;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use url::Url;

use super::endpoint::printable;
use super::{Client, redirect};
use crate::{Kind, Secrets};

/// Time enough to find a password and a second factor.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct LoginOptions {
    /// What the login is stored as.
    pub name: String,
    pub auth_url: Url,
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: Option<SecretString>,
    pub scopes: Vec<String>,
    /// On 127.0.0.1, for the redirect. Zero is any free port.
    pub port: u16,
}

/// A sign-in that waits for the user to open [`Login::url`].
pub struct Login<'a> {
    secrets: &'a Secrets,
    options: LoginOptions,
    listener: TcpListener,
    redirect_uri: String,
    state: String,
    verifier: String,
}

impl<'a> Login<'a> {
    pub async fn begin(secrets: &'a Secrets, options: LoginOptions) -> anyhow::Result<Self> {
        secrets.tokens.endpoints.origin(options.token_url.as_str())?;
        let (store, name) = (secrets.store().clone(), options.name.clone());
        spawn_blocking(move || store.prepare(&name)).await??;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port))
            .await
            .with_context(|| format!("cannot listen on 127.0.0.1:{}", options.port))?;
        let redirect_uri = format!("http://{}/", listener.local_addr()?);
        let random = || URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>());
        Ok(Self { secrets, options, listener, redirect_uri, state: random(), verifier: random() })
    }

    pub fn url(&self) -> Url {
        let mut url = self.options.auth_url.clone();
        let mut query = url.query_pairs_mut();
        query.extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.options.client_id),
            ("redirect_uri", &self.redirect_uri),
            ("state", &self.state),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(Sha256::digest(&self.verifier))),
            ("code_challenge_method", "S256"),
        ]);
        if !self.options.scopes.is_empty() {
            query.append_pair("scope", &self.options.scopes.join(" "));
        }
        drop(query);
        url
    }

    /// Waits for the browser, trades its code for a refresh token, and stores the login.
    pub async fn finish(self) -> anyhow::Result<()> {
        let answer = tokio::time::timeout(PATIENCE, redirect::receive(&self.listener, &self.state)).await;
        let answer = answer.ok().with_context(|| format!("nobody signed in within {} s", PATIENCE.as_secs()))??;
        let Some(code) = answer.get("code") else {
            let said = ["error", "error_description"].iter().filter_map(|key| answer.get(*key));
            bail!("the sign-in was refused{}", printable(&said.map(|text| format!(": {text}")).collect::<String>()));
        };
        let LoginOptions { name, token_url, client_id, client_secret, .. } = self.options;
        // With no scopes, a refresh asks for exactly what the user agreed to.
        let mut client = Client {
            token_url: token_url.into(),
            client_id,
            client_secret: client_secret.map(|secret| secret.expose_secret().to_owned()),
            refresh_token: None,
            scopes: Vec::new(),
        };
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect_uri),
            ("code_verifier", &self.verifier),
        ];
        let issued = self.secrets.tokens.endpoints.ask_as(&client, &form).await?;
        client.refresh_token = Some(issued.refresh_token.ok_or_else(|| {
            Problem::new("the provider gave no refresh token, so nothing was stored").fix(
                "most want `--scope offline_access`; some want a parameter in --auth-url, such as `?access_type=offline`",
            )
        })?);
        let (store, json) = (self.secrets.store().clone(), serde_json::to_string(&client)?);
        spawn_blocking(move || store.put(&name, Kind::Login, &json)).await?
    }
}
