//! Sources and bindings into a ready catalog. This is the crate that a Rust program embeds; see `examples/embed.rs`.

mod component;
mod host;
mod load;
mod oversight;
mod party;
mod proposal;
mod workspace;

pub use greentic_catalog as catalog;
pub use greentic_egress as egress;
pub use greentic_flow as flow;
pub use greentic_mcp as mcp;
pub use greentic_pack::Source;
pub use greentic_policy as policy;
pub use greentic_sandbox::{Fault, World};
pub use greentic_storage::Home;

pub use component::LoadedComponent;
pub use host::{Host, HostOptions};
pub use proposal::Proposal;
pub use workspace::{LoadedSource, Workspace};
