use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;

use crate::dispatch::Audited;
use crate::{Answer, CallContext, Denial, Failure, FailureKind, Mask, Notice, Outcome, Trace};

/// One try at a call: what a source needs to know, and what it and egress tell the catalog in return.
#[derive(Clone)]
pub struct Attempt(Arc<Shared>);

struct Shared {
    context: CallContext,
    terms: Terms,
    record: Mutex<Record>,
}

/// What the dispatcher has settled about an attempt.
pub(crate) struct Terms {
    pub(crate) number: u32,
    pub(crate) timeout: Duration,
    pub(crate) is_held_to_reading: bool,
    pub(crate) is_rehearsal: bool,
    pub(crate) audit: Option<Arc<Audited>>,
}

impl Terms {
    pub(crate) fn lasting(timeout: Duration) -> Self {
        Self { number: 1, timeout, is_held_to_reading: false, is_rehearsal: false, audit: None }
    }
}

#[derive(Default)]
struct Record {
    writes: u32,
    /// Set once another attempt is to take this one's place.
    replaced: bool,
    made_request: bool,
    /// Set while the latest request is one that may succeed later; holds its `Retry-After`.
    transient: Option<Option<Duration>>,
    cause: Option<Failure>,
    denials: Vec<Denial>,
    unbound_secrets: Vec<Denial>,
    needs_secret: bool,
    got_secret: bool,
    notes: Vec<String>,
    held_back: Option<Value>,
}

/// A guest that is refused in a loop must not grow the host's memory or flood its log.
const MAX_DENIALS: usize = 16;

impl Attempt {
    /// The catalog makes these for calls. Make one yourself for traffic that belongs to no call, such as a handshake.
    pub fn new(trace: Trace, timeout: Duration) -> Self {
        Self::under(CallContext { trace, ..CallContext::default() }, Terms::lasting(timeout))
    }

    pub(crate) fn under(context: CallContext, terms: Terms) -> Self {
        Self(Arc::new(Shared { context, terms, record: Mutex::default() }))
    }

    /// The caller, the chain and the deadline, for a source that makes calls of its own.
    pub fn context(&self) -> &CallContext {
        &self.0.context
    }

    /// Whether a rule admitted this call for being read-only, so that it must be refused any way to write.
    pub fn is_held_to_reading(&self) -> bool {
        self.0.terms.is_held_to_reading
    }

    /// Whether this attempt only shows what a call would do. It must send nothing, not even to fetch a token.
    pub fn is_rehearsal(&self) -> bool {
        self.0.terms.is_rehearsal
    }

    /// Keeps the first request of a rehearsal, and returns the failure to give in place of its reply.
    pub fn hold_back(&self, request: Value) -> Failure {
        self.record().held_back.get_or_insert(request);
        Failure::new(FailureKind::Cancelled, "the request was held back")
    }

    pub(crate) fn held_back(&self) -> Option<Value> {
        self.record().held_back.take()
    }

    /// Adds to [`Outcome::notes`].
    pub fn note(&self, text: &str) {
        let notes = &mut self.record().notes;
        if notes.len() < MAX_DENIALS && !notes.iter().any(|note| note == text) {
            notes.push(text.to_owned());
        }
    }

    pub fn trace(&self) -> &Trace {
        &self.0.context.trace
    }

    /// Counts from 1.
    pub fn number(&self) -> u32 {
        self.0.terms.number
    }

    pub fn timeout(&self) -> Duration {
        self.0.terms.timeout
    }

    /// The answer to the elicitation that this call's previous round ended in.
    pub fn answer(&self) -> Option<&Answer> {
        self.0.context.answer.as_ref()
    }

    /// Call before anything that may change the world, and do not go on if it fails. It writes the audit entry, with
    /// what `mask` hides left out, and the attempt is then never repeated.
    pub fn begin_write(&self, mask: Option<&dyn Mask>) -> Result<(), Failure> {
        if self.is_rehearsal() {
            return Err(Failure::new(FailureKind::Cancelled, "the write was held back"));
        }
        self.0.terms.audit.iter().try_for_each(|audit| audit.open(mask))?;
        self.begin_unaudited_write()
    }

