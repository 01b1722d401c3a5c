use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::dispatch::{Audited, Witnessed};
use crate::{Answer, Body, CallContext, Caller, Denial, Failure, FailureKind, Holding, Mask, Notice, Outcome, Trace};

/// One attempt at a call. A source reads the call's context from it, and the source and egress record what happened in
/// it.
#[derive(Clone)]
pub struct Attempt(Arc<Shared>);

struct Shared {
    context: CallContext,
    terms: Terms,
    /// The initial deadline, before progress reports extend it.
    deadline: Instant,
    /// The milliseconds that progress reports have added to the deadline.
    extension: AtomicU64,
    record: Mutex<Record>,
    /// The value of [`MASKINGS`] when the attempt began.
    maskings_before: u64,
}

/// The settings that the dispatcher chooses for an attempt.
pub(crate) struct Terms {
    pub(crate) number: u32,
    pub(crate) timeout: Duration,
    /// The most time that progress reports can add to `timeout`.
    pub(crate) max_extension: Duration,
    pub(crate) is_held_to_reading: bool,
    pub(crate) is_rehearsal: bool,
    pub(crate) audit: Option<Arc<Audited>>,
    pub(crate) witnessed: Option<Arc<Witnessed>>,
    /// The attempt's share of the memory budget. It is `None` if memory is not counted, as for a handshake.
    pub(crate) memory: Option<Holding>,
}

impl Terms {
    pub(crate) fn lasting(timeout: Duration) -> Self {
        Self {
            number: 1,
            timeout,
            max_extension: Duration::ZERO,
            is_held_to_reading: false,
            is_rehearsal: false,
            audit: None,
            witnessed: None,
            memory: None,
        }
    }
}

#[derive(Default)]
struct Record {
    writes: u32,
    /// Whether the attempt has failed, so that it may start no further write.
    is_over: bool,
    requests: u32,
    waits_for_memory: u32,
    /// This is set if the latest request may succeed when retried, and holds the reply's `Retry-After`.
    transient: Option<Option<Duration>>,
    cause: Option<Failure>,
    denials: Vec<Denial>,
    /// The denial for each secret that was requested but not bound, and whether the component declares it optional.
    unbound_secrets: Vec<(Denial, bool)>,
    got_secret: bool,
    /// Whether any request has carried a secret.
    sent_secret: bool,
    latest_status: Option<u16>,
    notes: Vec<String>,
    held_back: Option<Value>,
}

/// Caps the denials that an attempt keeps, so that a guest that is denied in a loop cannot fill the host's memory or
/// log.
const MAX_DENIALS: usize = 16;

/// Timeouts are capped at this length, since a longer one could overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

const MASKED_NOTE: &str = "Part of the reply matched a secret and was replaced by [secret], so the \
                           data differs from the original. Do not write the masked part back.";

/// Counts the replies that this process has masked. A flow's calls and a remote server's connection mask replies under
/// their own attempts, so the attempt that returns their data uses this counter to detect the masking.
static MASKINGS: AtomicU64 = AtomicU64::new(0);

impl Attempt {
    /// The text that replaces a secret in a result.
    pub const PLACEHOLDER: &str = "[secret]";

    /// Creates an attempt for traffic that belongs to no call, such as a handshake. The dispatcher creates those for
    /// calls.
    pub fn new(trace: Trace, timeout: Duration) -> Self {
        Self::under(CallContext { trace, ..CallContext::default() }, Terms::lasting(timeout))
    }

    /// Creates an attempt for looking up `caller`'s data outside any call. It has no listeners and no time limit.
    pub fn on_behalf_of(caller: &Caller) -> Self {
        Self::under(CallContext { caller: caller.clone(), ..CallContext::default() }, Terms::lasting(Duration::MAX))
    }

    /// Like [`Self::new`], but counts the attempt's memory in `memory`.
    pub fn counted(trace: Trace, timeout: Duration, memory: Holding) -> Self {
        let terms = Terms { memory: Some(memory), ..Terms::lasting(timeout) };
        Self::under(CallContext { trace, ..CallContext::default() }, terms)
    }

    pub(crate) fn under(context: CallContext, terms: Terms) -> Self {
        let maskings_before = MASKINGS.load(Ordering::Relaxed);
        let deadline = Instant::now() + terms.timeout.min(LONGEST_TIMEOUT);
        Self(Arc::new(Shared {
            context,
            terms,
            deadline,
            extension: AtomicU64::new(0),
            record: Mutex::default(),
            maskings_before,
        }))
    }

    /// Returns the caller, the `via` chain and the deadline, for a source that makes calls of its own.
    pub fn context(&self) -> &CallContext {
        &self.0.context
    }

