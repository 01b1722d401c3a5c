//! Runs flows. Start at [`Runner`].
//!
//! The `machine` decides what happens next, and does no I/O: it takes a response and gives effects. The `driver` carries
//! those out in memory. `frame` and `pause` are the state that a waiting run keeps, and `saved` stores it.

mod as_tools;
mod driver;
mod evaluate;
mod frame;
mod lanes;
mod machine;
mod pause;
mod runner;
mod saved;
mod summary;
mod tally;
mod text;

pub use as_tools::FlowTools;
pub use driver::INVALID_CALL;
pub use pause::Waiting;
pub use runner::{Run, Runner, Stop};
pub use saved::{SavedRuns, Taken};
pub use summary::{NodeStatus, NodeSummary};
pub use tally::{InnerFailure, Items};
pub use text::as_text;
