//! Reading entries back, each joined with its outcome.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, ErrorKind};

use greentic_catalog::AuditedDecision;
use greentic_storage::{Home, check_version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::FORMAT_VERSION;
use crate::segments::{self, STREAMS};

const LINE_START: &str = r#"{"version":"#;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    /// RFC 3339 in UTC, with a fixed number of digits, so that it sorts as text.
    pub time: String,
    pub caller: String,
    pub via: Vec<String>,
    pub tool: String,
    /// The operation id of a generated tool.
    pub operation: Option<String>,
    pub arguments: Box<RawValue>,
    pub decision: AuditedDecision,
    pub rule: Option<String>,
    pub approval: Option<String>,
    pub approver: Option<String>,
    /// `ok`, the kind of failure, or `unknown` if the call is still running or its process died.
    #[serde(default = "unknown")]
    pub outcome: String,
    pub status: Option<u16>,
    pub denial: Option<String>,
}

fn unknown() -> String {
    "unknown".to_owned()
}

/// What every line has, and all that the line of an outcome has.
#[derive(Deserialize)]
struct Heading {
    version: u64,
    id: String,
    time: Option<serde::de::IgnoredAny>,
    #[serde(default = "unknown")]
    outcome: String,
    status: Option<u16>,
    denial: Option<String>,
}

#[derive(Default)]
pub struct Reading {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// The lines that could not be read, as `FILE:LINE`. A full disk leaves such a line.
    pub damaged: Vec<String>,
}

/// The entries from `since` on that are `wanted`.
pub fn read(home: &Home, since: Option<Timestamp>, wanted: impl Fn(&Entry) -> bool) -> anyhow::Result<Reading> {
    let (folder, mut reading) = (segments::folder(home), Reading::default());
    if !folder.exists() {
        return Ok(reading);
    }
    let since = since.unwrap_or_default();
    let (first_day, first_time) = (segments::day_of(since), format!("{since:.6}"));
    let mut unconcluded = HashMap::new();
    for stream in STREAMS {
        for segment in segments::list(&folder, stream)?.iter().filter(|segment| segment.day >= first_day) {
            let file = match fs_err::File::open(&segment.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                file => file?,
            };
            for (number, line) in (1..).zip(BufReader::new(file).split(b'\n')) {
                let line = line?;
                let line = String::from_utf8_lossy(&line);
                let whole = whole_part(&line);
                if whole.as_ref().is_none_or(|(text, _)| text.len() < line.len()) {
                    reading.damaged.push(format!("{}:{number}", segment.path.display()));
                }
                let Some((text, heading)) = whole else { continue };
                check_version(&segment.path, Some(heading.version), FORMAT_VERSION)?;
                if heading.time.is_none() {
                    if let Some(position) = unconcluded.remove(&heading.id) {
                        let entry: &mut Entry = &mut reading.entries[position];
                        (entry.outcome, entry.status, entry.denial) = (heading.outcome, heading.status, heading.denial);
                    }
                    continue;
                }
                match serde_json::from_str::<Entry>(text) {
                    Ok(entry) if entry.time >= first_time && wanted(&entry) => {
                        unconcluded.insert(heading.id, reading.entries.len());
                        reading.entries.push(entry);
                    }
                    Ok(_) => {}
                    Err(_) => reading.damaged.push(format!("{}:{number}", segment.path.display())),
                }
            }
        }
    }
    reading.entries.sort_by(|a, b| a.time.cmp(&b.time));
    Ok(reading)
}

/// A line that a full disk cut short has no line break, so the next entry follows it on the same line.
fn whole_part(line: &str) -> Option<(&str, Heading)> {
    line.match_indices(LINE_START).find_map(|(at, _)| Some((&line[at..], serde_json::from_str(&line[at..]).ok()?)))
}
