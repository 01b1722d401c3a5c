//! The one place that copies events, and so the one that decides what may leave the process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use greentic_catalog::{End, Event, EventKind, Failure, FailureKind, Listener, Notice, Outcome, Start};
use serde::Serialize;

use crate::{Fault, Note, Remark, SpanRecord, Work, excerpt};

/// Clients and guests choose some names, and could make them as long as a message.
const MAX_NAME_BYTES: usize = 256;
const MAX_MESSAGE_BYTES: usize = 2048;
/// A guest that prints in a loop must not grow its span without end.
const MAX_NOTES: usize = 64;

/// Receives records on the thread that does the work, so no method may block.
pub trait Sink: Send + Sync {
    fn started(&self, _span: &SpanRecord) {}

    /// `span` is absent for work that belongs to no span, such as a handshake.
    fn noted(&self, _span: Option<&SpanRecord>, _note: &Note) {}

    fn ended(&self, span: &Arc<SpanRecord>);
}

/// Whether to keep arguments, results, and the text that may quote them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Payloads {
    Omit,
    Keep { max_bytes: usize },
}

pub struct Recorder {
    payloads: Payloads,
    sinks: Vec<Arc<dyn Sink>>,
    open: Mutex<HashMap<u64, SpanRecord>>,
}

impl Listener for Recorder {
    fn on(&self, event: &Event<'_>) {
        match event.kind {
            EventKind::Start { parent_id, start } => self.start(event, parent_id, start),
            EventKind::End { elapsed, end } => self.end(event.span_id, elapsed, end),
            EventKind::Notice(notice) => self.note(event, notice),
        }
    }
}

impl Recorder {
    pub fn new(payloads: Payloads, sinks: Vec<Arc<dyn Sink>>) -> Self {
        Self { payloads, sinks, open: Mutex::default() }
    }

    fn start(&self, event: &Event<'_>, parent_id: Option<u64>, start: Start<'_>) {
        let span = SpanRecord {
            trace_id: event.trace_id,
            span_id: event.span_id,
            parent_id,
            is_unsampled: event.is_unsampled,
            work: self.work(start),
            started: SystemTime::now(),
            elapsed: Duration::ZERO,
            status: None,
            error: None,
            retries: 0,
            input: match start {
                Start::Flow { input, .. } | Start::Call { arguments: input, .. } => self.json(input),
                _ => None,
            },
            output: None,
            notes: Vec::new(),
        };
        self.sinks.iter().for_each(|sink| sink.started(&span));
        self.open().insert(span.span_id, span);
    }

