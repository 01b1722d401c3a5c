//! Remote MCP servers as tool sources.

mod cache;
mod child;
mod connection;
mod endpoint;
mod events;
mod inbox;
mod kept;
mod results;
mod source;
mod sse;
mod streamable;

use std::sync::Arc;

use greentic_catalog::{
    CallPolicy, Dispatcher, Entry, Failure, FailureKind, FixedArguments, Provenance, SourceKind, Trace,
};
use greentic_egress::Egress;
use greentic_policy::ServerBinding;
use greentic_storage::Home;

pub(crate) use source::Remote;

/// One server under its own limits. Nothing is connected or started.
pub fn remote_entry(
    server: ServerBinding,
    home: &Home,
    egress: &Egress,
    trace: &Trace,
    dispatcher: &Arc<Dispatcher>,
) -> Arc<Entry> {
    // The whole binding, so that an approval lapses when the endpoint, the command or its arguments change.
    let location = server.to_json().to_string();
    let checkpoint = dispatcher.checkpoint(Provenance::new(SourceKind::Server, &server.name, location));
    let (name, grant) = (server.name.clone(), server.grant.clone());
    let source = FixedArguments::wrap(Arc::new(Remote::new(server, home, egress, trace)), &grant.args);
    let policy = grant.call_policy(CallPolicy::default());
    Arc::new(Entry::new(name, source).with_policy(policy).behind(checkpoint))
}

/// A failure whose message is the server's name, then `what`.
fn trouble(kind: FailureKind, server: &str, what: impl std::fmt::Display) -> Failure {
    Failure::new(kind, format!("the MCP server `{server}` {what}"))
}
