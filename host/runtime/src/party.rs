//! Whatever can hold a grant: a component, the built-in tools or a flow's agent.

use std::sync::{Arc, OnceLock};

use greentic_builtin::{Builtin, LOCAL};
use greentic_catalog::{Replies, Tool, ToolList};
use greentic_document::Problem;
use greentic_generator::replies_in;
use greentic_policy::{Code, DeclaredSecret, Grant, Hints, Network, SecretGrant};
use greentic_sandbox::{Component, Fault, Usage, World};

use crate::described::code_of_description;
use crate::holder::{FoundCode, Holder};

pub(crate) struct Party {
    /// What flows and bindings call it.
    pub(crate) name: String,
    pub(crate) holder: Holder,
    /// Its recorded grant when it was loaded, whatever code that was given to. Take no permission from this.
    pub(crate) recorded: Grant,
    /// See [`crate::Host::keep_apart`].
    pub(crate) is_kept_apart: bool,
    /// The code of its source's flows.
    pub(crate) flows: FoundCode,
    /// Absent for the built-in tools and the agent.
    pub(crate) declaration: Option<greentic_pack::Component>,
    /// What others say that it asks for: its flows, or the hints of a source that holds nothing else.
    pub(crate) attributed: Hints,
    /// Those of the source that it is used in.
    pub(crate) assets: greentic_pack::Assets,
    pub(crate) opened: OnceLock<Result<(Component, Hints), Fault>>,
    /// Set when its component is read, if that is a generated one.
    pub(crate) replies: Arc<OnceLock<Option<Arc<Replies>>>>,
}

impl Party {
    /// Its component and what its manifest asks for.
    fn opened(&self) -> Result<Option<&(Component, Hints)>, Fault> {
        let Some(declaration) = &self.declaration else { return Ok(None) };
        let open = || {
            let declaration = declaration.with_manifest().map_err(|fault| {
                let (code, Problem { message, fix }) = (fault.code, fault.into());
                Fault { code, message, fix }
            })?;
            let usage = Usage {
                name: self.name.clone(),
                location: declaration.location(),
                entry: declaration.entry.clone(),
                operations: declaration.operations.clone(),
                state: Some(self.holder.host.state_of(&self.holder.source)),
            };
            let (hints, home) = (declaration.hints.clone(), self.holder.host.home().clone());
            let (trace, source) = (self.holder.host.trace().clone(), self.name.clone());
            let warn = move |text: &str| trace.notice(greentic_catalog::Notice::Log { source: &source, text });
            let replies = self.replies.clone();
            let read = move || {
                let wasm = declaration.wasm_with_warnings(&home, &warn)?;
                replies.get_or_init(|| replies_in(&wasm).map(Arc::new));
                Ok(match declaration.is_described() {
                    true => code_of_description(wasm),
                    false => greentic_sandbox::Code { wasm, planned: None },
                })
            };
            Ok((Component::new(self.holder.host.sandbox().clone(), usage, read), hints))
        };
        self.opened.get_or_init(open).as_ref().map(Some).map_err(Fault::clone)
    }

    pub(crate) fn component(&self) -> Result<Option<&Component>, Fault> {
        Ok(self.opened()?.map(|(component, _)| component))
    }

    /// Gives tools of its component their reply schemas, which the cached tool list does not hold.
    pub(crate) fn add_replies(&self, tools: &[Arc<Tool>]) {
        let Some(Some(replies)) = self.replies.get() else { return };
        for tool in tools {
            tool.replies.get_or_init(|| replies.clone());
        }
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

    /// `None` if it cannot be loaded.
    pub(crate) async fn tools(&self) -> Option<Arc<ToolList>> {
        match self.component().ok()? {
            Some(component) => component.tools().await.ok(),
            None if self.name == LOCAL => Some(Builtin::list()),
            None => Some(Arc::default()),
        }
    }

    /// Whether it also runs tools that it does not list.
    pub(crate) async fn takes_any_tool_name(&self) -> bool {
        let Ok(Some(component)) = self.component() else { return false };
        component.world().await.is_ok_and(World::takes_any_name)
    }

    pub(crate) async fn code(&self) -> Result<FoundCode, Fault> {
        let Some((declaration, component)) = self.declaration.as_ref().zip(self.component()?) else {
            return Ok(self.flows.clone());
        };
        Ok(FoundCode::known(match declaration.is_described() {
            true => Code::Description,
            false => Code::Exact { digest: component.digest().await?, signers: declaration.signers() },
        }))
    }

    /// `recorded`, then the bindings. Of the shared secrets, it gets only `own_secrets`.
    pub(crate) fn grant(&self, mut recorded: Grant, own_secrets: &[SecretGrant]) -> Grant {
        let host = &self.holder.host;
        let given = host.bindings().grant_for(&self.name, |secret| own_secrets.contains(secret));
        recorded.add_given(if self.is_kept_apart { only_restrictions(given, &recorded) } else { given });
        recorded.env.passthrough.retain(|name| !host.holds_secret(name));
        recorded
    }

    /// Its grant without shared secrets, and with no check of its code. Only its restrictions may be relied on.
    pub(crate) fn whole_grant(&self) -> Grant {
        self.grant(self.recorded.clone(), &[])
    }

    /// The shared secrets that are this party's: all if it is alone, else those that it alone declares.
    pub(crate) async fn own_shared_secrets(&self, everyone: &[Arc<Party>]) -> Vec<SecretGrant> {
        let others = || everyone.iter().filter(|other| !self.is_same_code(other));
        let is_alone = others().next().is_none();
        let mut own = Vec::new();
        'secrets: for secret in self.holder.host.bindings().shared_secrets() {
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
            || self.holder.source == other.holder.source
                && location(self).is_some_and(|ours| Some(ours) == location(other))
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

/// The limits, the way to the network, and the methods and paths that narrow an origin which is `recorded`.
fn only_restrictions(given: Grant, recorded: &Grant) -> Grant {
    let mut network = Network { client_certificate: None, ..given.network };
    network.allow.retain(|route| recorded.network.allow.iter().any(|own| own.defeats(route)));
    Grant { network, limits: given.limits, ..Grant::default() }
}
