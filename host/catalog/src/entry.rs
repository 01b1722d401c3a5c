//! The call path.

use std::sync::Arc;
use std::time::Duration;

use greentic_document::did_you_mean;
use serde_json::Value;
use tokio::time::Instant;

use crate::{Answer, Attempt, End, Failure, FailureKind, Notice, Outcome, Query, Start, Tool, ToolSource, Trace};

/// The default limit on one message, for every transport, for replies and for guest results.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// A server that asks for a longer pause than this gets its error passed on instead.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

/// A source under its name, with the operator's rules for calling it.
pub struct Entry {
    /// What flows and bindings call it.
    pub name: String,
    /// What its tools' qualified names start with. The components of a pack share one.
    pub prefix: String,
    pub source: Arc<dyn ToolSource>,
    pub policy: CallPolicy,
}

#[derive(Clone, Debug)]
pub struct CallPolicy {
    /// For each attempt.
    pub timeout: Duration,
    /// Set only if the operator or a tool map chose it.
    pub retry: Option<Retry>,
    /// Tools that the operator declares safe to repeat after a write. `*` means all.
    pub idempotent: Vec<String>,
}

impl Default for CallPolicy {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), retry: None, idempotent: Vec::new() }
    }
}

/// The default covers transient failures only. One that somebody set covers timeouts and traps too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    pub max_retries: u32,
    /// Doubles with each retry.
    pub backoff: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self { max_retries: 2, backoff: Duration::from_millis(200) }
    }
}

/// What the caller adds to one call.
#[derive(Clone, Default)]
pub struct CallOptions {
    pub trace: Trace,
    /// Covers every attempt and the pauses between them.
    pub deadline: Option<Instant>,
    /// For each attempt. It can shorten the operator's limit, never lengthen it.
    pub timeout: Option<Duration>,
    pub retry: Option<Retry>,
    /// Turn text that spells a number or boolean into one where the schema needs it, as flows do.
    pub convert_text: bool,
    pub answer: Option<Answer>,
}

impl Entry {
    pub fn new(name: impl Into<String>, source: Arc<dyn ToolSource>) -> Self {
        let name = name.into();
        Self { prefix: name.clone(), name, source, policy: CallPolicy::default() }
    }

    /// The tool of this plain name, or a failure with a did-you-mean.
    pub async fn tool(&self, name: &str) -> Result<Arc<Tool>, Failure> {
        if let Some(tool) = self.source.tool(name).await? {
            return Ok(tool);
        }
        let tools = self.source.tools().await?;
        Err(Failure::new(FailureKind::NotFound, format!("`{}` has no tool `{name}`", self.name))
            .hint(did_you_mean(name, tools.iter().map(|tool| tool.name.as_str()))))
    }

    pub async fn call(&self, tool: &Tool, arguments: &Value, options: &CallOptions) -> Result<Outcome, Failure> {
        let span = options.trace.span(Start::Call { source: &self.name, tool: &tool.name, arguments });
        let result = self.check_and_try(tool, arguments, options, span.trace()).await;
        span.end(result.as_ref().map_or_else(End::Failed, End::Outcome));
        result
    }

    /// See [`ToolSource::query`].
    pub async fn query(&self, query: &Query, trace: &Trace) -> Result<Option<Value>, Failure> {
        if !self.source.takes_queries() {
            return Ok(None);
        }
        self.source.prepare().await?;
        let attempt = Attempt::new(trace.clone(), self.policy.timeout);
        let answer = tokio::time::timeout(attempt.timeout(), self.source.query(query, &attempt)).await;
        let answer = answer.unwrap_or_else(|_| Err(self.timed_out("a query", attempt.timeout())));
        let outcome = attempt.conclude(answer.map(|structured| Outcome { structured, ..Outcome::default() }))?;
        Ok(outcome.structured)
    }

    async fn check_and_try(
        &self,
        tool: &Tool,
        arguments: &Value,
        options: &CallOptions,
        trace: &Trace,
    ) -> Result<Outcome, Failure> {
        let arguments = tool.input_schema.check(arguments, options.convert_text).map_err(|failure| Failure {
            message: format!("cannot call `{}`: {}", tool.name, failure.message),
            ..failure
        })?;
        self.source.prepare().await?;
        let limit = options.timeout.map_or(self.policy.timeout, |timeout| timeout.min(self.policy.timeout));
        let time_left = || options.deadline.map_or(Duration::MAX, |deadline| deadline - Instant::now());
        let mut number = 1;
        loop {
            let span = trace.span(Start::Attempt { number });
            let timeout = limit.min(time_left());
            let attempt = Attempt::numbered(span.trace().clone(), timeout, number, options.answer.clone());
            let result = tokio::time::timeout(timeout, self.source.call(tool, &arguments, &attempt)).await;
            let result = attempt.conclude(result.unwrap_or_else(|_| Err(self.timed_out(&tool.name, timeout))));
            span.end(result.as_ref().map_or_else(End::Failed, |_| End::Done));
            let Err(failure) = &result else { return result };
            match self.retry_delay(tool, failure, &attempt, options).filter(|delay| *delay < time_left()) {
                Some(delay) => {
                    trace.notice(Notice::Retry { attempt: number, delay, cause: failure });
                    tokio::time::sleep(delay).await;
                    number += 1;
                }
                None => return result,
            }
        }
    }

    fn retry_delay(
        &self,
        tool: &Tool,
        failure: &Failure,
        attempt: &Attempt,
        options: &CallOptions,
    ) -> Option<Duration> {
        let chosen = options.retry.or(self.policy.retry);
        let may_pass =
            failure.transient || chosen.is_some() && matches!(failure.kind, FailureKind::Timeout | FailureKind::Trap);
        let idempotent = self.policy.idempotent.iter().any(|name| name == "*" || *name == tool.name);
        let retry = chosen.unwrap_or_default();
        if !may_pass || attempt.number() > retry.max_retries || !attempt.give_way() && !idempotent {
            return None;
        }
        let backoff = retry.backoff.saturating_mul(1 << (attempt.number() - 1).min(16)).min(MAX_RETRY_DELAY);
        let asked = attempt.retry_after().unwrap_or_default();
        (asked <= MAX_RETRY_DELAY).then(|| backoff.mul_f64(rand::random_range(1.0..1.5)).max(asked))
    }

    fn timed_out(&self, what: &str, limit: Duration) -> Failure {
        let message = format!("`{}` timed out after {} ms in `{what}`", self.name, limit.as_millis());
        Failure::new(FailureKind::Timeout, message)
            .hint("allow it longer with --timeout-ms, or `limits: {timeout_ms: N}` in a bindings file")
    }
}
