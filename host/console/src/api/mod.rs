//! Everything that the page can ask for.

mod approvals;
mod calls;
mod command_line;
mod health;
mod secrets;
mod servers;
mod snippets;
mod sources;
mod tools;

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use greentic_catalog::Catalog;
use greentic_runtime::{Host, LoadedSource, Workspace};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::feed::Feed;

/// What the console shows.
pub struct Subject {
    pub host: Host,
    /// The sources, as they were typed.
    pub references: Vec<String>,
    /// Loaded from `references`.
    pub workspace: Workspace,
    /// The flags that give a shell command the host's grants.
    pub flags: Vec<String>,
}

pub(crate) struct Api {
    host: Host,
    references: Mutex<Vec<String>>,
    flags: Vec<String>,
    loaded: Mutex<Arc<Loaded>>,
    feed: Feed,
}

struct Loaded {
    workspace: Workspace,
    /// Unlike the workspace's own, this has every registered server.
    catalog: Catalog,
    search: tools::Search,
    /// Of the sources' files when they were read.
    stamps: health::Stamps,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct Cursor {
    after: Option<usize>,
}

impl Api {
    pub(crate) fn new(Subject { host, references, workspace, flags }: Subject) -> Self {
        let (references, loaded) = (Mutex::new(references), Mutex::new(Loaded::new(workspace)));
        Self { host, references, flags, loaded, feed: Feed::default() }
    }

    pub(crate) async fn act(&self, action: &str, body: &[u8]) -> Result<Vec<u8>> {
        match action {
            "ping" => json(()),
            "tools" => self.tools().await,
            "tools/search" => json(self.search_tools(parse(body)?).await?),
            "tool" => json(self.loaded().catalog.find(&parse::<Named>(body)?.name).await?.to_tool()),
            "snippets" => json(self.snippets(parse(body)?).await?),
            "call" => json(self.call(parse(body)?).await?),
            "flows" => json(self.flows()),
            "flow" => json(self.graph(&parse(body)?)?),
            "run" => json(self.run(parse(body)?).await?),
            "run/abandon" => parse(body).map(|Named { name }| self.abandon(&name)).and_then(json),
            "events" => json(self.feed.news(parse::<Cursor>(body)?.after).await),
            "approvals" => json(self.approvals().await?),
            "approval" => json(self.approval(parse(body)?).await?),
            "approval/decide" => json(self.decide(parse(body)?).await?),
            "sources" => json(self.sources().await),
            "doctor" => json(self.health().await),
            "reload" => json(self.reload().await?),
            "servers" => json(self.servers()?),
            "server/add" => json(self.add_server(parse(body)?).await?),
            "server/edit" => json(self.edit_server(parse(body)?).await?),
            "server/remove" => json(self.remove_server(parse::<Named>(body)?.name).await?),
            "server/test" => json(self.test_server(&parse::<Named>(body)?.name).await?),
            "server/refresh" => json(self.refresh_server(&parse::<Named>(body)?.name).await?),
            "secrets" => json(self.secrets().await?),
            "secret/set" => json(self.set_secret(parse(body)?).await?),
            "secret/remove" => json(self.remove_secret(parse::<Named>(body)?.name).await?),
            _ => bail!("there is no action `{action}`"),
        }
    }

    fn loaded(&self) -> Arc<Loaded> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn references(&self) -> Vec<String> {
        self.references.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Calls in flight finish with what they have, and a source that is now broken leaves everything as it was.
    async fn reload(&self) -> Result<()> {
        let loaded = Loaded::new(self.host.load_references(&self.references()).await?);
        *self.loaded.lock().unwrap_or_else(PoisonError::into_inner) = loaded;
        self.feed.announce_reload();
        Ok(())
    }
}

impl Loaded {
    fn new(workspace: Workspace) -> Arc<Self> {
        let entries = workspace.sources.iter().flat_map(|loaded| loaded.tools.entries()).chain(&workspace.servers);
        let (catalog, stamps) = (Catalog::new(entries.cloned()), health::Stamps::of(&workspace));
        Arc::new(Self { catalog, search: tools::Search::default(), stamps, workspace })
    }

    fn source(&self, name: &str) -> Result<&LoadedSource> {
        let found = self.workspace.sources.iter().find(|loaded| loaded.source.name == name);
        found.with_context(|| format!("there is no source `{name}`"))
    }
}

/// The parser's own message may quote a value, and some are secrets.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).ok().context("the request is not what this action takes")
}

fn json(reply: impl Serialize) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&reply)?)
}
