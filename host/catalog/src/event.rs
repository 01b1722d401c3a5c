//! The one event stream. Events borrow their data, so with no listener they cost a branch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{Denial, Failure, FailureKind, Outcome};

pub trait Listener: Send + Sync {
    /// Called on the thread that does the work, so it must not block.
    fn on(&self, event: &Event<'_>);
}

#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub trace_id: u128,
    /// The span that starts or ends, or that a notice belongs to.
    pub span_id: u64,
    pub kind: EventKind<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum EventKind<'a> {
    /// The parent may be a span of the caller, known from its `traceparent`.
    Start {
        parent_id: Option<u64>,
        start: Start<'a>,
    },
    End {
        elapsed: Duration,
        end: End<'a>,
    },
    Notice(Notice<'a>),
}

#[derive(Clone, Copy, Debug)]
pub enum Start<'a> {
    /// A request that an MCP client sent. `transport` is `pipe` or `tcp`.
    Request {
        method: &'a str,
        target: Option<&'a str>,
        id: &'a str,
        protocol: &'a str,
        transport: &'static str,
    },
    Flow {
        id: &'a str,
        input: &'a Value,
    },
    Node {
        id: &'a str,
        kind: &'a str,
    },
    /// One exchange of an agent with its model.
    Round {
        number: u32,
        model: &'a str,
    },
    Call {
        source: &'a str,
        tool: &'a str,
        arguments: &'a Value,
    },
    Attempt {
        number: u32,
    },
    /// The URL has no query, and no secret.
    Http {
        method: &'a str,
        url: &'a str,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum End<'a> {
    Done,
    /// Of a flow or node.
    Value(&'a Value),
    /// Of a call.
    Outcome(&'a Outcome),
    /// Of an HTTP request, when its headers have come.
    Status(u16),
    Failed(&'a Failure),
}

#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    /// `attempt` is the one that failed.
    Retry {
        attempt: u32,
        delay: Duration,
        cause: &'a Failure,
    },
    Denial(&'a Denial),
    Progress {
        progress: f64,
        total: Option<f64>,
        message: Option<&'a str>,
    },
    /// What a guest printed or logged.
    Log {
        source: &'a str,
        text: &'a str,
    },
    /// A piece of a model's reply.
    Delta {
        text: &'a str,
    },
}

/// A position in a trace, and who is listening. The default has no listener.
#[derive(Clone, Default)]
pub struct Trace {
    listeners: Option<Arc<[Arc<dyn Listener>]>>,
    /// The trace and the current span.
    position: Option<(u128, u64)>,
}

impl Trace {
    /// The same position with one more listener, which hears this subtree only.
    pub fn with_listener(&self, listener: Arc<dyn Listener>) -> Self {
        let listeners = self.listeners.iter().flat_map(|all| all.iter().cloned()).chain([listener]).collect();
        Self { listeners: Some(listeners), position: self.position }
    }

    /// Continues a caller's W3C `traceparent`. One that is malformed is ignored, as that standard says.
    pub fn with_traceparent(&self, header: &str) -> Self {
        let position = match header.split('-').collect::<Vec<_>>()[..] {
            [version, trace, span, _flags, ..] if version != "ff" && trace.len() == 32 && span.len() == 16 => {
                u128::from_str_radix(trace, 16).ok().zip(u64::from_str_radix(span, 16).ok())
            }
            _ => None,
        };
        let position = position.filter(|(trace, span)| *trace != 0 && *span != 0).or(self.position);
        Self { listeners: self.listeners.clone(), position }
    }

    pub fn traceparent(&self) -> Option<String> {
        self.position.map(|(trace, span)| format!("00-{trace:032x}-{span:016x}-01"))
    }

    /// Whether it is worth preparing data that only events need.
    pub fn is_heard(&self) -> bool {
        self.listeners.is_some()
    }

    pub fn span(&self, start: Start<'_>) -> Span {
        if !self.is_heard() {
            return Span { trace: self.clone(), started: None };
        }
        let trace_id = self.position.map_or_else(|| rand::random::<u128>() | 1, |(trace, _)| trace);
        let trace = Self { listeners: self.listeners.clone(), position: Some((trace_id, rand::random::<u64>() | 1)) };
        trace.emit(EventKind::Start { parent_id: self.position.map(|(_, span)| span), start });
        Span { trace, started: Some(Instant::now()) }
    }

    pub fn notice(&self, notice: Notice<'_>) {
        self.emit(EventKind::Notice(notice));
    }

    fn emit(&self, kind: EventKind<'_>) {
        if let Some(listeners) = &self.listeners {
            let (trace_id, span_id) = self.position.unwrap_or_default();
            listeners.iter().for_each(|listener| listener.on(&Event { trace_id, span_id, kind }));
        }
    }
}

/// Work that has started. Dropped without [`Span::end`], it ends as cancelled.
pub struct Span {
    trace: Trace,
    started: Option<Instant>,
}

impl Span {
    /// The position for this span's children and notices.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    pub fn end(mut self, end: End<'_>) {
        self.emit_end(end);
    }

    fn emit_end(&mut self, end: End<'_>) {
        if let Some(started) = self.started.take() {
            self.trace.emit(EventKind::End { elapsed: started.elapsed(), end });
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if self.started.is_some() {
            self.emit_end(End::Failed(&Failure::new(FailureKind::Cancelled, "cancelled")));
        }
    }
}
