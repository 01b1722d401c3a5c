//! Drives one script: starts the calls that it asks for, and tells it of one ended call or timer at a time.
//!
//! Whatever it is told goes into its journal. When a call needs an approval, no more calls start, those in flight end, and
//! the script is dropped. Later it runs again from its start, and is told the journal before anything new is called.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FusedFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use greentic_catalog::{
    Attempt, CallContext, Entry, Failure, FailureKind, Holding, Journal, JournalEntry, Notice, Outcome, SCRIPT,
    fingerprint,
};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::calls::{Calls, Finished, error_of, value_of};
use crate::protocol::{Call, FromGuest, Settle, Start, has_long_integers};
use crate::report::{Progress, Report};
use crate::scripts::{Script, Shared};
use crate::source::Form;
use crate::{Message, Port, chance, source};

/// More calls wait for a turn, so that `Promise.all` over a long list does not flood an API.
const MAX_IN_FLIGHT: usize = 32;
const MAX_TIMERS: usize = 10_000;
/// For the arguments of the calls that have not ended. It is also the most that a journal holds.
const MAX_HELD_BYTES: usize = 64 << 20;
/// The guest is made to wait once it has sent this many messages that have not been read.
const UNREAD_MESSAGES: usize = 4;
/// What a thrown value may add to a failure's message.
const MAX_THROWN_CHARACTERS: usize = 4000;

enum Ending {
    Returned(String),
    Failed(Failure),
    /// With the failure of the first call that needs an approval.
    Waiting(Failure),
}

struct Run<'a> {
    shared: &'a Shared,
    script: Script<'a>,
    context: CallContext,
    calls: &'a Calls<'a>,
    progress: Progress,
    report: Report,
    to_guest: mpsc::UnboundedSender<Message>,
    memory: Holding,

    /// The calls and timers that the journal has, and that are therefore not started.
    finished_before: BTreeSet<u32>,
    /// The fingerprint of each call and timer that the script has not been told the end of.
    requests: HashMap<u32, String>,
    queued: VecDeque<(Call, String)>,
    in_flight: FuturesUnordered<BoxFuture<'a, Finished>>,
    /// The calls that are queued or in flight, each with the size of its arguments.
    unfinished: BTreeMap<u32, usize>,
    /// The calls that have ended, each with whether it succeeded and its JSON.
    ended: BTreeMap<u32, (bool, String)>,
    /// When each timer is due, its id, and that time by the script's clock.
    timers: BTreeSet<(Instant, u32, u64)>,
    /// The failures that were thrown into the script, in case it does not catch one.
    thrown: HashMap<u32, Failure>,
    called: Vec<Arc<Entry>>,
    /// Set once a call needs an approval: the earliest such call, and its failure.
    refusal: Option<(u32, Failure)>,

    deadline: Instant,
    /// Set while the script's own code runs.
    computing_since: Option<Instant>,
    computed: Duration,
    /// The script's time, in milliseconds since 1970.
    clock: u64,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    calls: u32,
    timers: usize,
    argument_bytes: usize,
    /// Past the limit the journal is dropped, and the script can go on as long as nothing needs an approval.
    journal_bytes: usize,
}

pub(crate) async fn run(
    shared: &Shared,
    script: Script<'_>,
    mut progress: Progress,
    context: &CallContext,
) -> Result<Outcome, Failure> {
    let calls = Calls { catalog: script.job.catalog, writes: std::mem::take(&mut progress.writes).into() };
    let ((to_guest, from_host), (to_host, from_guest)) = (mpsc::unbounded_channel(), mpsc::channel(UNREAD_MESSAGES));
    let now = Instant::now();
    let deadline = (now + shared.limits.timeout).min(context.deadline.unwrap_or(now + shared.limits.timeout));
    let mut run = Run {
        shared,
        script,
        context: context.nested(&context.trace),
        calls: &calls,
        report: Report::default(),
        to_guest,
        memory: shared.dispatcher.memory().for_script(),
        finished_before: progress.journal.entries().iter().map(|entry| entry.id).collect(),
        requests: HashMap::new(),
        queued: VecDeque::new(),
        in_flight: FuturesUnordered::new(),
        unfinished: BTreeMap::new(),
        ended: BTreeMap::new(),
        timers: BTreeSet::new(),
        thrown: HashMap::new(),
        called: Vec::new(),
        refusal: None,
        deadline,
        computing_since: Some(now),
        computed: Duration::ZERO,
        clock: progress.chance.started_at,
        counts: Counts::default(),
        progress,
    };
    let ending = run.drive(Port { to_host, from_host }, from_guest).await.unwrap_or_else(Ending::Failed);
    run.let_calls_end().await;
    run.conclude(ending).await
}

