//! A node's `retry` and `timeout`.

use std::time::Duration;

use greentic_catalog::{Failure, FailureKind, Retry};

use crate::reader::{Reader, Spot};

const MAX_RETRIES: u64 = 20;

pub(super) fn read_retry<'a>(reader: &mut Reader<'a>, node: &Spot<'a>) -> Option<Retry> {
    let (at, usual) = (node.get("retry")?, Retry::default());
    if !at.value.is_object() {
        return Some(Retry { max_retries: reader.count(&at, 0, MAX_RETRIES)? as u32, ..usual });
    }
    reader.keys(&at, &["max_retries", "max_attempts", "backoff_ms", "retry_backoff_ms"])?;
    let max_retries = match reader.optional(&at, &["max_retries", "max_attempts"]) {
        Some(spot) if at.get("max_retries").is_some() => reader.count(&spot, 0, MAX_RETRIES)? as u32,
        Some(spot) => reader.count(&spot, 1, MAX_RETRIES + 1)? as u32 - 1,
        None => usual.max_retries,
    };
    let backoff = reader.optional(&at, &["backoff_ms", "retry_backoff_ms"]).and_then(|spot| reader.duration(&spot));
    Some(Retry { max_retries, backoff: backoff.unwrap_or(usual.backoff) })
}

pub(super) fn read_timeout<'a>(reader: &mut Reader<'a>, node: &Spot<'a>) -> Option<Duration> {
    let mut at = node.get("timeout")?;
    if at.value.is_object() {
        reader.keys(&at, &["timeout_ms", "ms"])?;
        at = reader.optional(&at, &["timeout_ms", "ms"])?;
    }
    let timeout = reader.duration(&at)?;
    if timeout.is_zero() {
        return reader.fail("invalid-value", &at, "nothing can finish in no time", "remove `timeout`, or give more");
    }
    Some(timeout)
}

/// For a node whose `timeout` covers all of its work.
pub(super) async fn within<T, E: From<Failure>>(
    timeout: Option<Duration>,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let Some(timeout) = timeout else { return work.await };
    tokio::time::timeout(timeout, work).await.unwrap_or_else(|_| {
        let failure = Failure::new(FailureKind::Timeout, format!("it timed out after {} ms", timeout.as_millis()));
        Err(failure.hint(RAISE_TIMEOUT).into())
    })
}

pub(super) const RAISE_TIMEOUT: &str = "raise the node's `timeout`";
