use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::dispatch::{Audited, Witnessed};
use crate::{Answer, Body, CallContext, Caller, Denial, Failure, FailureKind, Holding, Mask, Notice, Outcome, Trace};

/// One try at a call: what a source needs to know, and what it and egress tell the catalog in return.
#[derive(Clone)]
pub struct Attempt(Arc<Shared>);

struct Shared {
    context: CallContext,
    terms: Terms,
    /// The first deadline, before any progress.
    deadline: Instant,
    /// The milliseconds that progress has added to it.
    extension: AtomicU64,
    record: Mutex<Record>,
    /// [`MASKINGS`] when the attempt began.
    maskings_before: u64,
}

/// What the dispatcher has settled about an attempt.
pub(crate) struct Terms {
    pub(crate) number: u32,
    pub(crate) timeout: Duration,
    /// The most that reports of progress can add to `timeout`.
    pub(crate) max_extension: Duration,
    pub(crate) is_held_to_reading: bool,
    pub(crate) is_rehearsal: bool,
    pub(crate) audit: Option<Arc<Audited>>,
    pub(crate) witnessed: Option<Arc<Witnessed>>,
    /// Absent where nothing is counted, as for a handshake.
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
    /// Set once another attempt is to take this one's place.
    replaced: bool,
    requests: u32,
    waits_for_memory: u32,
    /// Set while the latest request is one that may succeed later; holds its `Retry-After`.
    transient: Option<Option<Duration>>,
    cause: Option<Failure>,
    denials: Vec<Denial>,
    /// Each with whether the component declares the secret optional.
    unbound_secrets: Vec<(Denial, bool)>,
    got_secret: bool,
    /// Set once a request has carried a secret.
    sent_secret: bool,
    latest_status: Option<u16>,
    notes: Vec<String>,
    held_back: Option<Value>,
}

/// A guest that is refused in a loop must not grow the host's memory or flood its log.
const MAX_DENIALS: usize = 16;

/// A longer one could overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

const MASKED_NOTE: &str = "Part of the reply matched a secret and was replaced by [secret], so the \
                           data differs from the original. Do not write the masked part back.";

/// How often this process has masked a reply. A flow's calls and a remote server's connection mask under attempts of
/// their own, so this count is how the attempt that returns their data learns of it.
static MASKINGS: AtomicU64 = AtomicU64::new(0);

impl Attempt {
    /// What stands in a result where a secret was.
    pub const PLACEHOLDER: &str = "[secret]";

    /// The catalog makes these for calls. Make one yourself for traffic that belongs to no call, such as a handshake.
    pub fn new(trace: Trace, timeout: Duration) -> Self {
        Self::under(CallContext { trace, ..CallContext::default() }, Terms::lasting(timeout))
    }

    /// For looking up what belongs to `caller`, outside any call. Nobody hears of it, and it has no time limit.
    pub fn on_behalf_of(caller: &Caller) -> Self {
        Self::under(CallContext { caller: caller.clone(), ..CallContext::default() }, Terms::lasting(Duration::MAX))
    }

    /// As [`Self::new`], with the memory that it holds counted in `memory`.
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

    /// Tells the caller that a secret was masked in a reply.
    pub fn note_masked(&self) {
        MASKINGS.fetch_add(1, Ordering::Relaxed);
        self.note(MASKED_NOTE);
    }

    pub fn has_masked(&self) -> bool {
        self.record().notes.iter().any(|note| note == MASKED_NOTE)
    }

    /// The note for a command that runs one flow, if any reply has been masked in this process.
    pub fn masking_so_far() -> Option<&'static str> {
        (MASKINGS.load(Ordering::Relaxed) > 0).then_some(MASKED_NOTE)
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

    /// Starts the time limit again, up to the attempt's ceiling, because a remote server has reported progress.
    pub fn keep_alive(&self) {
        let started = self.0.deadline - self.timeout().min(LONGEST_TIMEOUT);
        let extension = started.elapsed().min(self.0.terms.max_extension);
        self.0.extension.fetch_max(extension.as_millis() as u64, Ordering::Relaxed);
    }

    pub(crate) fn extension(&self) -> Duration {
        Duration::from_millis(self.0.extension.load(Ordering::Relaxed))
    }

    /// Counts `bytes` against the memory that all calls share, until the attempt ends. It waits if there is no room.
    pub async fn hold_memory(&self, bytes: usize) -> Result<(), Failure> {
        let Some(memory) = self.0.terms.memory.as_ref().filter(|memory| !memory.try_add(bytes)) else { return Ok(()) };
        if !memory.may_wait() {
            return memory.add_now(bytes);
        }
        // The count stays up if the wait is cut off, so that a timeout can name its cause.
        self.record().waits_for_memory += 1;
        let held = memory.add(bytes).await;
        self.record().waits_for_memory -= 1;
        Ok(held?)
    }

