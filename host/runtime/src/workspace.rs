use std::sync::Arc;

use greentic_catalog::{Catalog, Entry};
use greentic_document::Diagnostic;
use greentic_flow::{Flows, Runner};
use greentic_pack::Source;
use greentic_policy::{Hints, normal_name};

use crate::LoadedComponent;

/// Sources under the host's bindings. Components are read, and servers connected, when they are first used.
pub struct Workspace {
    /// What is served: each source's components and flows, then the servers that the bindings or a reference name.
    pub catalog: Catalog,
    pub sources: Vec<LoadedSource>,
    /// Every server that a flow may call: those of the bindings, then those of the registry.
    pub servers: Vec<Arc<Entry>>,
    pub warnings: Vec<Diagnostic>,
}

pub struct LoadedSource {
    pub source: Source,
    /// This source's part of the workspace's catalog.
    pub tools: Catalog,
    /// What its flows can call: its components, then `local`, then the servers.
    pub catalog: Catalog,
    pub flows: Flows,
    pub runner: Arc<Runner>,
    pub components: Vec<LoadedComponent>,
    pub(crate) local: LoadedComponent,
    pub(crate) agent: LoadedComponent,
}

impl LoadedSource {
    /// Everything that can hold a grant: the components, and `local` and `agent` if a flow uses them.
    pub fn grantees(&self) -> Vec<&LoadedComponent> {
        let used = self.flows.uses(None).components;
        let is_used = |built_in: &&LoadedComponent| {
            used.contains(built_in.name())
                && self.components.iter().all(|component| component.name() != built_in.name())
        };
        self.components.iter().chain([&self.local, &self.agent].into_iter().filter(is_used)).collect()
    }

    /// What each grantee that can be loaded asks for.
    ///
    /// The source's own hints name no component. What no component claims for itself is put to those that say
    /// nothing of that kind or, if all do, to all.
    pub async fn asks(&self) -> Vec<(&LoadedComponent, Hints)> {
        self.asks_of(|_| true).await
    }

    /// As [`Self::asks`], loading only the grantees that are `wanted`.
    pub async fn asks_of(&self, wanted: impl Fn(&str) -> bool) -> Vec<(&LoadedComponent, Hints)> {
        let mut grantees = self.grantees();
        // The source's hints cannot be shared out without hearing everyone.
        grantees.retain(|grantee| wanted(grantee.name()) || self.source.hints != Hints::default());
        let own = futures::future::join_all(grantees.iter().map(|grantee| grantee.asks())).await;
        let mut asks: Vec<_> =
            grantees.into_iter().zip(own).filter_map(|(grantee, own)| Some((grantee, own.ok()?))).collect();
        let shared = &self.source.hints;
        share_out(&mut asks, &shared.network, |hints| &mut hints.network, String::clone);
        share_out(&mut asks, &shared.env, |hints| &mut hints.env, String::clone);
        share_out(&mut asks, &shared.secrets, |hints| &mut hints.secrets, |secret| normal_name(&secret.name));
        asks.retain(|(grantee, _)| wanted(grantee.name()));
        asks
    }
}

fn share_out<T: Clone>(
    asks: &mut [(&LoadedComponent, Hints)],
    shared: &[T],
    part: impl Fn(&mut Hints) -> &mut Vec<T>,
    key: impl Fn(&T) -> String,
) {
    let mut parts: Vec<_> = asks.iter_mut().map(|(_, hints)| part(hints)).collect();
    let claimed: Vec<String> = parts.iter().flat_map(|part| part.iter().map(&key)).collect();
    let some_are_silent = parts.iter().any(|part| part.is_empty());
    for part in parts.iter_mut().filter(|part| part.is_empty() || !some_are_silent) {
        part.extend(shared.iter().filter(|item| !claimed.contains(&key(item))).cloned());
    }
}
