//! Runs the attempts of an admitted call. Each has a time limit, and a call is retried only when that is safe.

use std::pin::pin;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::checkpoint::Admission;
use super::in_flight::Turn;
use crate::attempt::Terms;
use crate::{
    Attempt, CallContext, End, Entry, Failure, FailureKind, Holding, Notice, Outcome, Retry, SourceKind, Start, Tool,
    Trace,
};

/// The approximate memory of a waiting call's state and connection, not counting its instance.
const CALL_BYTES: usize = 24 << 10;
/// A call that keeps reporting progress may run for this many times its timeout, or ten minutes in all by default.
const CEILING_IN_LIMITS: u32 = 20;

impl Entry {
    pub(super) async fn attempts(
        &self,
        tool: &Tool,
        arguments: &Value,
        context: &CallContext,
        trace: &Trace,
        admission: &Admission,
    ) -> Result<Outcome, Failure> {
        self.source.prepare().await?;
        let limit = context.timeout.map_or(self.policy.timeout, |timeout| timeout.min(self.policy.timeout));
        let time_left = || context.deadline.map_or(Duration::MAX, |deadline| deadline - Instant::now());
        let (mut number, mut wrote_earlier) = (1, false);
        loop {
            let span = trace.span(Start::Attempt { number });
            let (turn, memory) = match self.take_turn(context, limit.min(time_left())).await {
                Ok(taken) => taken,
                Err(failure) => {
                    span.end(End::Failed(&failure));
                    return Err(Failure { may_have_written: wrote_earlier, ..failure });
                }
            };
            let max_extension = self.max_extension(context);
            let terms = Terms { number, memory, max_extension, ..admission.terms(limit.min(time_left())) };
            let attempt = Attempt::under(context.for_attempt(span.trace()), terms);
            let result = self.within_limit(&tool.name, &attempt, self.source.call(tool, arguments, &attempt)).await;
            drop(turn);
            span.end(result.as_ref().map_or_else(End::Failed, |_| End::Done));
            let Err(failure) = result else { return result };
            wrote_earlier |= failure.may_have_written;
            match self.retry_delay(tool, &failure, &attempt, context).filter(|delay| *delay < time_left()) {
                Some(delay) => {
                    trace.notice(Notice::Retry { attempt: number, delay, cause: &failure });
                    drop(attempt);
                    tokio::time::sleep(delay).await;
                    number += 1;
                }
                None => return Err(Failure { may_have_written: wrote_earlier, ..failure }),
            }
        }
    }

    /// Returns how much time progress reports can add to an attempt. They never extend it past the caller's own timeout
    /// or deadline.
    pub(super) fn max_extension(&self, context: &CallContext) -> Duration {
        if self.checkpoint.provenance().kind != SourceKind::Server {
            return Duration::ZERO;
        }
        let until_deadline = context.deadline.map(|deadline| deadline - Instant::now());
        let ceiling = self.policy.timeout.saturating_mul(CEILING_IN_LIMITS);
        let longest = until_deadline.into_iter().chain(context.timeout).fold(ceiling, Duration::min);
        longest.saturating_sub(self.policy.timeout)
    }

    /// Waits for a slot among the source's calls in flight, and starts counting the attempt's memory. Flows skip both,
    /// since a flow would hold them while its own calls wait for theirs.
    pub(super) async fn take_turn(
        &self,
        context: &CallContext,
        patience: Duration,
    ) -> Result<(Option<Turn<'_>>, Option<Holding>), Failure> {
        if self.checkpoint.provenance().kind == SourceKind::Flows {
            return Ok((None, None));
        }
        let turn = self
            .checkpoint
            .in_flight(&self.name, self.policy.max_in_flight)
            .enter(&self.name, &context.caller, patience)
            .await?;
        let memory = turn.holding(self.checkpoint.dispatcher().memory());
        Ok((Some(turn), Some(memory)))
    }

