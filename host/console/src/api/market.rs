//! The marketplace: searching it, and enabling an entry. `greentic_adding::enable` says what that may grant.

mod enabling;

use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use greentic_adding::{can_be_enabled, enable};
use greentic_document::Problem;
use greentic_market::{AddedSources, DEFAULT_INDEXES, Found, Index, Listing, Origin, search};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::command_line::command_line;
use super::{Api, json};
use enabling::Enabling;

const PAGE: usize = 30;
/// Of a description in the list.
const SUMMARY_BYTES: usize = 600;
/// An Enable that nobody finishes is undone after this long. A sign-in may take ten minutes.
const PATIENCE: Duration = Duration::from_secs(20 * 60);
const GATHERING: Duration = Duration::from_millis(30);

pub(super) struct Market {
    indexes: Vec<String>,
    /// The latest Enable. There is one at a time, so that two cannot take one name and undo each other.
    enabling: Mutex<Option<Enabling>>,
}

#[derive(Deserialize)]
pub(super) struct Search {
    query: String,
    #[serde(default)]
    skip: usize,
}

/// There is no field for an address, a command, a grant or a secret's source.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wish {
    entry: String,
    name: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Following {
    after: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct Reply {
    /// The id of the question that was shown, so that a key is never taken as the answer to another.
    question: String,
    text: String,
}

impl Market {
    pub(super) fn new(indexes: Vec<String>) -> Self {
        Self { indexes, enabling: Mutex::default() }
    }

    fn latest(&self) -> MutexGuard<'_, Option<Enabling>> {
        self.enabling.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns once all that the Enable had stored is gone.
    pub(super) async fn cancel(&self) {
        let latest = self.latest().clone();
        if let Some(enabling) = latest {
            enabling.cancel().await;
        }
    }

    /// `None` for a name that `greentic add` would take for a flag, a path or an address.
    fn command_for(&self, entry: &str) -> Option<String> {
        let is_plain = entry.starts_with(|c: char| c.is_ascii_alphanumeric())
            && entry.chars().all(|c| c.is_ascii_graphic() || c == ' ')
            && !entry.contains("://");
        let own = self.indexes.iter().filter(|_| self.indexes != DEFAULT_INDEXES);
        let words = ["add", entry].into_iter().chain(own.flat_map(|index| ["--index", index]));
        is_plain.then(|| command_line(&[], words))
    }
}

impl Api {
    pub(super) async fn search_market(&self, Search { query, skip }: Search) -> Result<Value> {
        let indexes = Index::all(&self.market.indexes, &self.host.downloader(), self.host.home())?;
        // A directory is megabytes of JSON, which must not be parsed on the thread that serves the page.
        let searching = move || Handle::current().block_on(search(&indexes, &query));
        let Found { listings, problems } = tokio::task::spawn_blocking(searching).await?;
        let (added, loaded) = (AddedSources::read(self.host.home())?, self.loaded());
        let describe = |Listing { name, kind, publisher, version, description }: &Listing| {
            let is_it = |from: &Origin| matches!(from, Origin::Marketplace { name: entry, .. } if entry == name);
            let added_as = added.iter().find(|(_, added)| is_it(&added.from)).map(|(name, _)| name);
            json!({
                "name": name,
                "kind": kind,
                "publisher": publisher,
                "version": version,
                "description": description[..description.floor_char_boundary(SUMMARY_BYTES)],
                "can_be_enabled": can_be_enabled(kind),
                "command": self.market.command_for(name),
                "added_as": added_as,
                "is_loaded": added_as.is_some_and(|name| loaded.catalog.entries().any(|entry| entry.prefix == *name)),
            })
        };
        let page: Value = listings.iter().skip(skip).take(PAGE).map(describe).collect();
        Ok(json!({"listings": page, "matches": listings.len(), "problems": problems}))
    }

    /// Starts it. The page follows it with [`Self::enabling`].
    pub(super) fn enable(self: &Arc<Self>, Wish { entry, name }: Wish) -> Result<()> {
        let mut latest = self.market.latest();
        let busy = Problem::new("another entry is being enabled").fix("finish or cancel that first");
        ensure!(latest.as_ref().is_none_or(Enabling::is_over), busy);
        let enabling = latest.insert(Enabling::new(&entry, self.market.command_for(&entry))).clone();
        let api = self.clone();
        // Adding reads large descriptions and waits for a person, so it has a thread of its own.
        tokio::task::spawn_blocking(move || {
            let work = async {
                let added = tokio::time::timeout(PATIENCE, api.add_and_load(&entry, name, enabling.clone())).await;
                added.ok().context("it was not finished in time, so nothing was added")?
            };
            Handle::current().block_on(enabling.carry_out(work));
        });
        Ok(())
    }

    /// Returns the new source's name, and a sentence about it.
    async fn add_and_load(&self, entry: &str, name: Option<String>, enabling: Enabling) -> Result<(String, String)> {
        // An added name wins over a file, so it must not be one that this console has as a reference.
        let mut taken = self.references();
        taken.extend(self.loaded().catalog.entries().flat_map(|entry| [entry.prefix.clone(), entry.name.clone()]));
        let addition = enable(&self.host, &self.market.indexes, entry, name, taken, Rc::new(enabling)).await?;
        let name = addition.name().to_owned();
        // The console has every registered server without being told.
        let reference = addition.identity().map(|identity| {
            self.host.keep_apart(&identity);
            Reference::add(self, &name)
        });
        self.reload().await.context("the console cannot load it, so it was not added")?;
        std::mem::forget(reference);
        Ok((name, addition.keep()))
    }

    pub(super) async fn enabling(&self, Following { after }: Following) -> Result<Vec<u8>> {
        let Some(enabling) = self.market.latest().clone() else { return json(()) };
        enabling.progress.wait(after, GATHERING).await;
        json(&*enabling.progress.now())
    }

    pub(super) fn answer_enabling(&self, Reply { question, text }: Reply) -> Result<()> {
        self.market.latest().as_ref().context("nothing is being enabled")?.answer(&question, text)
    }
}

/// One of the console's references, which is taken out again when this is dropped.
struct Reference<'a> {
    api: &'a Api,
    name: &'a str,
}

impl<'a> Reference<'a> {
    fn add(api: &'a Api, name: &'a str) -> Self {
        api.references.lock().unwrap_or_else(PoisonError::into_inner).push(name.to_owned());
        Self { api, name }
    }
}

impl Drop for Reference<'_> {
    fn drop(&mut self) {
        self.api.references.lock().unwrap_or_else(PoisonError::into_inner).retain(|other| other != self.name);
    }
}
