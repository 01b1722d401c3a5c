//! A tool's `_meta` without what only a host reads.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::{Operation, Tool};

/// Generated components repeat these on every tool. Any other key may mean something to a client, and is kept.
const FOR_HOSTS: [&str; 3] = ["secret_requirements", "oauth_scopes", Operation::META_KEY];

pub struct ListedMeta<'a>(&'a Map<String, Value>);

impl Tool {
    /// The meta for a client, if there is any.
    pub fn listed_meta(&self) -> Option<ListedMeta<'_>> {
        Some(ListedMeta(&self.meta)).filter(|meta| meta.entries().next().is_some())
    }
}

impl ListedMeta<'_> {
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.iter().filter(|(key, _)| !FOR_HOSTS.contains(&key.as_str()))
    }
}

impl Serialize for ListedMeta<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        writer.collect_map(self.entries())
    }
}
