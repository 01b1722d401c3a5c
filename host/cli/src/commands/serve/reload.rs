//! Serving the new version of a source that changes, if it works.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use greentic_catalog::Filter;
use greentic_document::Severity;
use greentic_mcp::Server;
use greentic_runtime::{Host, Source, Workspace};
use greentic_service::Service;

use crate::output;

/// Files are looked at in turn, since change notifications miss a Kubernetes volume's swapped link, network drives and
/// folders that do not exist yet.
const LOOK_EVERY: Duration = Duration::from_millis(300);
/// An editor or a build writes in several steps.
const SETTLE: Duration = Duration::from_millis(50);

pub(super) struct Reloading {
    pub(super) host: Host,
    pub(super) sources: Vec<String>,
    pub(super) filter: Filter,
    pub(super) server: Arc<Server>,
    pub(super) service: Option<Arc<Service>>,
}

/// Some files, and how each looked.
#[derive(Default, PartialEq)]
struct Snapshot(BTreeMap<PathBuf, Option<(SystemTime, u64)>>);

impl Snapshot {
    /// Also these files. Those that it has already keep their old looks.
    fn with(mut self, files: impl IntoIterator<Item = PathBuf>) -> Self {
        let look = |file: &PathBuf| file.metadata().and_then(|found| Ok((found.modified()?, found.len()))).ok();
        for file in files {
            self.0.entry(file).or_insert_with_key(look);
        }
        self
    }

    /// How the files look once they have changed and then stayed as they are.
    async fn changed(&self) -> Self {
        let again = async |pause| {
            tokio::time::sleep(pause).await;
            let files: Vec<_> = self.0.keys().cloned().collect();
            tokio::task::spawn_blocking(|| Self::default().with(files)).await.expect("looking at files does not panic")
        };
        loop {
            let now = again(LOOK_EVERY).await;
            if now != *self && now == again(SETTLE).await {
                return now;
            }
        }
    }
}

impl Reloading {
    pub(super) fn watch(self, mut serving: Workspace) -> impl Future<Output = ()> {
        let mut seen = Snapshot::default().with(files_of(&serving));
        async move {
            // Components are read when first used. Reading them now means that there is an old version to keep.
            list_problems(&serving).await;
            seen = seen.with(self.referred_to(&serving));
            while !seen.0.is_empty() {
                seen = seen.changed().await;
                match self.load(&serving).await {
                    Ok(fresh) => {
                        self.server.replace(fresh.catalog.filtered(self.filter.clone()));
                        self.service.iter().for_each(|service| service.replace(&fresh));
                        output::note(format_args!("reloaded {}", self.sources.join(", ")));
                        serving = fresh;
                    }
                    Err(error) => output::warning(format_args!("still serving the old version: {error:#}")),
                }
                // A version that failed may be waiting for a file that it names.
                let files: BTreeSet<_> =
                    files_of(&serving).chain(self.files_named_now()).chain(self.referred_to(&serving)).collect();
                seen.0.retain(|file, _| files.contains(file));
                seen = seen.with(files);
            }
        }
    }

    /// Fails if the new version has a fault that the one being served lacks.
    async fn load(&self, serving: &Workspace) -> anyhow::Result<Workspace> {
        let fresh = self.host.load_references(&self.sources).await?;
        let known = faults(serving).await;
        match faults(&fresh).await.into_iter().find(|fault| known.iter().all(|old| old.0 != fault.0)) {
            Some((_, report)) => anyhow::bail!(report),
            None => Ok(fresh),
        }
    }

    /// What the `$ref`s of descriptions lead to, which is known only once their components are made.
    fn referred_to(&self, serving: &Workspace) -> impl Iterator<Item = PathBuf> {
        files_of(serving).flat_map(|file| greentic_generator::inputs_of(&file, self.host.home()))
    }

    fn files_named_now(&self) -> impl Iterator<Item = PathBuf> {
        let inspect = |reference: &String| {
            Source::inspect(&self.host.resolve(reference).ok()?, self.host.home(), &self.host.bindings().trust).ok()
        };
        self.sources.iter().filter_map(inspect).flat_map(|source| source.watched)
    }
}

fn files_of(workspace: &Workspace) -> impl Iterator<Item = PathBuf> {
    workspace.sources.iter().flat_map(|loaded| loaded.source.watched.iter().cloned())
}

async fn list_problems(workspace: &Workspace) -> Vec<greentic_catalog::Failure> {
    let listings = join_all(workspace.sources.iter().map(|loaded| loaded.tools.list())).await;
    listings.into_iter().flat_map(|listing| listing.problems).collect()
}

/// Each without its place, which any edit can move, and then in full. No remote server is asked.
async fn faults(workspace: &Workspace) -> Vec<(String, String)> {
    let mut faults: Vec<_> =
        list_problems(workspace).await.iter().map(|it| (it.message.clone(), it.to_string())).collect();
    let remote: Vec<_> = workspace.servers.iter().map(|server| server.name.clone()).collect();
    for loaded in &workspace.sources {
        let found = loaded.runner.check_all(&loaded.catalog, &remote).await;
        let errors = found.iter().filter(|finding| finding.severity == Severity::Error);
        faults.extend(errors.map(|error| (format!("{}: {}", error.file, error.message), error.to_string())));
    }
    faults
}
