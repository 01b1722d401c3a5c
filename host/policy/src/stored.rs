use std::collections::BTreeMap;
use std::path::PathBuf;

use greentic_document::{Document, child};
use greentic_storage::{Home, check_version, lock, read_if_present, write_private};
use serde_json::json;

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
        let document = self.read()?;
        let reader = Reader { document: &document, folder: &self.path };
        let grants =
            reader.each_key(&child("/sources", source), |name, at| Ok((name.to_owned(), reader.grant(at, &[])?)))?;
        Ok(grants.into_iter().collect())
    }

    /// Replaces all of a source's grants. None at all forgets the source.
    pub fn set(&self, source: &str, grants: &BTreeMap<String, Grant>) -> anyhow::Result<()> {
        let _lock = lock(&self.path)?;
        let mut sources: serde_json::Map<_, _> = self.read()?.typed_at("/sources")?;
        if grants.is_empty() {
            sources.shift_remove(source);
        } else {
            sources.insert(
                source.to_owned(),
                grants.iter().map(|(name, grant)| (name.clone(), grant.to_json())).collect(),
            );
        }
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
