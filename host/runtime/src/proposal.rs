//! The narrowest grant that covers what a component asks for.

use anyhow::bail;
use greentic_generator::BASE_URL_VARIABLE;
use greentic_policy::{AllowRule, DeclaredSecret, Grant, Hints, Origin, SecretGrant, StoredGrants};

use crate::host::hidden_variables;
use crate::{Fault, LoadedComponent};

pub struct Proposal {
    component: LoadedComponent,
    pub asks: Hints,
    pub grant: Grant,
    /// Private addresses that were asked for. Only the operator's own flag or line can grant one.
    pub refused: Vec<Origin>,
}

impl Proposal {
    /// The stored grant and what is asked for. `with_bindings` adds this command's flags and files.
    pub async fn new(component: &LoadedComponent, mut asks: Hints, with_bindings: bool) -> Result<Self, Fault> {
        let in_force = component.grant().await?;
        let mut grant = if with_bindings { in_force.clone() } else { component.party().stored.clone() };
        // The operator has pointed it at another server, so it has no need of the one that it names.
        let base_url = in_force.env.values().get(BASE_URL_VARIABLE).and_then(|url| Origin::of_url(url).ok());
        if let Some(origin) = base_url.filter(|origin| in_force.network.check(origin).is_ok()) {
            asks.network = vec![origin.to_string()];
        }
        asks.env.retain(|name| !component.party().host.holds_secret(name));
        let missing = asks.beyond(&grant);
        let mut refused = Vec::new();
        for rule in missing.network.iter().filter_map(|rule| AllowRule::from_hint(rule).ok()) {
            match rule {
                AllowRule::Exact(origin) if origin.is_private() => refused.push(origin),
                rule => grant.network.allow.push(rule),
            }
        }
        grant.env.passthrough.extend(missing.env);
        Ok(Self { component: component.clone(), asks, grant, refused })
    }

    pub fn component(&self) -> &LoadedComponent {
        &self.component
    }

    /// Declared secrets for which the operator has named no source.
    pub fn unbound_secrets(&self) -> Vec<DeclaredSecret> {
        self.asks.beyond(&self.grant).secrets
    }

    /// Writes out each secret's origins and places, so that a later version of the component cannot move it.
    pub fn pin_secrets(&mut self) -> anyhow::Result<()> {
        let mut pinned = Vec::new();
        for secret in &self.grant.secrets {
            let declared: Vec<_> = self.asks.secrets.iter().filter(|declared| secret.matches(&declared.name)).collect();
            if declared.is_empty() {
                pinned.push(self.pin(secret, &DeclaredSecret::named(&secret.name))?);
            }
            for declared in declared.into_iter().filter(|declared| self.grant.secret(&declared.name) == Some(secret)) {
                pinned.push(self.pin(secret, declared)?);
            }
        }
        // The variable may only just have been named as a secret's source.
        self.grant.env.passthrough.retain(|name| hidden_variables(&pinned).all(|hidden| hidden != name));
        self.grant.secrets = pinned;
        Ok(())
    }

    fn pin(&self, secret: &SecretGrant, declared: &DeclaredSecret) -> anyhow::Result<SecretGrant> {
        let permit = secret.permit(&declared.name, &self.grant.network, &self.asks.secrets);

        if permit.origins.is_empty() && !secret.reveal {
            let (component, name) = (self.component.name(), &secret.name);
            let reach = if self.grant.network.allow.is_empty() { "no origin yet" } else { "more than one origin" };
            bail!(
                "`{component}` may reach {reach}, so there is no telling where the secret `{name}` belongs\n\
                 hint: name it, as in --allow-net https://api.example.com --secret {name}={}@https://api.example.com",
                secret.source
            );
        }
        Ok(SecretGrant {
            name: declared.name.clone(),
            origins: permit.origins,
            places: permit.places,
            ..secret.clone()
        })
    }

    pub fn record(&self) -> anyhow::Result<()> {
        let party = self.component.party();
        StoredGrants::new(party.host.home()).set(&party.stored_as.0, &party.stored_as.1, &self.grant)
    }
}