    pub(super) async fn rehearse(
        &self,
        tool: &Tool,
        arguments: &Value,
        context: &CallContext,
        is_held_to_reading: bool,
    ) -> Result<Option<Value>, Failure> {
        self.source.prepare().await?;
        let terms = Terms { is_held_to_reading, is_rehearsal: true, ..Terms::lasting(self.policy.timeout) };
        let attempt = Attempt::under(context.nested(&context.trace), terms);
        let result = self.within_limit(&tool.name, &attempt, self.source.call(tool, arguments, &attempt)).await;
        match (attempt.held_back(), result) {
            (Some(request), _) => Ok(Some(request)),
            // A dry run also cancels a file write. That is not an error, and there is no request to show.
            (None, Err(failure)) if failure.kind != FailureKind::Cancelled => Err(failure),
            (None, _) => Ok(None),
        }
    }

    pub(super) async fn within_limit(
        &self,
        what: &str,
        attempt: &Attempt,
        work: impl Future<Output = Result<Outcome, Failure>>,
    ) -> Result<Outcome, Failure> {
        if !attempt.try_hold_memory(CALL_BYTES) {
            let held = Box::pin(tokio::time::timeout_at(attempt.deadline(), attempt.hold_memory(CALL_BYTES))).await;
            held.unwrap_or_else(|_| Err(attempt.out_of_memory(&self.name)))?;
        }
        let result = {
            let mut work = pin!(work);
            loop {
                let deadline = attempt.deadline();
                match tokio::time::timeout_at(deadline, &mut work).await {
                    Ok(result) => break result,
                    // A progress report has extended the deadline, so keep waiting.
                    Err(_) if attempt.deadline() > deadline => {}
                    Err(_) => break Err(self.timed_out(what, attempt)),
                }
            }
        };
        attempt.conclude(result)
    }

    fn timed_out(&self, what: &str, attempt: &Attempt) -> Failure {
        if attempt.is_waiting_for_memory() {
            return attempt.out_of_memory(&self.name);
        }
        let taken = attempt.timeout().saturating_add(attempt.extension()).as_millis();
        let failure =
            Failure::new(FailureKind::Timeout, format!("`{}` timed out after {taken} ms in `{what}`", self.name))
                .fix("allow it longer with --timeout-ms, or `limits: {timeout_ms: N}` in a bindings file");
        // A flow that times out cannot report what its calls did, so assume that it wrote.
        Failure { may_have_written: self.checkpoint.provenance().kind == SourceKind::Flows, ..failure }
    }

    /// Whether the operator declares the tool safe to repeat after a write.
    pub(super) fn is_idempotent(&self, tool: &Tool) -> bool {
        self.policy.idempotent.iter().any(|name| name == "*" || *name == tool.name)
    }

    fn retry_delay(
        &self,
        tool: &Tool,
        failure: &Failure,
        attempt: &Attempt,
        context: &CallContext,
    ) -> Option<Duration> {
        // A whole flow is never retried. Its calls are retried individually.
        if self.checkpoint.provenance().kind == SourceKind::Flows {
            return None;
        }
        let chosen = context.retry.or(self.policy.retry);
        let may_pass =
            failure.transient || chosen.is_some() && matches!(failure.kind, FailureKind::Timeout | FailureKind::Trap);
        let retry = chosen.unwrap_or_default();
        let is_safe = || !failure.may_have_written || self.is_idempotent(tool);
        if !may_pass || attempt.number() > retry.max_retries || !is_safe() {
            return None;
        }
        let backoff = retry.backoff.saturating_mul(1 << (attempt.number() - 1).min(16)).min(Retry::MAX_DELAY);
        let asked = attempt.retry_after().unwrap_or_default();
        (asked <= Retry::MAX_DELAY).then(|| backoff.mul_f64(rand::random_range(1.0..1.5)).max(asked))
    }
}

impl Admission {
    pub(super) fn terms(&self, timeout: Duration) -> Terms {
        let audit = self.audit.as_ref().map(|audit| audit.0.clone());
        let witnessed = self.witnessed.clone();
        Terms { is_held_to_reading: self.is_held_to_reading, audit, witnessed, ..Terms::lasting(timeout) }
    }
}
