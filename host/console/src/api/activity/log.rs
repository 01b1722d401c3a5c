//! One page of the audit log.

use anyhow::Result;
use greentic_audit::Entry;
use greentic_catalog::Pattern;
use greentic_runtime::Home;
use jiff::Timestamp;

/// A part that is absent matches every entry.
pub(super) struct Query {
    pub(super) tool: Option<Pattern>,
    pub(super) caller: Option<String>,
    pub(super) outcome: Option<String>,
    /// Anywhere in the entry.
    pub(super) text: Option<String>,
    pub(super) since: Option<Timestamp>,
    /// The `next` of the page before.
    pub(super) before: Option<String>,
    pub(super) limit: usize,
}

pub(super) struct Page {
    /// Newest first.
    pub(super) entries: Vec<Entry>,
    pub(super) next: Option<String>,
    pub(super) damaged: Vec<String>,
}

pub(super) async fn page(home: &Home, query: Query) -> Result<Page> {
    let (home, Query { tool, caller, outcome, text, since, before, limit }) = (home.clone(), query);
    let place = |entry: &Entry| format!("{} {}", entry.time, entry.id);
    let wanted = move |entry: &Entry| {
        tool.as_ref().is_none_or(|pattern| pattern.matches_name(&entry.tool, entry.operation.as_deref()))
            && caller.as_ref().is_none_or(|caller| *caller == entry.caller)
            && before.as_ref().is_none_or(|before| place(entry) < *before)
            && text.as_ref().is_none_or(|text| serde_json::to_string(entry).is_ok_and(|json| json.contains(text)))
    };
    let read = move || {
        let mut reading = greentic_audit::read(&home, since, wanted)?;
        let entries = &mut reading.entries;
        // A write's outcome is known only once the whole log is read.
        entries.retain(|entry| super::has_outcome(&entry.outcome, outcome.as_deref().unwrap_or_default()));
        entries.sort_by(|a, b| (&b.time, &b.id).cmp(&(&a.time, &a.id)));
        let next = entries.get(limit).and(entries.get(limit - 1)).map(place);
        entries.truncate(limit);
        Ok(Page { entries: reading.entries, next, damaged: reading.damaged })
    };
    tokio::task::spawn_blocking(read).await?
}
