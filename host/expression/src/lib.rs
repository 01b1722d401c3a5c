//! CEL expressions over JSON, within a work budget. Flows and rules both use this crate.
//!
//! Start at [`Expression`]: compile one, look up the paths that [`Expression::inputs`] names, and evaluate it. An
//! expression reads its inputs where they lie, without copying them. A [`Predicate`] is an expression that gives
//! true or false, and that can be asked before all of its inputs are known.

mod comparisons;
mod cost;
mod expression;
mod functions;
mod json;
mod number;
mod predicate;
mod rewrite;
mod shortcut;

pub use comparisons::{Comparison, Relation};
pub use expression::{EvaluationError, Expression, Input, member};
pub use predicate::{Known, Predicate};
