//! The two things that the page can change: the registry of remote servers, and the secret store.

use anyhow::{Context, Result, anyhow};
use greentic_catalog::{MAX_NAME_LENGTH, safe_name};
use greentic_policy::{AllowRule, Header, Network, Origin, SecretSource, ServerBinding};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Api;

/// There is no field for a command, a grant, or a secret that is stored already: naming one would let the page send
/// it wherever it liked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewServer {
    name: String,
    endpoint: String,
    #[serde(default)]
    token: String,
    /// The header that holds the token. Without one, it is a bearer token.
    #[serde(default)]
    header: String,
}

#[derive(Deserialize)]
pub(super) struct NewSecret {
    name: String,
    value: String,
}

impl Api {
    pub(super) fn servers(&self) -> Result<Value> {
        let bound = &self.host.bindings().servers;
        let describe = |server: &ServerBinding| {
            json!({
                "name": server.name,
                "transport": server.transport_name(),
                "location": server.location(),
                "bound": bound.contains(server),
            })
        };
        Ok(self.host.registry().after(bound)?.iter().map(describe).collect())
    }

    pub(super) async fn add_server(&self, NewServer { name, endpoint, token, header }: NewServer) -> Result<Value> {
        let bound = &self.host.bindings().servers;
        anyhow::ensure!(bound.iter().all(|server| server.name != name), "the bindings already have a server `{name}`");
        // A name of its own, so that no stored secret is replaced or sent.
        let secret = format!("server.{}.{:08x}", safe_name(&name, MAX_NAME_LENGTH), rand::random::<u32>());
        let (header, prefix) = match header.trim() {
            "" => ("Authorization", "Bearer "),
            header => (header, ""),
        };
        let value =
            Header::Secret { prefix: prefix.to_owned(), source: SecretSource::Store(secret.clone()), mask: true };
        let headers = (!token.is_empty()).then(|| (header.to_owned(), value));
        let has_token = headers.is_some();
        let mut server =
            ServerBinding::http(&name, &endpoint, Vec::from_iter(headers)).map_err(|cause| anyhow!(cause))?;
        if let Some(network) = self.operators_grant(&endpoint) {
            server.grant.network = network;
        }
        // On a task of its own: if the page goes away meanwhile, no token is left behind without its server.
        let (store, registry) = (self.host.secrets().store().clone(), self.host.registry());
        let register = async move {
            if has_token {
                let (store, secret) = (store.clone(), secret.clone());
                tokio::task::spawn_blocking(move || store.set(&secret, &token.into())).await??;
            }
            let added = registry.add(server).await;
            if added.is_err() && has_token {
                store.remove(&secret)?;
            }
            added
        };
        let checked = tokio::spawn(register).await??;
        self.reload().await.context("the server was registered, but the sources no longer load")?;
        Ok(json!({"tools": checked.tools.len()}))
    }

    /// What is typed into the page grants nothing. Only the console's own flags and bindings reach a private address.
    fn operators_grant(&self, endpoint: &str) -> Option<Network> {
        let network = self.host.bindings().grant_for("", |_| false).network;
        let rule = AllowRule::Exact(Origin::of_url(endpoint).ok()?);
        network.allow.contains(&rule).then(|| Network { allow: vec![rule], ..network })
    }

    pub(super) async fn test_server(&self, name: &str) -> Result<Value> {
        let registry = self.host.registry();
        let server = match self.host.bindings().servers.iter().find(|server| server.name == name) {
            Some(bound) => bound.clone(),
            None => registry.get(name)?,
        };
        Ok(json!({"tools": registry.check(&server).await?.tools.len()}))
    }

    /// A test renews the cached list, which the server's new entry then reads.
    pub(super) async fn refresh_server(&self, name: &str) -> Result<Value> {
        let tested = self.test_server(name).await?;
        self.host.forget_server(name);
        self.reload().await.map(|()| tested)
    }

    pub(super) async fn set_secret(&self, NewSecret { name, value }: NewSecret) -> Result<()> {
        let store = self.host.secrets().store().clone();
        tokio::task::spawn_blocking(move || store.set(&name, &value.into())).await?
    }
}
