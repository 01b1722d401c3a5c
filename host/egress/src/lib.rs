//! The one way out to the network: allowlist, address guard, insert secrets, send, mask secrets.
//!
//! State is named by how long it lives: an [`Egress`] for the process, a [`Gate`] for a component, and a
//! [`Session`] for one attempt at a call.

mod client;
mod egress;
mod gate;
mod handle;
mod mask;
mod recording;
mod reply;
mod secret_denials;
mod session;
mod tape;

pub use client::{Resolver, SystemResolver, tls_provider};
pub use egress::Egress;
pub use gate::Gate;
pub use reply::Reply;
pub use session::Session;
pub use tape::Tape;
