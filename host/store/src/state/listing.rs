//! The state as its operator sees it: listed, and cleared.

use greentic_catalog::Failure;
use rusqlite::{Row, params};

use super::{StateSpace, delete_expired};
use crate::Store;

/// Which entries are meant. A part that is absent matches all.
#[derive(Clone, Default)]
pub struct StateFilter {
    pub source: Option<String>,
    pub caller: Option<String>,
    pub space: Option<StateSpace>,
    pub key: Option<String>,
}

pub struct StateEntry {
    pub source: String,
    pub caller: String,
    pub space: String,
    pub key: String,
    pub value: Vec<u8>,
    /// In milliseconds since 1970.
    pub expires_at: Option<i64>,
}

const MATCHING: &str = "FROM state JOIN state_owners ON owner = id
    WHERE (?1 IS NULL OR source = ?1) AND (?2 IS NULL OR caller = ?2)
      AND (?3 IS NULL OR space = ?3) AND (?4 IS NULL OR key = ?4)";

impl Store {
    pub async fn list_state(
        &self,
        StateFilter { source, caller, space, key }: StateFilter,
    ) -> Result<Vec<StateEntry>, Failure> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        self.transaction(move |rows| {
            delete_expired(rows)?;
            let mut select = rows.prepare(&format!(
                "SELECT source, caller, space, key, value, expires_at {MATCHING} ORDER BY 1, 2, 3, 4"
            ))?;
            let entries = select.query_map(params![source, caller, space.map(StateSpace::as_str), key], read_entry)?;
            Ok(entries.collect::<Result<_, _>>()?)
        })
        .await
    }

    /// Gives the number of entries that it deleted.
    pub async fn delete_state(
        &self,
        StateFilter { source, caller, space, key }: StateFilter,
    ) -> Result<usize, Failure> {
        if !self.exists() {
            return Ok(0);
        }
        self.transaction(move |rows| {
            delete_expired(rows)?;
            let delete =
                format!("DELETE FROM state WHERE (owner, space, key) IN (SELECT owner, space, key {MATCHING})");
            Ok(rows.execute(&delete, params![source, caller, space.map(StateSpace::as_str), key])?)
        })
        .await
    }
}

fn read_entry(row: &Row<'_>) -> rusqlite::Result<StateEntry> {
    let (source, caller, space, key, value, expires_at) = row.try_into()?;
    Ok(StateEntry { source, caller, space, key, value, expires_at })
}