    /// Whether a rule allowed this call because the tool is read-only. If so, every write must be refused.
    pub fn is_held_to_reading(&self) -> bool {
        self.0.terms.is_held_to_reading
    }

    /// Whether this attempt is a dry run. A dry run must send nothing, not even a request for a token.
    pub fn is_rehearsal(&self) -> bool {
        self.0.terms.is_rehearsal
    }

    /// Records the first request of a dry run, and returns the failure to use in place of its reply.
    pub fn hold_back(&self, request: Value) -> Failure {
        self.record().held_back.get_or_insert(request);
        Failure::new(FailureKind::Cancelled, "the request was held back")
    }

    pub(crate) fn held_back(&self) -> Option<Value> {
        self.record().held_back.take()
    }

    /// Adds `text` to the call's [`Outcome::notes`].
    pub fn note(&self, text: &str) {
        let notes = &mut self.record().notes;
        if notes.len() < MAX_DENIALS && !notes.iter().any(|note| note == text) {
            notes.push(text.to_owned());
        }
    }

    /// Tells the caller that a secret was masked in a reply.
    pub fn note_masked(&self) {
        MASKINGS.fetch_add(1, Ordering::Relaxed);
        self.note(MASKED_NOTE);
    }

    pub fn has_masked(&self) -> bool {
        self.record().notes.iter().any(|note| note == MASKED_NOTE)
    }

