//! What a run reports about each of its nodes.

use std::sync::Arc;

use greentic_catalog::Failure;
use serde::{Deserialize, Serialize};

use super::{InnerFailure, Items};
use crate::model::{Action, Node};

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
    /// The first hundred of its items that failed, and of the failures that its sub-flows went on from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inner_failures: Vec<InnerFailure>,
    /// Set for a fan-out in which an item failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<Box<Items>>,
}

impl NodeSummary {
    /// For a node that took no time, and in which nothing failed.
    pub(super) fn of(node: &Node, status: NodeStatus) -> Self {
        let component = if let Action::Call(call) = &node.action { &call.label } else { &node.kind }.clone();
        let node_id = node.id.clone();
        Self { node_id, component, status, duration_ms: 0, failure: None, inner_failures: Vec::new(), items: None }
    }

    /// Whether it failed, or went on from a failure inside it.
    pub fn has_failures(&self) -> bool {
        self.status == NodeStatus::Error || !self.inner_failures.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeStatus {
    Ok,
    Skipped,
    Error,
}