    /// A count of memory that is held for only a part of this attempt. It starts at zero.
    pub fn borrow_memory(&self) -> Borrowed {
        Borrowed { attempt: self.clone(), bytes: 0 }
    }

    pub(crate) fn try_hold_memory(&self, bytes: usize) -> bool {
        self.0.terms.memory.as_ref().is_none_or(|memory| memory.try_add(bytes))
    }

    pub(crate) fn is_waiting_for_memory(&self) -> bool {
        self.record().waits_for_memory > 0
    }

    /// The failure of an attempt whose time ran out while it waited for memory.
    pub(crate) fn out_of_memory(&self, source: &str) -> Failure {
        let megabytes = self.0.terms.memory.as_ref().map_or(0, |memory| memory.budget().megabytes());
        let record = self.record();
        let unsent = if record.requests > 0 || record.writes > 0 { "" } else { ", so nothing was sent" };
        let message =
            format!("`{source}` waited in vain for a share of the {megabytes} MiB that calls may hold{unsent}");
        Failure::new(FailureKind::Busy, message)
            .fix("make fewer calls at once, or raise `limits: {total_memory_mb: N}`")
    }

    /// The answer to the elicitation that this call's previous round ended in.
    pub fn answer(&self) -> Option<&Answer> {
        self.0.context.answer.as_ref()
    }

    /// Call before anything that may change the world, and do not go on if it fails. It tells the run's journal, if
    /// there is one, and writes the audit entry, with what `mask` hides left out. The attempt is then never repeated.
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

    /// As [`Self::begin_write`], for a write that a recording answers, and that therefore never happens.
    pub fn begin_unaudited_write(&self) -> Result<(), Failure> {
        let mut record = self.record();
        // Work on another thread can outlive its timeout, and another attempt may have started by then.
        if record.replaced {
            return Err(Failure::new(FailureKind::Cancelled, "the attempt is over"));
        }
        record.writes += 1;
        self.context().via.note_write();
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
        (record.transient, record.cause, record.requests) = (None, None, record.requests.saturating_add(1));
    }

    /// A request was answered with `status`.
    pub fn note_reply(&self, status: u16, carried_secret: bool) {
        let mut record = self.record();
        record.latest_status = Some(status);
        record.sent_secret |= carried_secret;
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

    /// Guests try several names for one credential, so this is reported only if it may explain the attempt's result.
    pub fn note_unbound_secret(&self, denial: Denial, is_optional: bool) {
        let unbound = &mut self.record().unbound_secrets;
        if unbound.len() < MAX_DENIALS && unbound.iter().all(|(known, _)| *known != denial) {
            unbound.push((denial, is_optional));
        }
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
        if self.relays_masked_data(&result) {
            self.note(MASKED_NOTE);
        }
        let mut record = self.record();
        let mut denials = std::mem::take(&mut record.denials);
        // The caller's missing credential explains the result, so the other secrets that a guest tried would only mislead.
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

    /// Whether `result` holds a placeholder that another attempt put there while this one ran.
    fn relays_masked_data(&self, result: &Result<Outcome, Failure>) -> bool {
        let outcome = result.as_ref().map_or_else(|failure| failure.outcome.as_deref(), Some);
        MASKINGS.load(Ordering::Relaxed) != self.0.maskings_before && outcome.is_some_and(holds_placeholder)
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Memory that counts against its attempt until this is dropped.
pub struct Borrowed {
    attempt: Attempt,
    bytes: usize,
}

impl Borrowed {
    /// Counts at least `total` bytes from now on. It waits if there is no room.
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
    /// The denials for those unbound secrets that may explain how the attempt ended.
    fn missed_secrets(&mut self, failure: Option<&Failure>) -> Vec<Denial> {
        let mut unbound = std::mem::take(&mut self.unbound_secrets);
        let gave_up =
            self.requests == 0 && failure.is_some_and(|failure| failure.kind != FailureKind::InvalidArguments);
        let had_secret = if self.latest_status.is_some() { self.sent_secret } else { self.got_secret };
        let is_explained = if had_secret {
            // With one credential in hand, the optional ones are only alternatives.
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
    fn an_attempt_either_writes_or_gives_way_to_another() {
        let [replaced, writing] = [(); 2].map(|()| Attempt::new(Trace::default(), Duration::MAX));
        assert!(replaced.give_way() && replaced.begin_unaudited_write().is_err());
        assert!(writing.begin_unaudited_write().is_ok() && !writing.give_way());
    }
}
