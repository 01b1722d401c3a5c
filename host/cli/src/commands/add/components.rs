//! Granting and recording a pinned copy: a description, a component or a pack.

use std::path::Path;

use greentic_catalog::{CallContext, Failure, Listed, Tool};
use greentic_market::Origin;
use greentic_policy::{Grant, SecretGrant};
use greentic_runtime::{Basis, Host, Proposal};
use serde_json::json;

use super::Adding;
use super::copy::Copy;
use super::dialogue::with_spinner;
use super::draft::Draft;
use crate::commands::allow::describe::describe;
use crate::commands::serve::client_config::variables_of;
use crate::grants::{self, Workload};
use crate::output;

impl Adding {
    pub(super) async fn add_components(&mut self, from: Origin, copy: Copy, name: &str) -> anyhow::Result<()> {
        self.grant_and_finish(self.begin(from, name)?, &copy, Grant::default()).await
    }

    /// `settled` is what earlier questions have added to the operator's flags.
    pub(super) async fn grant_and_finish(&self, mut draft: Draft, copy: &Copy, settled: Grant) -> anyhow::Result<()> {
        let path = copy.write(&draft.folder(), &draft.name)?;
        draft.added.copy = path.file_name().map(|file| Path::new(&draft.name).join(file));
        let mut options = self.args.grants.options(Workload::OneCall)?;
        options.bindings.grants.push((None, settled));
        let workspace = grants::load(&Host::new(options), &[path.to_string_lossy()]).await?;
        let listed = with_spinner("Reading its tools".to_owned(), workspace.catalog.list()).await;
        listed.problems.into_iter().next().map_or(Ok(()), Err)?;
        let (source, mut proposals) = (&workspace.sources[0], Vec::new());
        for (component, mut asks) in source.asks().await {
            // One of an API's ways of signing in has been chosen, and the others are not missing.
            let in_force = component.grant().await.map_err(Failure::from)?;
            asks.secrets.retain(|secret| copy.description.is_none() || in_force.secret(&secret.name).is_some());
            let mut proposal = Proposal::new(component, asks, Basis::Command).await.map_err(Failure::from)?;
            self.ask_for_secrets(&mut draft, &mut proposal).await?;
            proposal.pin_secrets()?;
            proposals.push(proposal);
        }
        output::note(describe(source, &proposals, None));
        let tools: Vec<&Tool> = listed.tools.iter().map(|listed| &*listed.tool).collect();
        self.record(&mut draft, &tools).await?;
        proposals.iter().try_for_each(Proposal::record)?;
        with_spinner("Checking it".to_owned(), try_out(&draft.name, draft.added.probe.as_deref())).await?;
        self.finish(draft, &tools, proposals.iter().flat_map(|proposal| variables_of(&proposal.grant)).collect()).await
    }

    async fn ask_for_secrets(&self, draft: &mut Draft, proposal: &mut Proposal) -> anyhow::Result<()> {
        let unbound = proposal.unbound_secrets();
        for secret in &unbound {
            let mut key = if unbound.len() == 1 { self.given_key().await? } else { None };
            if key.is_none() && self.dialogue.is_asking {
                let reach: Vec<_> = proposal.grant.network.allow.iter().map(ToString::to_string).collect();
                let words = secret.description.as_deref().unwrap_or_default();
                output::note(format_args!(
                    "`{}` asks for a secret, for {}. {words}",
                    proposal.component().name(),
                    reach.join(", ")
                ));
                key = self.dialogue.ask_hidden(&format!("{} (not shown; Enter for none):", secret.name)).await?;
            }
            if let Some(key) = key {
                let stored_as = format!("{}.{}", proposal.component().name(), secret.name);
                proposal
                    .grant
                    .secrets
                    .push(SecretGrant::new(&secret.name, self.keep_secret(draft, &stored_as, &key).await?));
            }
        }
        Ok(())
    }
}

/// Loads an added source as any later command will, with no flags, and calls its `probe`. Returns its tools.
pub(crate) async fn try_out(name: &str, probe: Option<&str>) -> anyhow::Result<Vec<Listed>> {
    let host = Host::new(greentic_runtime::HostOptions {
        slots: 16,
        ..greentic_runtime::HostOptions::new(greentic_storage::Home::from_env()?)
    });
    let catalog = host.load_references(&[name]).await?.catalog;
    let mut tools = Vec::new();
    for entry in catalog.entries().filter(|entry| entry.prefix == name) {
        // A server's list may come from the cache, which would not show that it is down.
        entry.prepare().await?;
        let listed =
            |tool: &std::sync::Arc<Tool>| Listed { name: tool.name.clone(), entry: entry.clone(), tool: tool.clone() };
        tools.extend(entry.tools().await?.iter().map(listed));
    }
    if let Some(Listed { entry, tool, .. }) = tools.iter().find(|listed| Some(&*listed.name) == probe) {
        entry.call(tool, &json!({}), &CallContext::default()).await?;
    }
    Ok(tools)
}
