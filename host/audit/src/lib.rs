//! The audit log: who called what, with which arguments, and how it ended.
//!
//! [`AuditFiles`] writes it for the dispatcher, and [`read`] reads it. It is JSON Lines in the data folder. A write has
//! two lines with one id: the entry, which is written before the request leaves, and then its outcome.

mod reader;
mod segments;
mod writer;

pub use reader::{Entry, Reading, read};
pub use segments::Retention;
pub use writer::AuditFiles;

/// Every line carries it.
const FORMAT_VERSION: u64 = 1;
