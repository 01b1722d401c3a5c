//! Appending entries.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use greentic_catalog::{AuditLog, AuditRecord, AuditStream, Ending, Failure};
use greentic_document::Problem;
use greentic_storage::Home;
use jiff::Timestamp;
use serde::Serialize;

use crate::segments::{self, OpenSegment};
use crate::{FORMAT_VERSION, Retention};

pub struct AuditFiles {
    folder: PathBuf,
    retention: Retention,
    includes_reads: bool,
    streams: [Arc<Mutex<Stream>>; 3],
}

#[derive(Default)]
struct Stream {
    segment: Option<OpenSegment>,
    /// Outcomes that are not written yet. They go with the next entry, or as soon as the runtime has nothing else to do.
    unwritten: Vec<u8>,
}

impl Stream {
    /// One write to a file that is open for appending, so that lines from several processes stay whole.
    fn flush(&mut self) -> io::Result<()> {
        let written = self
            .segment
            .as_mut()
            .filter(|_| !self.unwritten.is_empty())
            .map_or(Ok(()), |it| it.append(&self.unwritten));
        self.unwritten.clear();
        written
    }
}

/// Writes a stream's outcomes when it is dropped, which also happens when the runtime shuts down.
struct Flush(Arc<Mutex<Stream>>);

impl Drop for Flush {
    fn drop(&mut self) {
        // The requests have gone, so this cannot fail a call. An entry without its outcome reads as `unknown`.
        lock(&self.0).flush().ok();
    }
}

fn lock(stream: &Mutex<Stream>) -> MutexGuard<'_, Stream> {
    stream.lock().unwrap_or_else(PoisonError::into_inner)
}

impl AuditFiles {
    /// Opens nothing until there is an entry to write.
    pub fn new(home: &Home, retention: Retention, includes_reads: bool) -> Self {
        Self { folder: segments::folder(home), retention, includes_reads, streams: Default::default() }
    }

    fn append(&self, kind: AuditStream, line: Line, now: Timestamp) -> io::Result<()> {
        let mut stream = lock(&self.streams[kind as usize]);
        if !stream.segment.as_mut().is_some_and(|segment| segment.takes_more(now)) {
            stream.segment = Some(OpenSegment::open(&self.folder, kind, self.retention, now)?);
        }
        line.end_in(&mut stream.unwritten);
        stream.flush()
    }
}

impl AuditLog for AuditFiles {
    fn includes_reads(&self) -> bool {
        self.includes_reads
    }

    fn record(&self, stream: AuditStream, record: &AuditRecord, ending: Option<Ending<'_>>) -> Result<u64, Failure> {
        let (id, now) = (rand::random(), Timestamp::now());
        let mut line = Line::start(id, record.arguments.len());
        write!(line.0, r#","time":"{now:.6}""#).expect("a vector takes any bytes");
        line.field("caller", record.caller.id());
        line.field("via", record.via.as_json());
        line.field("tool", &*record.tool);
        record.operation.iter().flat_map(|operation| &operation.id).for_each(|id| line.field("operation", id));
        line.key("arguments").extend(&record.arguments);
        line.field("decision", &record.decision);
        for (key, text) in [("rule", &record.rule), ("approval", &record.approval), ("approver", &record.approver)] {
            text.iter().for_each(|text| line.field(key, text));
        }
        ending.into_iter().for_each(|ending| line.ending(ending));
        self.append(stream, line, now).map(|()| id).map_err(|error| {
            let message = format!("the call was not sent, since the audit log in {} cannot be written: {error}", self.folder.display());
            let fix = "make room there, set GREENTIC_HOME to a writable folder, or put `audit: {enabled: false}` in a bindings file";
            Failure::unavailable(Problem::new(message).fix(fix)).publicly("the call was not sent, since the audit log cannot be written")
        })
    }

    fn conclude(&self, id: u64, ending: Ending<'_>) {
        let mut line = Line::start(id, 0);
        line.ending(ending);
        let stream = &self.streams[AuditStream::Writes as usize];
        let is_first = {
            let unwritten = &mut lock(stream).unwritten;
            let is_first = unwritten.is_empty();
            line.end_in(unwritten);
            is_first
        };
        // A write to the file takes microseconds, and the caller's reply should not wait for them.
        let flush = is_first.then(|| Flush(stream.clone()));
        if let (Some(flush), Ok(runtime)) = (flush, tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                tokio::task::yield_now().await;
                drop(flush);
            });
        }
    }
}

/// Built by hand around the arguments, which are JSON text already.
struct Line(Vec<u8>);

impl Line {
    fn start(id: u64, argument_bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(256 + argument_bytes);
        write!(bytes, r#"{{"version":{FORMAT_VERSION},"id":"{id:016x}""#).expect("a vector takes any bytes");
        Self(bytes)
    }

    fn key(&mut self, key: &str) -> &mut Vec<u8> {
        [",\"", key, "\":"].iter().for_each(|part| self.0.extend(part.as_bytes()));
        &mut self.0
    }

    fn field(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(self.key(key), value).expect("a vector takes any JSON");
    }

    fn ending(&mut self, Ending { outcome, status, denial }: Ending<'_>) {
        // A guest chooses part of a denial's text.
        const MAX_DENIAL_BYTES: usize = 1024;
        self.field("outcome", outcome);
        status.iter().for_each(|status| self.field("status", status));
        denial.iter().for_each(|text| self.field("denial", &text[..text.floor_char_boundary(MAX_DENIAL_BYTES)]));
    }

    fn end_in(self, lines: &mut Vec<u8>) {
        lines.extend(&self.0);
        lines.extend(b"}\n");
    }
}
