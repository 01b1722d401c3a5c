//! Turns `.ygtc` documents into flows, and reports every fault that can be found without knowing the tools.

mod branches;
mod collection;
mod condition;
mod dominators;
mod faults;
mod flow;
mod mapping;
mod nodes;
mod order;
mod path;
mod reader;
mod routing;
mod template;

pub use collection::{Flows, Uses};
pub use faults::Faults;
pub(crate) use faults::{MAX_FAULTS, has_errors};
pub use flow::NODE_KEYS;
