use std::sync::Arc;

use anyhow::{Context, bail};
use async_trait::async_trait;
use greentic_document::Problem;
use greentic_egress::Egress;
use greentic_policy::{LocalSecrets, Network, OAuth, SecretResolver, SecretSource};
use greentic_storage::Home;
use secrecy::{ExposeSecret, SecretString};

use crate::oauth::{Client, Credentials, Endpoints, ServiceAccount, Tokens};
use crate::store::Opened;
use crate::{Kind, Store};

/// Resolves every kind of source. Making one reads nothing.
pub struct Secrets {
    store: Arc<Store>,
    pub(crate) tokens: Arc<Tokens>,
}

/// What a source holds, before any token endpoint is asked.
enum Stored {
    Value(SecretString),
    Credentials(Credentials),
}

#[async_trait]
impl SecretResolver for Secrets {
    async fn resolve(&self, source: &SecretSource) -> Result<SecretString, Problem> {
        let value = async {
            match self.look_up(source).await? {
                Stored::Value(value) => Ok(value),
                Stored::Credentials(credentials) => self.tokens.access_token(credentials).await,
            }
        };
        value.await.map_err(|error| Problem::of(&error))
    }

    async fn known_values(&self, source: &SecretSource) -> Vec<SecretString> {
        match self.look_up(source).await {
            Ok(Stored::Value(value)) => vec![value],
            Ok(Stored::Credentials(credentials)) => self.tokens.known(&credentials),
            Err(_) => Vec::new(),
        }
    }

    async fn identity(&self, source: &SecretSource) -> Option<SecretString> {
        Some(self.open(source).await.ok()?.text)
    }

    fn note_refused(&self, value: &SecretString) -> bool {
        self.tokens.renew_early(value)
    }
}

impl Secrets {
    /// Token requests use the pools of `egress`, and the private ranges and CA file of `network`.
    pub fn new(home: &Home, egress: &Egress, network: &Network) -> Self {
        let endpoints = Endpoints { egress: egress.unrecorded(), network: network.clone() };
        Self { store: Arc::new(Store::new(home)), tokens: Arc::new(Tokens::new(home, endpoints)) }
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    async fn look_up(&self, source: &SecretSource) -> anyhow::Result<Stored> {
        Ok(match source {
            SecretSource::OAuth(oauth) => Stored::Credentials(self.credentials(oauth).await?),
            _ => match self.open(source).await? {
                Opened { kind: Kind::Value, text } => Stored::Value(text),
                Opened { kind: Kind::Login, text } => {
                    Stored::Credentials(Credentials::Client(Client::from_stored(&text)?))
                }
            },
        })
    }

    async fn credentials(&self, oauth: &OAuth) -> anyhow::Result<Credentials> {
        Ok(match oauth {
            OAuth::ServiceAccount { file, scopes } => {
                let json = self.open(&SecretSource::File(file.clone())).await?.text;
                Credentials::ServiceAccount(ServiceAccount::parse(file, &json)?, scopes.clone())
            }
            OAuth::Client { token_url, client_id, client_secret, refresh_token, scopes } => {
                Credentials::Client(Client {
                    token_url: token_url.clone(),
                    client_id: client_id.clone(),
                    client_secret: self.part(client_secret.as_ref(), |login| login.client_secret).await?,
                    refresh_token: self.part(refresh_token.as_ref(), |login| login.refresh_token).await?,
                    scopes: scopes.clone(),
                })
            }
        })
    }

    /// One credential of an `oauth:` source. A stored login gives its own credential of that kind.
    async fn part(
        &self,
        source: Option<&SecretSource>,
        of_login: fn(Client) -> Option<String>,
    ) -> anyhow::Result<Option<String>> {
        let Some(source) = source else { return Ok(None) };
        Ok(match self.open(source).await? {
            Opened { kind: Kind::Value, text } => Some(text.expose_secret().to_owned()),
            Opened { kind: Kind::Login, text } => of_login(Client::from_stored(&text)?),
        })
    }

    async fn open(&self, source: &SecretSource) -> anyhow::Result<Opened> {
        match source {
            SecretSource::Store(name) => match self.store.cached(name) {
                Some(opened) => Ok(opened),
                None => {
                    // The keyring may wait for its owner to unlock it.
                    let (store, name) = (self.store.clone(), name.clone());
                    tokio::task::spawn_blocking(move || store.open(&name)).await.context("the store was not read")?
                }
            },
            SecretSource::OAuth(_) => {
                bail!(
                    Problem::new("one `oauth` source is inside another")
                        .fix("give its credentials as env:, file: or store:")
                )
            }
            SecretSource::Env(_) | SecretSource::File(_) => {
                let text = LocalSecrets.resolve(source).await?;
                Ok(Opened { kind: Kind::Value, text })
            }
        }
    }
}
