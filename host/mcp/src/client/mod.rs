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
mod per_caller;
mod questions;
mod results;
mod source;
mod sse;
mod streamable;
mod tunnel;
mod unanswered;

use std::sync::Arc;

use greentic_catalog::{Failure, FailureKind, ToolSource, Trace};
use greentic_egress::Egress;
use greentic_policy::{ServerBinding, Transport};
use greentic_storage::Home;

pub use child::find_program;
use per_caller::PerCaller;
pub(crate) use source::Remote;
pub use tunnel::{TunnelEnd, accept_tunnels};

/// One server's tools. Nothing is connected or started.
pub fn remote_source(server: ServerBinding, home: &Home, egress: &Egress, trace: &Trace) -> Arc<dyn ToolSource> {
    remote_source_and_tunnel(server, home, egress, trace).0
}

/// As [`remote_source`], with the place where the server dials in if its transport is a tunnel.
pub fn remote_source_and_tunnel(
    server: ServerBinding,
    home: &Home,
    egress: &Egress,
    trace: &Trace,
) -> (Arc<dyn ToolSource>, Option<Arc<TunnelEnd>>) {
    let per_caller = || PerCaller::new(server.clone(), home, egress, trace);
    if !server.own_secrets().is_empty() {
        return (Arc::new(per_caller()), None);
    }
    // A server can keep state in a session or a cookie, so members of a team share neither, even under one key.
    let for_individuals = matches!(server.transport, Transport::Http { .. }).then(per_caller);
    let remote = Arc::new(Remote { for_individuals, ..Remote::new(server, home, egress, trace) });
    (remote.clone(), remote.tunnel.clone())
}

/// A failure whose message is the server's name, then `what`.
fn trouble(kind: FailureKind, server: &str, what: impl std::fmt::Display) -> Failure {
    Failure::new(kind, format!("the MCP server `{server}` {what}"))
}
