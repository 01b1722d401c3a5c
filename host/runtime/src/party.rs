//! Whatever can hold a grant: a component, the built-in tools or a flow's agent.

use std::sync::{Arc, OnceLock};

use greentic_policy::{DeclaredSecret, Grant, Hints, SecretGrant};
use greentic_sandbox::{Component, Fault, Usage};

use crate::Host;

pub(crate) struct Party {
    pub(crate) host: Host,
    pub(crate) name: String,
    /// Where its grant is stored: a source's identity, and its name there.
    pub(crate) stored_as: (String, String),
    pub(crate) stored: Grant,
    /// Absent for the built-in tools and the agent.
    pub(crate) declaration: Option<greentic_pack::Component>,
    /// What others say that it asks for: its flows, or the hints of a source that holds nothing else.
    pub(crate) attributed: Hints,
    pub(crate) opened: OnceLock<Result<(Component, Hints), Fault>>,
}

impl Party {
    /// Its component and what its manifest asks for.
    fn opened(&self) -> Result<Option<&(Component, Hints)>, Fault> {
        let Some(declaration) = &self.declaration else { return Ok(None) };
        let open = || {
            let declaration = declaration.with_manifest().map_err(|fault| Fault {
                code: fault.code,
                message: greentic_document::Diagnostic { fix: None, ..fault.clone() }.to_string(),
                fix: fault.fix,
            })?;
            let usage = Usage {
                name: self.name.clone(),
                location: declaration.location(),
                entry: declaration.entry.clone(),
                operations: declaration.operations.clone(),
            };
            let (hints, home) = (declaration.hints.clone(), self.host.home().clone());
            let (trace, source) = (self.host.trace().clone(), self.name.clone());
            let warn = move |text: &str| trace.notice(greentic_catalog::Notice::Log { source: &source, text });
            let read = move || declaration.wasm_with_warnings(&home, &warn);
            Ok((Component::new(self.host.sandbox().clone(), usage, read), hints))
        };
        self.opened.get_or_init(open).as_ref().map(Some).map_err(Fault::clone)
    }

    pub(crate) fn component(&self) -> Result<Option<&Component>, Fault> {
        Ok(self.opened()?.map(|(component, _)| component))
    }

    /// Its own declarations come first, since they know each secret's place.
    pub(crate) async fn asks(&self) -> Result<Hints, Fault> {
        let mut hints = Hints::default();
        if let Some((component, manifest)) = self.opened()? {
            hints = component.hints().await?;
            hints.add(manifest);
        }
        hints.add(&self.attributed);
        Ok(hints)
    }

    /// The stored grant, then the bindings. A shared secret is included only where `is_its_own` says so.
    pub(crate) fn grant(&self, is_its_own: impl Fn(&SecretGrant) -> bool) -> Grant {
        let mut grant = self.stored.clone();
        grant.add(self.host.bindings().grant_for(&self.name, is_its_own));
        grant.env.passthrough.retain(|name| !self.host.holds_secret(name));
        grant
    }

    /// The shared secrets that are this party's: all if it is alone, else those that it alone declares.
    pub(crate) async fn own_shared_secrets(&self, everyone: &[Arc<Party>]) -> Vec<SecretGrant> {
        let others = || everyone.iter().filter(|other| !self.is_same_code(other));
        let is_alone = others().next().is_none();
        let mut own = Vec::new();
        'secrets: for secret in self.host.bindings().shared_secrets() {
            if !is_alone && self.declares(secret).await != Some(true) {
                continue;
            }
            for other in others() {
                if other.declares(secret).await != Some(false) {
                    continue 'secrets;
                }
            }
            own.push(secret.clone());
        }
        own
    }

    /// Several items of a tool map may name one file.
    fn is_same_code(&self, other: &Self) -> bool {
        let location = |party: &Self| party.declaration.as_ref().map(greentic_pack::Component::location);
        std::ptr::eq(self, other)
            || self.stored_as.0 == other.stored_as.0 && location(self).is_some_and(|ours| Some(ours) == location(other))
    }

    /// `None` for one that cannot be loaded: the secret may well be meant for it, and must not fall to another.
    async fn declares(&self, secret: &SecretGrant) -> Option<bool> {
        let matches = |declared: &DeclaredSecret| secret.matches(&declared.name);
        match self.asks().await {
            Ok(hints) => Some(hints.secrets.iter().any(matches)),
            Err(fault) => (fault.code == "placeholder").then_some(false),
        }
    }
}
