//! Has a model write a flow from a task in words. The doctor's findings go back to the model until there are none.
//!
//! Start at [`Drafter`]. It calls no tool and writes no file: the model and the doctor see only copies of the tools'
//! descriptions.

mod drafter;
mod prompts;
mod shelf;

pub use drafter::{Draft, Drafter, Ending, Model};
pub use shelf::{Supplier, Supply};