    fn work(&self, start: Start<'_>) -> Work {
        match start {
            Start::Request { method, target, id, protocol, transport } => Work::Request {
                method: name(method),
                // A resource's URI is that request's argument.
                target: target.filter(|_| method != "resources/read" || self.payloads != Payloads::Omit).map(name),
                id: name(id),
                protocol: name(protocol),
                transport,
            },
            Start::Flow { id, .. } => Work::Flow { flow: name(id) },
            Start::Node { id, kind } => Work::Node { node: name(id), kind: name(kind) },
            Start::Round { number, model } => Work::Round { round: number, model: name(model) },
            Start::Call { source, tool, .. } => Work::Call { source: name(source), tool: name(tool) },
            Start::Attempt { number } => Work::Attempt { attempt: number },
            Start::Http { method, url } => {
                let (origin, path) = url.split_at(url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at));
                Work::Http { method: name(method), origin: name(origin), path: self.text(path) }
            }
        }
    }

    fn end(&self, span_id: u64, elapsed: Duration, end: End<'_>) {
        let Some(mut span) = self.open().remove(&span_id) else { return };
        span.elapsed = elapsed;
        match end {
            End::Done => {}
            End::Value(value) => span.output = self.json(value),
            End::Outcome(outcome) => span.output = self.outcome(outcome),
            End::Status(status) => span.status = Some(status),
            End::Failed(failure) => (span.status, span.error) = (failure.status, Some(self.fault(failure))),
        }
        let span = Arc::new(span);
        self.sinks.iter().for_each(|sink| sink.ended(&span));
    }

    fn note(&self, event: &Event<'_>, notice: Notice<'_>) {
        let Some(remark) = self.remark(notice) else { return };
        let note = Note { trace_id: event.trace_id, span_id: event.span_id, at: SystemTime::now(), remark };
        let mut open = self.open();
        let span = open.get_mut(&event.span_id);
        self.sinks.iter().for_each(|sink| sink.noted(span.as_deref(), &note));
        let Some(span) = span else { return };
        let room = match note.remark {
            Remark::Retry { .. } | Remark::Denial(_) => MAX_NOTES,
            // Chatter leaves room for what explains a failure.
            Remark::Log { .. } if self.payloads != Payloads::Omit => MAX_NOTES / 2,
            Remark::Log { .. } | Remark::Progress { .. } | Remark::Delta { .. } => 0,
        };
        span.retries += u32::from(matches!(note.remark, Remark::Retry { .. }));
        if span.notes.len() < room {
            span.notes.push(note);
        }
    }

    fn remark(&self, notice: Notice<'_>) -> Option<Remark> {
        Some(match notice {
            Notice::Retry { attempt, delay, cause } => Remark::Retry { attempt, delay, cause: self.fault(cause) },
            Notice::Denial(denial) => Remark::Denial(denial.clone()),
            Notice::Progress { progress, total, message } => {
                Remark::Progress { progress, total, message: message.and_then(|message| self.text(message)) }
            }
            Notice::Log { source, text } => {
                Remark::Log { source: name(source), text: excerpt::text(text, MAX_MESSAGE_BYTES) }
            }
            Notice::Delta { text } => Remark::Delta { text: self.text(text)? },
        })
    }

    fn fault(&self, failure: &Failure) -> Fault {
        use FailureKind::{Busy, Denied, Limit, Network, Timeout};
        // The others may quote an argument, a question or a server's own words.
        let is_ours = matches!(failure.kind, Busy | Denied | Limit | Network | Timeout) && failure.status.is_none();
        let ours = || is_ours.then(|| excerpt::text(&failure.message, MAX_MESSAGE_BYTES));
        Fault { kind: failure.kind, message: self.text(&failure.message).or_else(ours) }
    }

    fn outcome(&self, outcome: &Outcome) -> Option<String> {
        match (&outcome.structured, outcome.only_text()) {
            (Some(value), _) => self.json(value),
            (None, Some(text)) => self.text(text),
            (None, None) => self.json(&outcome.content),
        }
    }

    fn text(&self, payload: &str) -> Option<String> {
        self.payload_limit().map(|limit| excerpt::text(payload, limit))
    }

    fn json(&self, payload: &impl Serialize) -> Option<String> {
        self.payload_limit().map(|limit| excerpt::json(payload, limit))
    }

    fn payload_limit(&self) -> Option<usize> {
        match self.payloads {
            Payloads::Omit => None,
            Payloads::Keep { max_bytes } => Some(max_bytes),
        }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<u64, SpanRecord>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn name(text: &str) -> String {
    excerpt::text(text, MAX_NAME_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resources_uri_is_a_payload_and_a_tools_name_is_not() {
        let name = |payloads, method| {
            let start = Start::Request { method, target: Some("x"), id: "1", protocol: "", transport: "pipe" };
            Recorder::new(payloads, Vec::new()).work(start).to_string()
        };
        assert_eq!(name(Payloads::Omit, "tools/call"), "tools/call x");
        assert_eq!(name(Payloads::Omit, "resources/read"), "resources/read");
        assert_eq!(name(Payloads::Keep { max_bytes: 9 }, "resources/read"), "resources/read x");
    }
}
