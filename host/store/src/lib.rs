//! What running calls share, across processes: approvals, and the flows that wait for one.
//!
//! Start at [`Store`]. It is a SQLite file in the data folder, and is opened on first use, so a plain call pays nothing.

mod approvals;
mod database;

pub use approvals::WaitingApproval;
pub use database::Store;
