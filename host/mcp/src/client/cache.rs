//! A server's tools between runs, so that listing them starts and dials nothing.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use greentic_catalog::{Tool, ToolList};
use greentic_egress::Gate;
use greentic_policy::{ExposeSecret, ServerBinding};
use greentic_storage::{Home, write_cache};
use serde::{Deserialize, Serialize};
use serde_json::json;

const FORMAT_VERSION: u32 = 1;

/// A tool list, and when the server gave it.
#[derive(Clone)]
pub(super) struct Dated {
    pub(super) tools: Arc<ToolList>,
    pub(super) listed_at: SystemTime,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    key: String,
    listed_at: SystemTime,
    tools: Vec<Arc<Tool>>,
}

pub(super) struct ListCache {
    path: PathBuf,
    key: String,
}

impl ListCache {
    pub(super) fn path(home: &Home, server: &ServerBinding) -> PathBuf {
        let place = json!([server.name, server.location()]).to_string();
        home.cache.join("servers").join(format!("{}.json", &blake3::hash(place.as_bytes()).to_hex()[..32]))
    }

    /// A list is good only for the same binding with the same credentials, since it may depend on who asks.
    pub(super) async fn open(home: &Home, server: &ServerBinding, gate: &Gate) -> Self {
        let mut bound = server.clone();
        bound.grant.limits = Default::default();
        let mut key = vec![bound.to_json(), json!(server.grant.env.values())];
        for secret in &gate.grant().secrets {
            let identity = gate.egress().secrets().identity(&secret.source).await;
            key.push(json!(identity.as_ref().map(ExposeSecret::expose_secret)));
        }
        Self { path: Self::path(home, server), key: blake3::hash(json!(key).to_string().as_bytes()).to_string() }
    }

    pub(super) fn read(&self) -> Option<Dated> {
        let stored: Stored = serde_json::from_slice(&std::fs::read(&self.path).ok()?).ok()?;
        let dated = Dated { tools: Arc::new(stored.tools.into_iter().collect()), listed_at: stored.listed_at };
        (stored.version == FORMAT_VERSION && stored.key == self.key).then_some(dated)
    }

    /// A cache that cannot be written only costs time.
    pub(super) fn write(self, dated: &Dated) {
        let stored =
            Stored { version: FORMAT_VERSION, key: self.key, listed_at: dated.listed_at, tools: dated.tools.to_vec() };
        if let Ok(bytes) = serde_json::to_vec(&stored) {
            write_cache(&self.path, &bytes).ok();
        }
    }
}
