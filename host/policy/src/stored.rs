use std::collections::BTreeMap;
use std::path::PathBuf;

use greentic_document::{Document, child};
use greentic_storage::{Home, check_version, lock, read_if_present, write_private};
use serde_json::{Map, Value, json};

use crate::Grant;
use crate::file::Reader;

const FORMAT_VERSION: u64 = 1;

/// The grants that `greentic allow` recorded, by source and component.
pub struct StoredGrants {
    path: PathBuf,
}

impl StoredGrants {
    pub fn new(home: &Home) -> Self {
        Self { path: home.config.join("grants.json") }
    }

    /// `source` is a canonical path or an OCI repository.
    pub fn get(&self, source: &str) -> anyhow::Result<BTreeMap<String, Grant>> {
        self.of_source(&self.read()?, source)
    }

    /// Those of every source.
    pub fn all(&self) -> anyhow::Result<Vec<Grant>> {
        let (document, mut grants) = (self.read()?, Vec::new());
        for source in document.value["sources"].as_object().into_iter().flat_map(Map::keys) {
            grants.extend(self.of_source(&document, source)?.into_values());
        }
        Ok(grants)
    }

    fn of_source(&self, document: &Document, source: &str) -> anyhow::Result<BTreeMap<String, Grant>> {
        let reader = Reader { document, folder: &self.path };
        let grants =
            reader.each_key(&child("/sources", source), |name, at| Ok((name.to_owned(), reader.grant(at, &[])?)))?;
        Ok(grants.into_iter().collect())
    }

    pub fn set(&self, source: &str, component: &str, grant: &Grant) -> anyhow::Result<()> {
        self.change(|sources| {
            sources.entry(source.to_owned()).or_default().extend([(component.to_owned(), grant.to_json())])
        })
    }

    pub fn remove(&self, source: &str) -> anyhow::Result<()> {
        self.change(|sources| drop(sources.remove(source)))
    }

    fn change(&self, edit: impl FnOnce(&mut BTreeMap<String, Map<String, Value>>)) -> anyhow::Result<()> {
        let _lock = lock(&self.path)?;
        let mut sources = self.read()?.typed_at("/sources")?;
        edit(&mut sources);
        write_private(&self.path, &serde_json::to_vec_pretty(&json!({"version": FORMAT_VERSION, "sources": sources}))?)
    }

    fn read(&self) -> anyhow::Result<Document> {
        let Some(bytes) = read_if_present(&self.path)? else {
            return Ok(Document::from_value(self.path.display(), json!({})));
        };
        let document = Document::from_bytes(self.path.display(), bytes)?;
        check_version(&self.path, document.value["version"].as_u64(), FORMAT_VERSION)?;
        Ok(document)
    }
}
