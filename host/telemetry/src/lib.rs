//! The catalog's events as OTLP spans, Prometheus metrics and logs.
//!
//! A [`Recorder`] turns events into owned [`SpanRecord`]s and hands them to each [`Sink`]. Whatever is slow, such as
//! encoding and sending, happens on another thread.

mod conventions;
mod excerpt;
mod log;
mod metrics;
mod otlp;
mod record;
mod recorder;
mod setup;
mod worker;

pub use log::LogFormat;
pub use metrics::Metrics;
pub use record::{Fault, Note, Remark, SpanRecord, Work};
pub use recorder::{Payloads, Recorder, Sink};
pub use setup::{Options, Telemetry};
