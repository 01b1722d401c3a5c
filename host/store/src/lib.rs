//! What running calls share, across processes: state, journalled runs, approvals, and the flows that wait for one.
//!
//! Start at [`Store`]. It is a SQLite file in the data folder, and is opened on first use, so a plain call pays nothing.

mod approvals;
mod database;
mod group;
mod runs;
mod state;

pub use approvals::WaitingApproval;
pub use database::Store;
pub use runs::{
    FlowVersion, NewRun, Reopening, Round, RunStatus, RunWork, SECONDS_A_RUN_WAITS, Stopping, StoredRun, Worker,
};
pub use state::{
    MAX_STATE_VALUE_BYTES, ONCE_DONE, ONCE_UNFINISHED, Precondition, State, StateAction, StateEntry, StateFilter,
    StateReply, StateRequest, StateSpace, state_value_too_large,
};