    /// Returns the note about masking if this process has masked any reply. Commands that run a single flow show it.
    pub fn masking_so_far() -> Option<&'static str> {
        (MASKINGS.load(Ordering::Relaxed) > 0).then_some(MASKED_NOTE)
    }

    pub fn trace(&self) -> &Trace {
        &self.0.context.trace
    }

    /// Returns the attempt's number, counting from 1.
    pub fn number(&self) -> u32 {
        self.0.terms.number
    }

    pub fn timeout(&self) -> Duration {
        self.0.terms.timeout
    }

    pub fn time_left(&self) -> Duration {
        self.deadline() - Instant::now()
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.0.deadline + self.extension()
    }

    /// Whether [`Self::keep_alive`] can have any effect.
    pub fn can_be_kept_alive(&self) -> bool {
        !self.0.terms.max_extension.is_zero()
    }

    /// Restarts the timeout, up to the maximum extension. Call it when a remote server reports progress.
    pub fn keep_alive(&self) {
        let started = self.0.deadline - self.timeout().min(LONGEST_TIMEOUT);
        let extension = started.elapsed().min(self.0.terms.max_extension);
        self.0.extension.fetch_max(extension.as_millis() as u64, Ordering::Relaxed);
    }

    pub(crate) fn extension(&self) -> Duration {
        Duration::from_millis(self.0.extension.load(Ordering::Relaxed))
    }

    /// Counts `bytes` against the shared memory budget until the attempt ends. Waits if the budget is full.
    pub async fn hold_memory(&self, bytes: usize) -> Result<(), Failure> {
        let Some(memory) = self.0.terms.memory.as_ref().filter(|memory| !memory.try_add(bytes)) else { return Ok(()) };
        if !memory.may_wait() {
            return memory.add_now(bytes);
        }
        // If the wait is cancelled, the count stays raised, so that the timeout error can blame the memory budget.
        self.record().waits_for_memory += 1;
        let held = memory.add(bytes).await;
        self.record().waits_for_memory -= 1;
        Ok(held?)
    }

    /// Returns a guard that counts memory needed for only part of this attempt. Its count starts at zero.
    pub fn borrow_memory(&self) -> Borrowed {
        Borrowed { attempt: self.clone(), bytes: 0 }
    }

    pub(crate) fn try_hold_memory(&self, bytes: usize) -> bool {
        self.0.terms.memory.as_ref().is_none_or(|memory| memory.try_add(bytes))
    }

    pub(crate) fn is_waiting_for_memory(&self) -> bool {
        self.record().waits_for_memory > 0
    }

    /// Returns the failure for an attempt that timed out while waiting for memory.
    pub(crate) fn out_of_memory(&self, source: &str) -> Failure {
        let megabytes = self.0.terms.memory.as_ref().map_or(0, |memory| memory.budget().megabytes());
        let record = self.record();
        let unsent = if record.requests > 0 || record.writes > 0 { "" } else { ", so nothing was sent" };
        let message =
            format!("`{source}` waited in vain for a share of the {megabytes} MiB that calls may hold{unsent}");
        Failure::new(FailureKind::Busy, message)
            .fix("make fewer calls at once, or raise `limits: {total_memory_mb: N}`")
    }

    /// Returns the user's answer to the question (elicitation) that ended this call's previous round.
    pub fn answer(&self) -> Option<&Answer> {
        self.0.context.answer.as_ref()
    }

    /// Call this before anything that may have a side effect, and stop if it fails. It notes the write in the run's
    /// journal, if any, and writes the audit entry with `mask` applied. The attempt is then not retried, unless the
    /// tool is declared idempotent.
    pub async fn begin_write(&self, mask: Option<&dyn Mask>) -> Result<(), Failure> {
        if self.is_rehearsal() {
            return Err(Failure::new(FailureKind::Cancelled, "the write was held back"));
        }
        self.context().via.check_may_write()?;
        if let Some(witnessed) = &self.0.terms.witnessed {
            Box::pin(witnessed.announce()).await?;
        }
        if let Some(audit) = &self.0.terms.audit {
            audit.open(mask).await?;
        }
        self.begin_unaudited_write()
    }

    /// Like [`Self::begin_write`], for a write that is answered from a recording and so is never sent.
    pub fn begin_unaudited_write(&self) -> Result<(), Failure> {
        let mut record = self.record();
        // Work on another thread can outlive its timeout. By then the caller has been told whether the attempt wrote.
        if record.is_over {
            return Err(Failure::new(FailureKind::Cancelled, "the attempt is over"));
        }
        record.writes += 1;
        self.context().via.note_write();
        Ok(())
    }

    /// Undoes one [`Self::begin_write`] whose request certainly had no effect.
    pub fn write_had_no_effect(&self) {
        let mut record = self.record();
        record.writes = record.writes.saturating_sub(1);
    }

    /// Records that the latest request got a connect error, 429 or 502-504, so a failed call is worth retrying.
    pub fn note_transient(&self, retry_after: Option<Duration>) {
        self.record().transient = Some(retry_after);
    }

    /// Records the start of a new request, and clears the errors of earlier ones, which no longer explain a failure.
    pub fn note_request(&self) {
        let mut record = self.record();
        (record.transient, record.cause, record.requests) = (None, None, record.requests.saturating_add(1));
    }

    /// Records that a request was answered with `status`.
    pub fn note_reply(&self, status: u16, carried_secret: bool) {
        let mut record = self.record();
        record.latest_status = Some(status);
        record.sent_secret |= carried_secret;
    }

    /// Records an error that the host saw. If the call fails, this error is reported instead of the guest's own.
    pub fn note_cause(&self, failure: Failure) {
        self.record().cause = Some(failure);
    }

    /// Records and reports a denial, even if the guest ignores the error, and returns it as a failure.
    pub fn deny(&self, denial: Denial) -> Failure {
        if add_new(&mut self.record().denials, &denial) {
            self.trace().notice(Notice::Denial(&denial));
        }
        self.note_cause(denial.clone().into());
        denial.into()
    }

    /// Records that the guest asked for a secret that is not bound. Guests try several names for one credential, so the
    /// denial is reported only if it may explain the attempt's result.
    pub fn note_unbound_secret(&self, denial: Denial, is_optional: bool) {
        let unbound = &mut self.record().unbound_secrets;
        if unbound.len() < MAX_DENIALS && unbound.iter().all(|(known, _)| *known != denial) {
            unbound.push((denial, is_optional));
        }
    }

    pub fn note_bound_secret(&self) {
        self.record().got_secret = true;
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        self.record().transient.flatten()
    }

    /// Adds the denials, notes and writes that the host recorded to the source's result.
    pub(crate) fn conclude(&self, result: Result<Outcome, Failure>) -> Result<Outcome, Failure> {
        if self.relays_masked_data(&result) {
            self.note(MASKED_NOTE);
        }
        let mut record = self.record();
        let mut denials = std::mem::take(&mut record.denials);
        // The caller's missing credential explains the result, so reporting the other secrets that the guest tried
        // would mislead.
        if denials.iter().any(|denial| denial.credential.is_some()) {
            record.unbound_secrets.clear();
        }
        for denial in record.missed_secrets(result.as_ref().err()) {
            if !denials.contains(&denial) {
                self.trace().notice(Notice::Denial(&denial));
                denials.push(denial);
            }
        }
        match result {
            Ok(mut outcome) => {
                outcome.denials.append(&mut denials);
                outcome.may_have_written |= record.writes > 0;
                add_notes(&mut outcome, &mut record.notes);
                Ok(outcome)
            }
            Err(failure) => {
                record.is_over = true;
                let guests_account = matches!(failure.kind, FailureKind::Tool | FailureKind::Trap);
                let mut failure = record.cause.take().filter(|_| guests_account).unwrap_or(failure);
                failure.transient |= record.transient.is_some() && failure.kind == FailureKind::Tool;
                failure.may_have_written |= record.writes > 0;
                let is_4xx = record.latest_status.is_some_and(|status| (400..500).contains(&status));
                failure.was_turned_down = is_4xx && record.requests == 1 && self.number() == 1;
                failure.outcome.iter_mut().for_each(|outcome| add_notes(outcome, &mut record.notes));
                failure.denials.append(&mut denials);
                Err(failure)
            }
        }
    }

    /// Whether `result` contains a placeholder, and any attempt has masked a reply since this one began.
    fn relays_masked_data(&self, result: &Result<Outcome, Failure>) -> bool {
        let outcome = result.as_ref().map_or_else(|failure| failure.outcome.as_deref(), Some);
        MASKINGS.load(Ordering::Relaxed) != self.0.maskings_before && outcome.is_some_and(holds_placeholder)
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A guard that counts memory against its attempt until it is dropped.
pub struct Borrowed {
    attempt: Attempt,
    bytes: usize,
}

impl Borrowed {
    /// Raises the count to at least `total` bytes. Waits if the budget is full.
    pub async fn raise_to(&mut self, total: usize) -> Result<(), Failure> {
        if total > self.bytes {
            self.attempt.hold_memory(total - self.bytes).await?;
            self.bytes = total;
        }
        Ok(())
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.attempt.0.terms.memory.iter().filter(|_| self.bytes > 0).for_each(|memory| memory.remove(self.bytes));
    }
}

impl Record {
    /// Returns the denials for the unbound secrets that may explain the attempt's result.
    fn missed_secrets(&mut self, failure: Option<&Failure>) -> Vec<Denial> {
        let mut unbound = std::mem::take(&mut self.unbound_secrets);
        let gave_up =
            self.requests == 0 && failure.is_some_and(|failure| failure.kind != FailureKind::InvalidArguments);
        let had_secret = if self.latest_status.is_some() { self.sent_secret } else { self.got_secret };
        let is_explained = if had_secret {
            // The guest had one credential, so the optional ones were only alternatives to it.
            unbound.retain(|(_, is_optional)| !is_optional);
            gave_up
        } else {
            let was_denied = self.cause.as_ref().is_some_and(|cause| cause.kind == FailureKind::Denied);
            let was_refused = failure.is_some() && (was_denied || matches!(self.latest_status, Some(401 | 403)));
            gave_up || was_refused || unbound.iter().any(|(_, is_optional)| !is_optional)
        };
        unbound.into_iter().filter(|_| is_explained).map(|(denial, _)| denial).collect()
    }
}

fn add_notes(outcome: &mut Outcome, notes: &mut Vec<String>) {
    notes.retain(|note| !outcome.notes.contains(note));
    outcome.notes.append(notes);
}

fn holds_placeholder(outcome: &Outcome) -> bool {
    fn in_value(value: &Value) -> bool {
        match value {
            Value::String(text) => text.contains(Attempt::PLACEHOLDER),
            Value::Array(items) => items.iter().any(in_value),
            Value::Object(fields) => fields.values().any(in_value),
            _ => false,
        }
    }
    let mut texts = outcome.content.iter().filter_map(|block| match &block.body {
        Body::Text { text } => Some(text),
        Body::Resource { resource } => resource.text.as_ref().or(resource.blob.as_ref()),
        Body::Image { data, .. } | Body::Audio { data, .. } => Some(data),
        Body::ResourceLink { uri, .. } => Some(uri),
    });
    texts.any(|text| text.contains(Attempt::PLACEHOLDER)) || outcome.structured.iter().any(in_value)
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
    fn a_missing_credential_is_reported_without_the_other_secrets_that_were_tried() {
        let attempt = Attempt::new(Trace::default(), Duration::MAX);
        attempt.note_unbound_secret(Denial::new("api", "asked for another secret", "grant it"), false);
        let missing = crate::MissingCredential { name: "api/{caller}".to_owned(), link: None };
        let denial = Denial { credential: Some(Arc::new(missing)), ..Denial::new("api", "acts as you", "add it") };
        let failure = attempt.conclude(Err(attempt.deny(denial.clone()))).unwrap_err();
        assert_eq!(failure.denials, [denial]);
    }

    #[test]
    fn a_write_is_either_reported_in_the_failure_or_refused() {
        let [late, in_time] = [(); 2].map(|()| Attempt::new(Trace::default(), Duration::MAX));
        let time_out =
            |attempt: &Attempt| attempt.conclude(Err(Failure::new(FailureKind::Timeout, "late"))).unwrap_err();
        assert!(!time_out(&late).may_have_written && late.begin_unaudited_write().is_err());
        assert!(in_time.begin_unaudited_write().is_ok() && time_out(&in_time).may_have_written);
    }
}
