//! Journalled runs, from when they are accepted until they expire.
//!
//! A run goes on in legs, each from its start or a wait to the next stop. The store keeps what the present leg began with
//! and that leg's journal. Both are opaque to it, as is the run's report, and all three are sealed.

mod handing;
mod reading;
mod workers;
mod writing;

use std::sync::Arc;

use greentic_catalog::JournalEntry;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};

pub use handing::Round;
pub use workers::Worker;
pub use writing::SECONDS_A_RUN_WAITS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    /// Any worker that serves its source may take it.
    Queued,
    Running,
    /// It waits for an answer.
    Asking,
    /// It is queued again once its approval no longer waits.
    AwaitingApproval,
    /// It waits for the operator in the middle of a leg, as when a write is in doubt.
    Held,
    Ended,
    Cancelled,
}

/// The flows that a run needs, as they were when it was accepted. Runs share it.
pub struct FlowVersion {
    pub id: String,
    pub text: String,
}

pub struct NewRun {
    pub run: StoredRun,
    /// Of all runs with one key, only the first is stored.
    pub key: Option<String>,
    pub version: Arc<FlowVersion>,
    pub leg: String,
}

#[derive(Clone)]
pub struct StoredRun {
    pub id: String,
    pub source: String,
    pub flow: String,
    pub caller: String,
    pub status: RunStatus,
    /// Counts its stops, so that an answer is never given to a later question than the one that was read.
    pub stops: i64,
    pub report: String,
}

/// All that is needed to go on with a run.
pub struct RunWork {
    pub run: StoredRun,
    /// The id of its [`FlowVersion`].
    pub version: String,
    pub leg: String,
    pub journal: Vec<JournalEntry>,
}

/// How a leg has ended.
pub struct Stopping {
    pub status: RunStatus,
    pub report: String,
    /// For a run that asks or awaits an approval: what its next leg begins with.
    pub next_leg: Option<String>,
    pub approval: Option<String>,
}

/// What lets a run that waits go on.
pub enum Reopening {
    /// Replaces what its next leg begins with.
    Answer { leg: String },
    /// Adds to the journal of a run that is held.
    Decisions(Vec<JournalEntry>),
}

impl RunStatus {
    /// With their names in the table.
    const ALL: [(Self, &str); 7] = [
        (Self::Queued, "queued"),
        (Self::Running, "running"),
        (Self::Asking, "asking"),
        (Self::AwaitingApproval, "awaiting_approval"),
        (Self::Held, "held"),
        (Self::Ended, "ended"),
        (Self::Cancelled, "cancelled"),
    ];

    fn name(self) -> &'static str {
        Self::ALL.iter().find(|(status, _)| *status == self).expect("every status has a name").1
    }

    /// Whether it goes on without anybody's help.
    pub fn is_underway(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    pub fn is_over(self) -> bool {
        matches!(self, Self::Ended | Self::Cancelled)
    }
}

impl FromSql for RunStatus {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let stored = value.as_str()?;
        Self::ALL.iter().find(|(_, name)| *name == stored).map(|(status, _)| *status).ok_or(FromSqlError::InvalidType)
    }
}

/// What a part of a run is sealed under, so that it cannot be moved to another run.
fn label(part: &str, id: &str) -> String {
    format!("{part} of the run {id}")
}

fn version_label(id: &str) -> String {
    format!("stored flow {id}")
}
