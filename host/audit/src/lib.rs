//! The audit log: who called what, with which arguments, and how it ended.
//!
//! [`audit_log`] writes it for the dispatcher, and [`AuditReader`] reads it. It is JSON Lines in the data folder, or a table
//! of the database that replicas share. A write's entry is stored before the request leaves, and its outcome afterwards.

mod file_reader;
mod file_writer;
mod line;
mod reader;
mod segments;
mod shared_writer;

use std::sync::Arc;

use greentic_catalog::AuditLog;
use greentic_storage::Home;
use greentic_store::Store;

pub use reader::{AuditReader, Entry, Page, Query};
pub use segments::Retention;
pub use shared_writer::finish_writing;

/// Every entry carries it.
const FORMAT_VERSION: u64 = 1;

/// It is in `store` if that is shared, and otherwise in files. It opens nothing until there is an entry to write.
pub fn audit_log(home: &Home, store: &Store, retention: Retention, includes_reads: bool) -> Arc<dyn AuditLog> {
    match store.is_shared() {
        true => Arc::new(shared_writer::SharedAudit::new(store.clone(), retention, includes_reads)),
        false => Arc::new(file_writer::AuditFiles::new(home, retention, includes_reads)),
    }
}
