//! Searching the log, newest first, wherever it is kept.

use anyhow::{Context, ensure};
use greentic_catalog::{AuditedDecision, Pattern};
use greentic_document::Problem;
use greentic_storage::Home;
use greentic_store::{Store, StoredAuditEntry};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{FORMAT_VERSION, file_reader};

/// The database is asked for a page's worth at first, and for up to this many entries at a time as a search goes on.
const MAX_FETCHED: usize = 5000;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    /// RFC 3339 in UTC, with a fixed number of digits, so that it sorts as text.
    #[serde(default)]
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
    /// The id under which a console has the call's trace, if one was watching.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watched_as: Option<String>,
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
pub(crate) struct Heading {
    pub(crate) version: u64,
    pub(crate) id: String,
    pub(crate) time: Option<String>,
    #[serde(default = "unknown")]
    outcome: String,
    status: Option<u16>,
    denial: Option<String>,
}

impl Entry {
    pub(crate) fn conclude(&mut self, outcome: Heading) {
        (self.outcome, self.status, self.denial) = (outcome.outcome, outcome.status, outcome.denial);
    }

    /// Entries are ordered by this.
    pub(crate) fn place(&self) -> (&str, &str) {
        (&self.time, &self.id)
    }
}

/// A part that is absent matches every entry.
pub struct Query {
    pub tool: Option<Pattern>,
    pub caller: Option<String>,
    pub decision: Option<AuditedDecision>,
    /// `failed` stands for every kind of failure.
    pub outcome: Option<String>,
    /// Anywhere in the entry, in any case.
    pub text: Option<String>,
    pub since: Option<Timestamp>,
    /// The [`Page::next`] of the page before.
    pub before: Option<String>,
    pub limit: usize,
}

impl Default for Query {
    fn default() -> Self {
        let (tool, caller, decision, outcome, text, since, before) = Default::default();
        Self { tool, caller, decision, outcome, text, since, before, limit: 100 }
    }
}

impl Query {
    /// `text` must be in lower case by now.
    pub(crate) fn matches(&self, entry: &Entry) -> bool {
        let has_failed = !["ok", "question", "started", "unknown"].contains(&&*entry.outcome);
        let Entry { id, caller, via, tool, operation, rule, approval, approver, outcome, denial, .. } = entry;
        let optional = [operation, rule, approval, approver, denial, &entry.watched_as].into_iter().flatten();
        let texts = [id, caller, tool, outcome].into_iter().chain(via).chain(optional).map(String::as_str);
        let mut texts = texts.chain([entry.arguments.get()]);
        self.tool.as_ref().is_none_or(|pattern| pattern.matches_name(tool, operation.as_deref()))
            && self.caller.as_ref().is_none_or(|wanted| wanted == caller)
            && self.decision.is_none_or(|wanted| wanted == entry.decision)
            && self.outcome.as_ref().is_none_or(|wanted| wanted == outcome || wanted == "failed" && has_failed)
            && self.text.as_ref().is_none_or(|wanted| texts.any(|text| text.to_lowercase().contains(wanted)))
    }

    /// The time and id that every entry of the page comes before.
    pub(crate) fn end(&self) -> anyhow::Result<Option<(Timestamp, &str)>> {
        let Some(cursor) = &self.before else { return Ok(None) };
        let place = cursor.split_once(' ').and_then(|(time, id)| Some((time.parse().ok()?, id)));
        place.map(Some).context("that is not the cursor of a page")
    }
}

#[derive(Default)]
pub struct Page {
    /// Newest first.
    pub entries: Vec<Entry>,
    /// Present if there are older entries that match.
    pub next: Option<String>,
    /// Where the entries are that could not be read, as `FILE:LINE` or by id. A full disk leaves such a line.
    pub damaged: Vec<String>,
}

#[derive(Clone)]
pub struct AuditReader {
    home: Home,
    store: Store,
}

impl AuditReader {
    pub fn new(home: &Home, store: Store) -> Self {
        Self { home: home.clone(), store }
    }

    /// It reads no further back than it must to fill the page.
    pub async fn page(&self, mut query: Query) -> anyhow::Result<Page> {
        query.text = query.text.map(|text| text.to_lowercase());
        let (home, limit) = (self.home.clone(), query.limit);
        // One entry more than the limit shows that there is a next page.
        query.limit = limit.saturating_add(1);
        let mut page = match self.store.is_shared() {
            true => self.search_database(&query).await?,
            false => tokio::task::spawn_blocking(move || file_reader::search(&home, &query)).await??,
        };
        if page.entries.len() > limit {
            page.entries.truncate(limit);
            page.next = page.entries.last().map(|last| format!("{} {}", last.time, last.id));
        }
        Ok(page)
    }

    async fn search_database(&self, query: &Query) -> anyhow::Result<Page> {
        let mut end = query.end()?.map_or((i64::MAX, String::new()), |(time, id)| (time.as_microsecond(), id.into()));
        let since = query.since.map_or(0, Timestamp::as_microsecond);
        let (mut page, mut count) = (Page::default(), query.limit.min(MAX_FETCHED));
        while page.entries.len() < query.limit {
            let fetched = self.store.audit_before(end, since, count as u32).await?;
            for stored in &fetched {
                match read_stored(stored)? {
                    Some(entry) => page.entries.extend(Some(entry).filter(|entry| query.matches(entry))),
                    None => page.damaged.push(format!("the entry {}", stored.id)),
                }
            }
            let Some(last) = fetched.last().filter(|_| fetched.len() == count) else { break };
            (end, count) = ((last.time, last.id.clone()), MAX_FETCHED.min(count * 4));
        }
        Ok(page)
    }
}

/// `None` if it is damaged.
fn read_stored(stored: &StoredAuditEntry) -> anyhow::Result<Option<Entry>> {
    let Ok(Heading { version, .. }) = serde_json::from_str(&stored.text) else { return Ok(None) };
    let problem =
        || format!("the audit log has format version {version}, and this release reads up to {FORMAT_VERSION}");
    ensure!(version <= FORMAT_VERSION, Problem::new(problem()).fix("upgrade greentic"));
    let read = || {
        let mut entry: Entry = serde_json::from_str(&stored.text).ok()?;
        entry.time = format!("{:.6}", Timestamp::from_microsecond(stored.time).ok()?);
        if let Some(outcome) = &stored.outcome {
            entry.conclude(serde_json::from_str(outcome).ok()?);
        }
        Some(entry)
    };
    Ok(read())
}