    /// As [`Self::begin_write`], for a write that a recording answers, and that therefore never happens.
    pub fn begin_unaudited_write(&self) -> Result<(), Failure> {
        let mut record = self.record();
        // Work on another thread can outlive its timeout, and another attempt may have started by then.
        if record.replaced {
            return Err(Failure::new(FailureKind::Cancelled, "the attempt is over"));
        }
        record.writes += 1;
        Ok(())
    }

    /// Takes back one [`Self::begin_write`] whose request certainly had no effect.
    pub fn write_had_no_effect(&self) {
        let mut record = self.record();
        record.writes = record.writes.saturating_sub(1);
    }

    /// The latest request met a connect error, 429 or 502-504, so if the call fails it is worth another try.
    pub fn note_transient(&self, retry_after: Option<Duration>) {
        self.record().transient = Some(retry_after);
    }

    /// A new request is starting, so earlier ones no longer explain a failure.
    pub fn note_request(&self) {
        let mut record = self.record();
        (record.transient, record.cause, record.made_request) = (None, None, true);
    }

    /// What the host knows went wrong. If the call fails, this is reported in place of the guest's account of it.
    pub fn note_cause(&self, failure: Failure) {
        self.record().cause = Some(failure);
    }

    /// Reports a denial, whatever the guest makes of it, and returns it as a failure.
    pub fn deny(&self, denial: Denial) -> Failure {
        if add_new(&mut self.record().denials, &denial) {
            self.trace().notice(Notice::Denial(&denial));
        }
        self.note_cause(denial.clone().into());
        denial.into()
    }

    /// Guests try several names for one credential, so these are reported only if the attempt gets no secret at all,
    /// or fails without making a request.
    /// One that is declared optional is reported only if the attempt fails as well.
    pub fn note_unbound_secret(&self, denial: Denial, is_optional: bool) {
        let mut record = self.record();
        add_new(&mut record.unbound_secrets, &denial);
        record.needs_secret |= !is_optional;
    }

    pub fn note_bound_secret(&self) {
        self.record().got_secret = true;
    }

    /// Whether it has written nothing. From here on it cannot start to.
    pub(crate) fn give_way(&self) -> bool {
        let mut record = self.record();
        record.replaced = true;
        record.writes == 0
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        self.record().transient.flatten()
    }

    /// Adds what the host saw to what the source returned.
    pub(crate) fn conclude(&self, result: Result<Outcome, Failure>) -> Result<Outcome, Failure> {
        let mut record = self.record();
        let mut denials = std::mem::take(&mut record.denials);
        let gave_up = result.is_err() && !record.made_request;
        if gave_up || !record.got_secret && (record.needs_secret || result.is_err()) {
            record.unbound_secrets.iter().for_each(|denial| self.trace().notice(Notice::Denial(denial)));
            denials.append(&mut record.unbound_secrets);
        }
        match result {
            Ok(mut outcome) => {
                outcome.denials.append(&mut denials);
                outcome.notes.append(&mut record.notes);
                Ok(outcome)
            }
            Err(failure) => {
                let guests_account = matches!(failure.kind, FailureKind::Tool | FailureKind::Trap);
                let mut failure = record.cause.take().filter(|_| guests_account).unwrap_or(failure);
                failure.transient |= record.transient.is_some() && failure.kind == FailureKind::Tool;
                failure.may_have_written |= record.writes > 0;
                failure.outcome.iter_mut().for_each(|outcome| outcome.notes.append(&mut record.notes));
                failure.denials.append(&mut denials);
                Err(failure)
            }
        }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn add_new(denials: &mut Vec<Denial>, denial: &Denial) -> bool {
    let is_new = denials.len() < MAX_DENIALS && !denials.contains(denial);
    if is_new {
        denials.push(denial.clone());
    }
    is_new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_either_writes_or_gives_way_to_another() {
        let [replaced, writing] = [(); 2].map(|()| Attempt::new(Trace::default(), Duration::MAX));
        assert!(replaced.give_way() && replaced.begin_write(None).is_err());
        assert!(writing.begin_write(None).is_ok() && !writing.give_way());
    }
}
