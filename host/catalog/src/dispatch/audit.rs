//! What the dispatcher tells the audit log, and when.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;

use crate::{Caller, Denial, DenialKind, Failure, FailureKind, Operation, Outcome, Via};

/// Hides the values of a source's secrets.
pub trait Mask: Send + Sync {
    fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]>;
}

/// Each stream has a size cap of its own, so that a flood of reads or denials pushes out no write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuditStream {
    /// Calls that may have written, or that a person approved.
    Writes,
    /// Calls that were denied, or that wait for an approval.
    Denials,
    Reads,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AuditedDecision {
    Allowed,
    Denied,
    /// The call was not made, and waits for a person.
    Asked,
    Approved,
    Rejected,
}

pub struct AuditRecord {
    pub caller: Caller,
    pub via: Via,
    pub tool: Arc<str>,
    pub operation: Option<Arc<Operation>>,
    /// JSON, with credentials masked and long values shortened.
    pub arguments: Vec<u8>,
    pub decision: AuditedDecision,
    /// Where the rule that asked or denied is written.
    pub rule: Option<String>,
    pub approval: Option<String>,
    pub approver: Option<String>,
    /// The id under which a console has the call's trace, if one was watching.
    pub watched_as: Option<u64>,
}

/// How a call ended.
#[derive(Clone, Copy, Debug)]
pub struct Ending<'a> {
    /// `ok`, `question`, `started` for a flow or agent as a whole, or the kind of failure.
    pub outcome: &'static str,
    pub status: Option<u16>,
    /// What the call was denied.
    pub denial: Option<&'a str>,
}

/// An entry that the log has been given.
#[derive(Clone)]
pub struct Recorded {
    pub id: u64,
    /// Absent if the operating system has the entry already. Otherwise it is set once the entry is stored, or cannot be.
    pub stored: Option<Arc<SetOnce<Result<(), Failure>>>>,
}

/// The methods are called on the thread that does the work.
pub trait AuditLog: Send + Sync {
    fn includes_reads(&self) -> bool;

    /// An entry without an `ending` gets it from [`Self::conclude`].
    fn record(
        &self,
        stream: AuditStream,
        record: &AuditRecord,
        ending: Option<Ending<'_>>,
    ) -> Result<Recorded, Failure>;

    fn conclude(&self, id: u64, ending: Ending<'_>);
}

/// One call's entry. It is written when the call first tries to write, or else at its end if it is worth keeping.
pub(crate) struct Audited {
    log: Arc<dyn AuditLog>,
    state: Mutex<State>,
}

enum State {
    Unwritten(AuditRecord),
    Open(Recorded),
    Closed,
}

impl Audited {
    pub(super) fn new(log: Arc<dyn AuditLog>, record: AuditRecord) -> Arc<Self> {
        Arc::new(Self { log, state: Mutex::new(State::Unwritten(record)) })
    }

    /// Writes the entry unless it is written already. If this fails, the call must not write.
    pub(crate) async fn open(&self, mask: Option<&dyn Mask>) -> Result<(), Failure> {
        match self.record(mask)?.stored {
            Some(stored) => Box::pin(stored.wait()).await.clone(),
            None => Ok(()),
        }
    }

    fn record(&self, mask: Option<&dyn Mask>) -> Result<Recorded, Failure> {
        let mut state = self.state();
        match &mut *state {
            State::Unwritten(record) => {
                record.hide(mask);
                let recorded = self.log.record(AuditStream::Writes, record, None)?;
                *state = State::Open(recorded.clone());
                Ok(recorded)
            }
            State::Open(recorded) => Ok(recorded.clone()),
            State::Closed => Err(Failure::new(FailureKind::Cancelled, "the call is over")),
        }
    }

    /// The stream that the entry belongs in, if it is still unwritten and worth keeping.
    pub(super) fn stream_for(&self, ending: &Ending<'_>) -> Option<AuditStream> {
        let State::Unwritten(record) = &*self.state() else { return None };
        match record.decision {
            AuditedDecision::Allowed if ending.denial.is_none() => {
                self.log.includes_reads().then_some(AuditStream::Reads)
            }
            _ => Some(AuditStream::Denials),
        }
    }

    /// Ends the entry. One that is still unwritten is written only if it is given a stream.
    pub(super) fn close(&self, ending: Ending<'_>, stream: Option<AuditStream>, mask: Option<&dyn Mask>) {
        match (std::mem::replace(&mut *self.state(), State::Closed), stream) {
            (State::Open(Recorded { stored: Some(stored), .. }), _) if stored.get().is_some_and(Result::is_err) => {}
            (State::Open(Recorded { id, .. }), _) => self.log.conclude(id, ending),
            (State::Unwritten(mut record), Some(stream)) => {
                if record.decision == AuditedDecision::Allowed && ending.outcome == FailureKind::Denied.as_str() {
                    record.decision = AuditedDecision::Denied;
                }
                record.hide(mask);
                // The call changed nothing, so a log that cannot be written is no reason to fail it.
                self.log.record(stream, &record, Some(ending)).ok();
            }
            _ => {}
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends the entry of a call whose future is dropped.
pub(super) struct CloseOnDrop(pub(super) Arc<Audited>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close(Ending { outcome: FailureKind::Cancelled.as_str(), status: None, denial: None }, None, None);
    }
}

impl AuditRecord {
    fn hide(&mut self, mask: Option<&dyn Mask>) {
        if let Some(Cow::Owned(masked)) = mask.map(|mask| mask.mask(&self.arguments)) {
            // A secret that stood outside a string, as a number can, leaves text that is no longer JSON.
            self.arguments = match serde_json::from_slice::<serde::de::IgnoredAny>(&masked) {
                Ok(_) => masked,
                Err(_) => serde_json::Value::from(String::from_utf8_lossy(&masked)).to_string().into_bytes(),
            };
        }
    }
}

impl<'a> Ending<'a> {
    pub(super) fn of(result: Result<&'a Outcome, &'a Failure>) -> Self {
        let first = |denials: &'a [Denial]| denials.first().filter(|denial| denial.kind != DenialKind::Rejected);
        match result {
            Ok(outcome) => Self {
                outcome: if outcome.elicitation.is_some() { "question" } else { "ok" },
                status: outcome.meta.get("status").and_then(|status| status.as_u64()?.try_into().ok()),
                denial: first(&outcome.denials).map(|denial| denial.message.as_str()),
            },
            Err(failure) => Self {
                outcome: failure.kind.as_str(),
                status: failure.status,
                denial: match failure.kind {
                    FailureKind::Denied => Some(&failure.message),
                    _ => first(&failure.denials).map(|denial| denial.message.as_str()),
                },
            },
        }
    }
}
