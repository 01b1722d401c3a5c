//! Flows: `.ygtc` files parsed once into a checked form, and run over a catalog. This crate knows no wasm.
//!
//! [`Flows`] holds a pack's flows, a [`Runner`] starts them, and a [`Run`] goes on until it finishes or waits.
//! [`FlowTools`] offers them as tools.

mod check;
mod condition;
mod data;
mod engine;
mod fan_out;
mod flow;
mod flows;
mod graph;
mod mapping;
mod nodes;
mod output;
mod parse;
mod question;
mod reader;
mod reference;
mod routing;
mod run;
mod saved;
mod state;
mod template;
#[cfg(test)]
mod tests;
mod tools;

pub use flows::{Faults, Flows, Uses};
pub use graph::{Edge, Graph, GraphNode};
pub use greentic_catalog::AGENT;
pub use nodes::INVALID_CALL;
pub use output::as_text;
pub use parse::NODE_KEYS;
pub use question::Question;
pub use run::{NodeStatus, NodeSummary, Run, Runner, Stop, Waiting};
pub use saved::{SavedRuns, Taken};
pub use tools::FlowTools;
