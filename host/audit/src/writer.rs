//! Appending entries.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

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
    /// By stream.
    open: [Mutex<Option<OpenSegment>>; 3],
}

impl AuditFiles {
    /// Opens nothing until there is an entry to write.
    pub fn new(home: &Home, retention: Retention, includes_reads: bool) -> Self {
        Self { folder: segments::folder(home), retention, includes_reads, open: Default::default() }
    }

    fn segment(&self, stream: AuditStream) -> MutexGuard<'_, Option<OpenSegment>> {
        self.open[stream as usize].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn append(&self, stream: AuditStream, line: Line, now: Timestamp) -> io::Result<()> {
        let mut open = self.segment(stream);
        let segment = match open.take().filter(|segment| segment.takes_more(now)) {
            Some(segment) => segment,
            None => OpenSegment::open(&self.folder, stream, self.retention, now)?,
        };
        line.write_to(open.insert(segment))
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
        // The request has gone, so this cannot fail the call. An entry without this line reads as `unknown`.
        if let Some(segment) = &*self.segment(AuditStream::Writes) {
            line.write_to(segment).ok();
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

    /// One write to a file that is open for appending, so that lines from several processes stay whole.
    fn write_to(mut self, segment: &OpenSegment) -> io::Result<()> {
        self.0.extend(b"}\n");
        (&segment.file).write_all(&self.0)
    }
}
