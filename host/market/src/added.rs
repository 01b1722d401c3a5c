//! The record of what has been added, in `added.json`. Grants, secrets and servers stay in their own files.

use std::path::{Path, PathBuf};

use greentic_document::{Document, Problem, did_you_mean};
use greentic_storage::{Home, check_version, lock, read_if_present, write_private};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Access, Client};

const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Added {
    pub from: Origin,
    /// The pinned copy, below the folder of all copies. An MCP server has none, and is in the server registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<PathBuf>,
    pub access: Access,
    /// The tools that only read, and still need an approval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guarded: Vec<String>,
    /// A tool that reads with no arguments, by which `greentic list` tries the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<String>,
    /// The names in the secret store that were made for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<ClientEntry>,
}

/// Where `greentic update` looks for a newer version.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Url(String),
    File(PathBuf),
    Oci(String),
    Marketplace {
        name: String,
        index: String,
        version: String,
    },
    /// An MCP server's endpoint or command, of which no copy can be kept.
    Server,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClientEntry {
    pub client: Client,
    pub file: PathBuf,
}

impl Added {
    pub fn new(from: Origin) -> Self {
        let (copy, access, guarded, probe, secrets, clients) = Default::default();
        Self { from, copy, access, guarded, probe, secrets, clients }
    }
}

/// By name. A URL that has been used as a source is here too, under that URL.
#[derive(Default)]
pub struct AddedSources {
    copies: PathBuf,
    sources: IndexMap<String, Added>,
}

impl AddedSources {
    pub fn path(home: &Home) -> PathBuf {
        home.config.join("added.json")
    }

    /// Where the copies are kept, each source's in a folder of its own.
    pub fn copies(home: &Home) -> PathBuf {
        home.data.join("sources")
    }

    pub fn read(home: &Home) -> anyhow::Result<Self> {
        let path = Self::path(home);
        let Some(bytes) = read_if_present(&path)? else { return Ok(Self::default()) };
        let document = Document::from_bytes(path.display(), bytes)?;
        check_version(&path, document.value["version"].as_u64(), FORMAT_VERSION)?;
        // A source is known by its real path, so that is the form in which copies are compared.
        let copies = Self::copies(home);
        Ok(Self { copies: copies.canonicalize().unwrap_or(copies), sources: document.typed_at("/sources")? })
    }

    /// Records `added` under `name` or, with `None`, forgets that name.
    pub fn set(home: &Home, name: &str, added: Option<&Added>) -> anyhow::Result<()> {
        let path = Self::path(home);
        let _lock = lock(&path)?;
        let mut sources = Self::read(home)?.sources;
        let had = match added {
            Some(added) => sources.insert(name.to_owned(), added.clone()),
            None => sources.shift_remove(name),
        };
        if had.is_none() && added.is_none() {
            return Ok(());
        }
        write_private(&path, format!("{:#}\n", json!({"version": FORMAT_VERSION, "sources": sources})).as_bytes())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Added)> {
        self.sources.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Added> {
        self.sources.get(name)
    }

    /// As [`Self::get`], with a did-you-mean.
    pub fn find(&self, name: &str) -> Result<&Added, Problem> {
        self.get(name).ok_or_else(|| {
            let fix = match self.sources.is_empty() {
                true => "add a source with `greentic add`".to_owned(),
                false => did_you_mean(name, self.sources.keys().map(String::as_str)),
            };
            Problem::new(format!("no source `{name}` has been added")).fix(fix)
        })
    }

    pub fn copy_of(&self, added: &Added) -> Option<PathBuf> {
        Some(self.copies.join(added.copy.as_ref()?))
    }

    /// What `name` stands for as a source: the path of its copy, or `mcp:NAME`.
    pub fn reference_for(&self, name: &str) -> Option<String> {
        let copy = self.copy_of(self.get(name)?);
        Some(copy.map_or_else(|| format!("mcp:{name}"), |copy| copy.display().to_string()))
    }

    /// The source whose copy is at this real path.
    pub fn at(&self, identity: &str) -> Option<(&String, &Added)> {
        self.iter().find(|(_, added)| self.copy_of(added).is_some_and(|copy| copy == Path::new(identity)))
    }
}
