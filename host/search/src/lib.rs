//! Finds tools by words, and describes them as compact TypeScript. This crate does no I/O and needs no model.
//!
//! Start at [`Finder::search`]. It is given only the tools that a caller may use, so no other can show in a result.

mod chain;
mod finder;
mod found;
mod prose;
mod ranking;
mod schema;
#[cfg(test)]
mod testing;
mod typescript;
mod words;

pub use finder::Finder;
pub use found::{Found, Hit};
pub use typescript::{DESCRIBE_BUDGET, NameOf, describe, listed_name, signature};
