//! Remote MCP servers as sources of tools, resources and prompts.

mod cache;
mod changes;
mod child;
mod connection;
mod cookies;
mod endpoint;
mod events;
mod handshake;
mod inbox;
mod kept;
mod listening;
mod lists;
mod peer;
mod questions;
mod results;
mod source;
mod sse;
mod streamable;
mod unanswered;

use std::sync::Arc;

use greentic_catalog::{Failure, FailureKind, ToolSource, Trace};
use greentic_egress::Egress;
use greentic_policy::ServerBinding;
use greentic_storage::Home;

pub use child::find_program;
pub(crate) use source::Remote;

/// One server's tools. Nothing is connected or started.
pub fn remote_source(server: ServerBinding, home: &Home, egress: &Egress, trace: &Trace) -> Arc<dyn ToolSource> {
    Arc::new(Remote::new(server, home, egress, trace))
}

/// A failure whose message is the server's name, then `what`.
fn trouble(kind: FailureKind, server: &str, what: impl std::fmt::Display) -> Failure {
    Failure::new(kind, format!("the MCP server `{server}` {what}"))
}
