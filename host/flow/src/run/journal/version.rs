//! A flow and its sub-flows as text, so that a run can finish on them after their files have changed.

use std::sync::Arc;

use greentic_document::Document;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::read::Flows;
use crate::run::pause::apart;

#[derive(Serialize, Deserialize)]
struct StoredFlow {
    id: String,
    tags: Vec<String>,
    file: String,
    /// For the lines that errors quote. A pack may have changed the value since it was read from this.
    text: String,
    #[serde(deserialize_with = "apart")]
    value: Value,
}

impl Flows {
    /// `flow` and all that it may call, for [`Self::from_stored`].
    pub fn to_stored(&self, flow: &str) -> String {
        let needed = self.with_subflows(Some(flow));
        // They keep their order, on which the fingerprint of a saved run depends.
        let stored = self.ids().filter_map(|id| {
            let document = &needed.iter().find(|parsed| parsed.flow.id == id)?.flow.document;
            let (file, text, value) = (document.file().to_owned(), document.text().to_owned(), document.value.clone());
            Some(StoredFlow { id: id.to_owned(), tags: self.given_tags(id).to_vec(), file, text, value })
        });
        serde_json::to_string(&stored.collect::<Vec<_>>()).expect("a document serialises")
    }

    pub fn from_stored(stored: &str) -> anyhow::Result<Self> {
        let restore = |StoredFlow { id, tags, file, text, value }| {
            let mut document =
                Document::from_bytes(&file, text).unwrap_or_else(|_| Document::from_value(file, Value::Null));
            document.value = value;
            (id, tags, Arc::new(document))
        };
        Ok(Self::new(serde_json::from_str::<Vec<_>>(stored)?.into_iter().map(restore)))
    }
}
