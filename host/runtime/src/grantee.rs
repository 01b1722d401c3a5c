//! A grantee is anything that can hold a grant: a component, the built-in tools or a flow's agent.

use std::sync::{Arc, OnceLock};

use greentic_builtin::{Builtin, LOCAL};
use greentic_catalog::{Replies, Tool, ToolList};
use greentic_document::Problem;
use greentic_generator::replies_in;
use greentic_pack::Contents;
use greentic_policy::{Code, Grant, Hints, Network, SecretGrant};
use greentic_sandbox::{Component, Fault, Usage, World};

use crate::described::Described;
use crate::recorded_grant::{FoundCode, Holder};

pub(crate) struct Grantee {
    /// The name that flows and bindings use for this grantee.
    pub(crate) name: String,
    pub(crate) holder: Holder,
    /// The recorded grant at load time, whatever code it was given to. Never take a permission from it.
    pub(crate) recorded: Grant,
    /// See [`crate::Host::keep_apart`].
    pub(crate) is_kept_apart: bool,
    /// The code of its source's flows.
    pub(crate) flows: FoundCode,
    /// Absent for the built-in tools and the agent.
    pub(crate) declaration: Option<greentic_pack::Component>,
    /// The hints that others give for this grantee: its flows, or a source that contains nothing else.
    pub(crate) attributed: Hints,
    /// The assets of the source that this grantee is used in.
    pub(crate) assets: greentic_pack::Assets,
    pub(crate) opened: OnceLock<Result<(Component, Hints), Fault>>,
    /// The reply schemas of a generated component. They are set when the component is read.
    pub(crate) replies: Arc<OnceLock<Option<Arc<Replies>>>>,
}

/// What one grantee makes of the secrets that were bound without naming a component.
#[derive(Default)]
pub(crate) struct SharedSecrets {
    /// The secrets that go to the grantee: all of them if it is the only one, or else those that only it declares.
    own: Vec<SecretGrant>,
    /// The secrets that go to nobody, because nobody declares them.
    stray: Vec<SecretGrant>,
}

impl Grantee {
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
                let (code, found) = match declaration.contents(&home, &warn)? {
                    Contents::Wasm(wasm) => {
                        let found = replies_in(&wasm);
                        (greentic_sandbox::Code::Wasm(wasm), found)
                    }
                    Contents::Generated(mut parts) => {
                        let (digest, found) = (parts.digest(), Some(parts.take_replies()));
                        (greentic_sandbox::Code::Planned(digest, Arc::new(Described(parts))), found)
                    }
                };
                replies.get_or_init(|| found.map(Arc::new));
                Ok(code)
            };
            Ok((Component::new(self.holder.host.sandbox().clone(), usage, read), hints))
        };
        self.opened.get_or_init(open).as_ref().map(Some).map_err(Fault::clone)
    }

    pub(crate) fn component(&self) -> Result<Option<&Component>, Fault> {
        Ok(self.opened()?.map(|(component, _)| component))
    }

    /// Attaches the reply schemas to `tools`, since the cached tool list does not hold them.
    pub(crate) fn add_replies(&self, tools: &[Arc<Tool>]) {
        let Some(Some(replies)) = self.replies.get() else { return };
        for tool in tools {
            tool.replies.get_or_init(|| replies.clone());
        }
    }

    /// Returns all that this grantee asks for. Its own declarations come first, since they say where each secret goes.
    pub(crate) async fn asks(&self) -> Result<Hints, Fault> {
        let mut hints = Hints::default();
        if let Some((component, manifest)) = self.opened()? {
            hints = component.hints().await?;
            hints.add(manifest);
        }
        hints.add(&self.attributed);
        Ok(hints)
    }

    /// Returns the grantee's tools, or `None` if it cannot be loaded.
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
        Ok(FoundCode::known(match component.digest().await? {
            None => Code::Description,
            Some(digest) => Code::Exact { digest, signers: declaration.signers() },
        }))
    }

    /// Returns `recorded` with the bindings' grant added. Of the shared secrets, only the grantee's own are included.
    pub(crate) fn grant(&self, mut recorded: Grant, shared: &SharedSecrets) -> Grant {
        let host = &self.holder.host;
        let given = host.bindings().grant_for(&self.name, |secret| shared.own.contains(secret));
        let given = Grant { stray_secrets: shared.stray.clone(), ..given };
        recorded.add_given(if self.is_kept_apart { only_restrictions(given, &recorded) } else { given });
        recorded.env.passthrough.retain(|name| !host.holds_secret(name));
        recorded
    }

    /// Returns the grant without shared secrets, and without checking the code. Only its restrictions may be relied on.
    pub(crate) fn whole_grant(&self) -> Grant {
        self.grant(self.recorded.clone(), &SharedSecrets::default())
    }

    /// Sorts out the secrets that were bound without naming a component.
    pub(crate) async fn shared_secrets(&self, everyone: &[Arc<Grantee>]) -> SharedSecrets {
        let others = || everyone.iter().filter(|other| !self.is_same_code(other));
        let is_alone = others().next().is_none();
        // Looking for a stray secret reads the other components, and it matters only to one that uses secrets.
        let uses_secrets = async || self.asks().await.is_ok_and(|hints| !hints.secrets.is_empty());
        let mut shared = SharedSecrets::default();
        'secrets: for secret in self.holder.host.bindings().shared_secrets() {
            let may_be_own = is_alone || self.declares(secret).await == Some(true);
            if !may_be_own && !uses_secrets().await {
                continue;
            }
            for other in others() {
                if other.declares(secret).await != Some(false) {
                    continue 'secrets;
                }
            }
            let list = if may_be_own { &mut shared.own } else { &mut shared.stray };
            list.push(secret.clone());
        }
        shared
    }

    /// Whether both grantees run the same code, as when several items of a tool map name one file.
    fn is_same_code(&self, other: &Self) -> bool {
        let location = |grantee: &Self| grantee.declaration.as_ref().map(greentic_pack::Component::location);
        std::ptr::eq(self, other)
            || self.holder.source == other.holder.source
                && location(self).is_some_and(|ours| Some(ours) == location(other))
    }

    /// Whether this grantee declares `secret`. Returns `None` if it cannot be loaded, since the secret may be meant for
    /// it and must not go to another.
    pub(crate) async fn declares(&self, secret: &SecretGrant) -> Option<bool> {
        match self.asks().await {
            Ok(hints) => Some(secret.is_among(&hints.secrets)),
            Err(fault) => (fault.code == "placeholder").then_some(false),
        }
    }
}

/// Keeps only the restrictions in `given`: its limits, its connection settings, and the methods and paths that narrow
/// an origin in `recorded`.
fn only_restrictions(given: Grant, recorded: &Grant) -> Grant {
    let mut network = Network { client_certificate: None, ..given.network };
    network.allow.retain(|route| recorded.network.allow.iter().any(|own| own.defeats(route)));
    Grant { network, limits: given.limits, ..Grant::default() }
}