impl Run<'_> {
    async fn drive(&mut self, port: Port, mut from_guest: mpsc::Receiver<Message>) -> Result<Ending, Failure> {
        let Shared { engine, limits, dispatcher, .. } = self.shared;
        let attempt = Attempt::counted(self.context.trace.clone(), limits.timeout, dispatcher.memory().for_script());
        let mut guest = pin!(engine.run(port, &attempt).fuse());
        let mut crash = None;
        self.start();
        loop {
            if self.computing_since.is_none()
                && let Some(ending) = self.go_on()?
            {
                return Ok(ending);
            }
            let alarm = self.next_alarm();
            tokio::select! {
                biased;
                ended = &mut guest => crash = ended.err(),
                Some(finished) = self.in_flight.next() => self.take_result(finished)?,
                message = from_guest.recv() => match message {
                    Some(message) => if let Some(ending) = self.take_message(message)? { return Ok(ending) },
                    // The instance is gone, and what it sent has been read.
                    None if guest.is_terminated() => return Err(crash.unwrap_or_else(garbled)),
                    None => return Err(guest.await.err().unwrap_or_else(garbled)),
                },
                () = stopped(&self.script) => {}
                () = sleep_until(alarm) => {}
            }
            self.check_limits()?;
        }
    }

    fn start(&mut self) {
        let Script { job, form, input } = self.script;
        let (seed, now) = (self.progress.chance.seed, self.clock);
        self.send(Start { seed, now, has_long_integers: has_long_integers(input) }, form.wrap(job.code));
        self.send((), input.to_owned());
    }

    fn send(&mut self, head: impl Serialize, body: String) {
        self.computing_since.get_or_insert_with(Instant::now);
        // A guest that has crashed reads nothing, and the loop finds that out for itself.
        self.to_guest.send((serde_json::to_string(&head).expect("a head serialises"), body)).ok();
    }

    /// Tells an idle script the next thing, if there is one. Calls start only here, so a script that throws before it
    /// first waits has sent nothing.
    fn go_on(&mut self) -> Result<Option<Ending>, Failure> {
        if let Some(JournalEntry { id, request, at, is_ok, result }) = self.progress.journal.replay() {
            if self.requests.remove(id).as_ref() != Some(request) {
                return Err(Failure::new(FailureKind::Tool, "the script took another course after it had waited"));
            }
            let (id, at, is_ok, result) = (*id, *at, *is_ok, result.clone());
            self.counts.journal_bytes += result.len();
            self.settle(id, at, is_ok, result);
            return Ok(None);
        }
        self.start_calls();
        let is_at_rest = self.refusal.is_some() && self.in_flight.is_empty();
        // In a recording and its replay, calls must end in the same order. So they end in the order of their start.
        let is_in_turn =
            |id: &u32| !self.is_taped() || is_at_rest || self.unfinished.keys().next().is_none_or(|first| id < first);
        if self.ended.keys().next().is_some_and(is_in_turn) {
            let (id, (is_ok, result)) = self.ended.pop_first().expect("one has ended");
            self.tell(id, self.clock, is_ok, result);
        } else if is_at_rest {
            return Ok(self.refusal.take().map(|(_, failure)| Ending::Waiting(failure)));
        } else if self.timers.first().is_some_and(|(due, ..)| *due <= Instant::now()) {
            let (_, id, due_at) = self.timers.pop_first().expect("one is due");
            self.tell(id, due_at, true, "null".to_owned());
        }
        Ok(None)
    }

    fn is_taped(&self) -> bool {
        self.shared.egress.is_recording() || self.shared.egress.is_replaying()
    }

    fn start_calls(&mut self) {
        // Calls that have waited before go one at a time, so that none is asked about again while an earlier one waits.
        let room = if self.progress.awaited.is_empty() { MAX_IN_FLIGHT } else { 1 };
        while self.refusal.is_none()
            && self.in_flight.len() < room
            && let Some((call, arguments)) = self.queued.pop_front()
        {
            let mut context = self.context.clone();
            if let Some(request) = self.progress.awaited.get(&call.id) {
                context.via = context.via.awaiting(request);
            }
            self.in_flight.push(self.calls.make(call, arguments, context).boxed());
        }
    }

    /// Journals the end of a call or timer, and passes it on. Under a recording only timers move the clock.
    fn tell(&mut self, id: u32, earliest: u64, is_ok: bool, result: String) {
        let at = self.clock.max(earliest).max(if self.is_taped() { 0 } else { chance::now() });
        let request = self.requests.remove(&id).unwrap_or_default();
        let before = self.counts.journal_bytes;
        self.counts.journal_bytes += result.len();
        if self.counts.journal_bytes <= MAX_HELD_BYTES {
            self.progress.journal.append(JournalEntry { id, request, at, is_ok, result: result.clone() });
        } else {
            self.memory.remove(result.len() + if before <= MAX_HELD_BYTES { before } else { 0 });
            self.progress.journal = Journal::default();
        }
        self.settle(id, at, is_ok, result);
    }

    fn settle(&mut self, id: u32, now: u64, is_ok: bool, result: String) {
        self.clock = now;
        self.send(Settle { id, is_ok, now, has_long_integers: has_long_integers(&result) }, result);
    }

    fn take_message(&mut self, (head, body): Message) -> Result<Option<Ending>, Failure> {
        let Script { job, input, form } = self.script;
        match serde_json::from_str(&head).map_err(|_| garbled())? {
            FromGuest::Call(call) => {
                self.counts.calls += 1;
                if self.counts.calls > self.shared.limits.max_calls {
                    return Err(over_limit(format!("more than {} calls", self.shared.limits.max_calls), "max_calls"));
                }
                if self.is_new(call.id, &[&head, &body])? {
                    self.hold_arguments(body.len())?;
                    self.unfinished.insert(call.id, body.len());
                    self.queued.push_back((call, body));
                }
            }
            FromGuest::Sleep { id, ms } => {
                self.counts.timers += 1;
                if self.counts.timers > MAX_TIMERS {
                    return Err(Failure::new(
                        FailureKind::Limit,
                        format!("the script set more than {MAX_TIMERS} timers"),
                    ));
                }
                if self.is_new(id, &[&head])? {
                    let delay = Duration::from_millis(ms).min(self.shared.limits.timeout);
                    self.timers.insert((Instant::now() + delay, id, self.clock.saturating_add(ms)));
                }
            }
            FromGuest::Log => {
                let is_repeat = self.is_catching_up();
                if let Some(text) = self.report.log(&body).filter(|_| job.echoes_log && !is_repeat) {
                    self.context.trace.notice(Notice::Log { source: SCRIPT, text });
                }
            }
            FromGuest::UsedChance if self.is_catching_up() => {}
            FromGuest::UsedChance => self.progress.chance.record(&[job.code, input], &self.shared.egress)?,
            FromGuest::Idle => {
                self.computed += self.computing_since.take().map_or(Duration::ZERO, |since| since.elapsed())
            }
            FromGuest::Returned { has_value, timers } => {
                serde_json::from_str::<serde::de::IgnoredAny>(&body).map_err(|_| garbled())?;
                if !has_value && self.calls.writes().is_empty() && self.report.is_silent() {
                    self.progress.note("the script gave no result; end it with `return`".to_owned());
                }
                if timers > 0 {
                    self.progress.note(format!("the script ended before {timers} of its timers, which never ran"));
                }
                return Ok(Some(Ending::Returned(body)));
            }
            FromGuest::Failed { stack, call, has_compiled } => {
                let trace = source::trace_of(&stack, job.code, has_compiled);
                let (subject, advice) = form.words();
                return Err(match call.and_then(|id| self.thrown.remove(&id)) {
                    Some(failure) => uncaught(failure, &trace),
                    None if has_compiled => {
                        let thrown = format!("{body:.MAX_THROWN_CHARACTERS$}").replace('\n', "\n  ");
                        Failure::new(FailureKind::Tool, format!("{subject} failed: {thrown}{trace}"))
                    }
                    None => Failure::new(
                        FailureKind::InvalidArguments,
                        format!("{subject} cannot run: {body:.MAX_THROWN_CHARACTERS$}{trace}"),
                    )
                    .hint(advice),
                });
            }
        }
        Ok(None)
    }

    /// Whether the script is doing again what it did before it waited. It is until the awaited call has been made.
    fn is_catching_up(&self) -> bool {
        self.script.job.waited.is_some() && self.called.is_empty()
    }

    /// Takes note of a call or timer. Returns false if the journal has its end already.
    fn is_new(&mut self, id: u32, request: &[&str]) -> Result<bool, Failure> {
        match self.requests.insert(id, fingerprint(request)) {
            None => Ok(!self.finished_before.contains(&id)),
            Some(_) => Err(garbled()),
        }
    }

    fn hold_arguments(&mut self, bytes: usize) -> Result<(), Failure> {
        self.counts.argument_bytes += bytes;
        if self.counts.argument_bytes > MAX_HELD_BYTES {
            let message = format!("the script's open calls have more than {} MiB of arguments", MAX_HELD_BYTES >> 20);
            return Err(Failure::new(FailureKind::Limit, message).hint("wait for some calls before making more"));
        }
        self.memory.add_now(bytes)
    }

    fn take_result(&mut self, Finished { call, entry, result }: Finished) -> Result<(), Failure> {
        let (id, reader) = (call.id, self.script.job.reader);
        let argument_bytes = self.unfinished.remove(&id).unwrap_or_default();
        self.counts.argument_bytes -= argument_bytes;
        self.memory.remove(argument_bytes);
        self.called.extend(entry.filter(|entry| !self.called.iter().any(|known| Arc::ptr_eq(known, entry))));
        self.progress.awaited.remove(&id);
        let (is_ok, json) = match result {
            Ok(mut outcome) => {
                outcome.notes.drain(..).for_each(|note| self.progress.note(note));
                outcome.denials.drain(..).for_each(|denial| self.report.deny(denial.for_reader(reader)));
                (true, value_of(outcome, call.with_meta))
            }
            // The script is not told, so that no `catch` can take a wait for a refusal.
            Err(failure) if failure.approval.is_some() => {
                self.progress.awaited.extend(failure.approval.iter().map(|request| (id, (**request).clone())));
                self.refusal = self.refusal.take().filter(|(first, _)| *first < id).or(Some((id, failure)));
                return Ok(());
            }
            Err(failure) => {
                if failure.is_withheld_from(reader) && failure.kind != FailureKind::Denied {
                    self.context.trace.notice(Notice::Log { source: SCRIPT, text: &failure.to_string() });
                }
                let mut failure = failure.for_reader(reader);
                failure
                    .outcome
                    .iter()
                    .flat_map(|outcome| &outcome.notes)
                    .for_each(|note| self.progress.note(note.clone()));
                let json = error_of(&mut failure);
                failure.message.truncate(failure.message.floor_char_boundary(MAX_THROWN_CHARACTERS));
                self.thrown.insert(id, failure);
                (false, json)
            }
        };
        self.memory.add_now(json.len())?;
        self.ended.insert(id, (is_ok, json));
        Ok(())
    }

    fn next_alarm(&self) -> Instant {
        let soonest = match self.computing_since {
            Some(since) => Some(since + self.shared.limits.compute.saturating_sub(self.computed)),
            None => self.timers.first().map(|(due, ..)| *due),
        };
        soonest.map_or(self.deadline, |soonest| soonest.min(self.deadline))
    }

    fn check_limits(&self) -> Result<(), Failure> {
        let (now, limits) = (Instant::now(), &self.shared.limits);
        let late = |what: String, key| Failure { kind: FailureKind::Timeout, ..over_limit(what, key) };
        if self.script.job.stop.is_some_and(|stop| stop.is_cancelled()) {
            Err(Failure::new(FailureKind::Cancelled, "the script was stopped"))
        } else if now >= self.deadline && self.context_has_ended(now) {
            Err(Failure::new(FailureKind::Timeout, "the script was stopped at its caller's time limit"))
        } else if now >= self.deadline {
            Err(late(format!("more than {} ms in all", limits.timeout.as_millis()), "timeout_ms"))
        } else if self.computing_since.is_some_and(|since| self.computed + (now - since) >= limits.compute) {
            Err(late(format!("more than {} ms to compute", limits.compute.as_millis()), "compute_ms"))
        } else {
            Ok(())
        }
    }

    fn context_has_ended(&self, now: Instant) -> bool {
        self.context.deadline.is_some_and(|deadline| deadline <= now)
    }

    /// Writes in flight get the rest of the script's time to end, so that its report can say whether they were made.
    async fn let_calls_end(&mut self) {
        while self.calls.writes().has_any_of(self.unfinished.keys()) && !self.in_flight.is_empty() {
            tokio::select! {
                biased;
                () = stopped(&self.script) => break,
                () = sleep_until(self.deadline) => break,
                Some(finished) = self.in_flight.next() => drop(self.unfinished.remove(&finished.call.id)),
            }
        }
        self.in_flight.clear();
    }

    async fn conclude(mut self, ending: Ending) -> Result<Outcome, Failure> {
        self.progress.writes = std::mem::take(&mut self.calls.writes());
        let failure = match ending {
            Ending::Returned(json) => return Ok(self.report.returned(json, self.progress)),
            Ending::Failed(failure) => failure,
            Ending::Waiting(refusal) => self.with_progress(refusal).await.unwrap_or_else(|failure| failure),
        };
        // Code that has no tools, or that never ran, has nothing more to report.
        if self.script.form != Form::Script || failure.kind == FailureKind::InvalidArguments {
            return Err(failure);
        }
        Err(self.report.failed(failure, self.progress, !self.script.job.echoes_log))
    }

    /// Gives the failure of a call that waits all that the script needs in order to go on.
    async fn with_progress(&mut self, mut refusal: Failure) -> Result<Failure, Failure> {
        if self.counts.journal_bytes > MAX_HELD_BYTES {
            let limit = MAX_HELD_BYTES >> 20;
            let message = format!("a call needs an approval, and a script that has read over {limit} MiB cannot wait");
            return Err(Failure::new(FailureKind::Limit, message).hint("make that call in a script of its own"));
        }
        for entry in &self.called {
            self.progress.origins.extend(entry.origin().await.ok().map(|origin| (entry.name.clone(), origin)));
        }
        let ids: Vec<_> = self.progress.awaited.values().map(|request| request.id.as_str()).collect();
        if let [_, more @ ..] = &ids[..]
            && !more.is_empty()
        {
            refusal.message += &format!("\nMore of the script's calls wait, as {}.", more.join(", "));
        }
        let saved = serde_json::to_string(&self.progress).expect("progress serialises");
        refusal.approval.iter_mut().for_each(|request| request.stopped_run = Some(saved.clone()));
        let hint = format!(
            "a person can run `greentic approvals approve {}`; then run the same script again, which repeats no finished call",
            ids.first().unwrap_or(&"ID")
        );
        Ok(refusal.for_reader(self.script.job.reader).hint(hint))
    }
}

async fn stopped(script: &Script<'_>) {
    match script.job.stop {
        Some(stop) => stop.cancelled().await,
        None => std::future::pending().await,
    }
}

/// The failure of a script that let a call's error pass. The script's own name and arguments were fine.
fn uncaught(failure: Failure, trace: &str) -> Failure {
    use FailureKind::{Busy, InvalidArguments, NotFound, Tool, Unavailable};
    let kind =
        if matches!(failure.kind, Busy | InvalidArguments | NotFound | Unavailable) { Tool } else { failure.kind };
    let message = format!("the script failed: {}{trace}", failure.message);
    Failure { kind, message, public_message: None, ..failure }
}

fn over_limit(what: String, key: &str) -> Failure {
    Failure::new(FailureKind::Limit, format!("the script was stopped, since it needed {what}"))
        .fix(format!("do less in one script, or put `scripts: {{{key}: N}}` in a bindings file"))
}

fn garbled() -> Failure {
    Failure::new(FailureKind::Trap, "the script broke its engine").hint("leave JavaScript's built-in objects unchanged")
}
