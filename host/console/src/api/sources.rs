//! What the sources hold, ask for and are granted.

use anyhow::{Result, anyhow};
use greentic_flow::Graph;
use greentic_runtime::LoadedSource;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Api;

#[derive(Deserialize)]
pub(super) struct FlowName {
    pub source: String,
    pub id: String,
}

impl Api {
    pub(super) fn flows(&self) -> Vec<Value> {
        let describe = |loaded: &LoadedSource, id: &str| {
            let summary = loaded.flows.graph(id).ok().and_then(|graph| graph.description.or(graph.title));
            json!({"source": loaded.source.name, "id": id, "summary": summary})
        };
        let loaded = self.loaded();
        loaded.workspace.sources.iter().flat_map(|each| each.flows.ids().map(|id| describe(each, id))).collect()
    }

    pub(super) fn graph(&self, flow: &FlowName) -> Result<Graph> {
        self.loaded().source(&flow.source)?.flows.graph(&flow.id).map_err(|faults| anyhow!("{faults}"))
    }

    pub(super) async fn sources(&self) -> Vec<Value> {
        let (loaded, mut sources) = (self.loaded(), Vec::new());
        for each in &loaded.workspace.sources {
            let access = greentic_doctor::access(&self.host, each, &mut Vec::new()).await;
            let source = &each.source;
            sources.push(json!({
                "name": source.name,
                "kind": source.kind,
                "version": source.version,
                "identity": source.identity,
                "access": access,
                "grant": self.grant_command(each).await,
            }));
        }
        sources
    }
}
