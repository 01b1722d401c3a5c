//! The one way out to the network: allowlist, address guard, insert secrets, send, mask secrets.
//!
//! Start at [`Session::send`], which takes a request through each step. State is named by how long it lives: an
//! [`Egress`] for the process, a [`Gate`] for a component, and a [`Session`] for one attempt at a call. A [`Tape`]
//! records or replays what passes.

mod challenge;
mod client;
mod egress;
mod gate;
mod handle;
mod mask;
mod own_secrets;
mod parts;
mod pause;
mod reply;
mod secret_denials;
mod session;
mod signing;
mod tape;
mod write_back;

pub use challenge::BearerChallenge;
pub use client::{Resolver, SystemResolver, Tunnel, certified_key, tls_provider};
pub use egress::Egress;
pub use gate::Gate;
pub use mask::MIN_MASKED_BYTES;
pub use reply::Reply;
pub use session::{Session, retry_after};
pub use tape::Tape;
