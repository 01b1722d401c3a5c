//! What is wrong with the sources: as they were loaded, as they now are on disk, and in their secrets.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use greentic_doctor::{Finding, Report};
use greentic_document::{Diagnostic, Problem};
use greentic_runtime::{LoadedSource, Workspace};
use serde_json::{Value, json};

use super::Api;
use super::secrets::SecretUse;

/// Each file of the sources, with its time and length if it exists.
pub(super) struct Stamps(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl Stamps {
    pub(super) fn of(workspace: &Workspace) -> Self {
        let files = workspace.sources.iter().flat_map(|loaded| &loaded.source.watched);
        Self(files.map(|file| (file.clone(), stamp(file))).collect())
    }

    fn are_stale(&self) -> bool {
        self.0.iter().any(|(file, then)| stamp(file) != *then)
    }
}

fn stamp(file: &Path) -> Option<(SystemTime, u64)> {
    let about = file.metadata().ok()?;
    Some((about.modified().ok()?, about.len()))
}

impl Api {
    /// The findings, each with the name of its source where that can be told.
    pub(super) async fn health(&self) -> Value {
        let loaded = self.loaded();
        let mut findings = greentic_doctor::check(&self.host, &loaded.workspace).await;
        let is_stale = loaded.stamps.are_stale();
        if is_stale {
            let on_disk = match self.host.load_references(&self.references()).await {
                Ok(workspace) => greentic_doctor::check(&self.host, &workspace).await,
                Err(error) => Report::of_error("the sources", &error).findings,
            };
            findings = [on_disk.into_iter().filter(|fresh| !findings.contains(fresh)).collect(), findings].concat();
        }
        let (secret_faults, unreadable) = self.unreadable_secrets().await;
        findings.extend(secret_faults);
        findings.sort_by_key(|finding| finding.severity);

        let describe = |finding: &Diagnostic| {
            let owner = loaded.workspace.sources.iter().find(|source| holds(source, &finding.file));
            let mut described = json!(Finding::from(finding));
            described["source"] = json!(owner.map(|loaded| &loaded.source.name));
            described
        };
        let findings: Vec<_> = findings.iter().map(describe).collect();
        json!({"findings": findings, "is_stale": is_stale, "unreadable": unreadable})
    }

    /// The doctor only looks for a stored secret's name. This opens each one in use, and also returns those that fail.
    async fn unreadable_secrets(&self) -> (Vec<Diagnostic>, Vec<String>) {
        let (uses, store) = (self.secret_uses().await, self.host.secrets().store().clone());
        let check = move || {
            let stored = store.list().unwrap_or_default();
            // The doctor has reported a component's secret that is not stored at all.
            let is_news = |it: &SecretUse| it.is_servers || stored.iter().any(|secret| secret.name == it.name);
            let fault = |SecretUse { name, user, place, .. }| {
                let Problem { message, fix } = Problem::of(&store.check_readable(&name).err()?);
                let message = format!("`{user}` uses the stored secret `{name}`, which cannot be read: {message}");
                Some((Diagnostic { fix, ..Diagnostic::new("unreadable-secret", place, message) }, name))
            };
            uses.into_iter().filter(is_news).filter_map(fault).unzip()
        };
        tokio::task::spawn_blocking(check).await.unwrap_or_default()
    }
}

/// A finding names a file, a source or a component.
fn holds(loaded: &LoadedSource, file: &str) -> bool {
    let source = &loaded.source;
    let path = Path::new(file).canonicalize().or_else(|_| std::path::absolute(file));
    [&source.identity, &source.name].iter().any(|own| *own == file)
        || path.is_ok_and(|path| path.starts_with(&source.identity) || source.watched.contains(&path))
        || loaded.components.iter().any(|component| component.name() == file)
}
