//! What a run's calls have given, in the order in which the run was told.
//!
//! Code that depends on nothing else can be stopped at any point. Run again from its start and told the same things in
//! the same order, it comes to the same point, and no finished call is repeated. The journal knows nothing of scripts, so
//! that any such run can keep one.

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    entries: Vec<JournalEntry>,
    /// How many entries the current run has been given.
    #[serde(skip)]
    position: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct JournalEntry {
    /// The run's own number for the call or timer.
    pub id: u32,
    /// The [`fingerprint`] of what was asked, by which a run that has taken another course is noticed.
    pub request: String,
    /// What the run's clock was set to, in milliseconds since 1970.
    pub at: u64,
    /// Whether `result` is the value that the run was given.
    pub is_ok: bool,
    /// JSON: the value, or else a script's error, or a flow's note of a write that has no result yet.
    pub result: String,
}

impl Journal {
    /// Adds an entry, once the earlier ones have been replayed.
    pub fn append(&mut self, entry: JournalEntry) {
        self.entries.push(entry);
        self.position = self.entries.len();
    }

    /// The next entry that this run has yet to be given.
    pub fn replay(&mut self) -> Option<&JournalEntry> {
        let entry = self.entries.get(self.position)?;
        self.position += 1;
        Some(entry)
    }

    pub fn entries(&self) -> &[JournalEntry] {
        &self.entries
    }
}

impl From<Vec<JournalEntry>> for Journal {
    fn from(entries: Vec<JournalEntry>) -> Self {
        Self { entries, position: 0 }
    }
}

/// A short text that differs for different `parts`.
pub fn fingerprint(parts: &[&str]) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
    }
    hasher.finalize().to_hex()[..32].to_owned()
}
