//! Tools, their sources, and the one path that every call takes:
//! name, filter, validate arguments, deadline, retry, event. This crate does no I/O.
//!
//! A call is cancelled by dropping its future.

mod arguments;
mod attempt;
mod catalog;
mod entry;
mod event;
mod failure;
mod filter;
mod fixed;
mod function;
mod naming;
mod outcome;
mod references;
mod source;
mod tool;

pub use async_trait::async_trait;

pub use attempt::Attempt;
pub use catalog::{Catalog, Listed, Listing};
pub use entry::{CallOptions, CallPolicy, Entry, MAX_MESSAGE_BYTES, Retry};
pub use event::{End, Event, EventKind, Listener, Notice, Span, Start, Trace};
pub use failure::{Denial, Failure, FailureKind};
pub use filter::Filter;
pub use fixed::FixedArguments;
pub use function::Functions;
pub use naming::{MAX_NAME_LENGTH, qualified_name, safe_name};
pub use outcome::{Answer, Body, Content, Elicitation, Outcome, Resource};
pub use source::{Query, ToolSource};
pub use tool::{Annotations, Schema, Tool, ToolList};
