//! What a run reports about each of its nodes.

use std::sync::Arc;

use greentic_catalog::Failure;
use serde::{Deserialize, Serialize};

/// A node of the flow itself that has run. Sub-flows' nodes are in the trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeSummary {
    pub node_id: Arc<str>,
    /// What a call names, or else the kind of node.
    pub component: Arc<str>,
    pub status: NodeStatus,
    pub duration_ms: u64,
    #[serde(skip)]
    pub failure: Option<Box<Failure>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeStatus {
    Ok,
    Skipped,
    Error,
}
