//! Looking runs up.

use anyhow::Context;
use greentic_catalog::Failure;
use rusqlite::{OptionalExtension, Row, Transaction, params};

use super::{RunWork, StoredRun, label, version_label};
use crate::Store;
use crate::database::now;

/// Followed by a further condition. `?1` is the time: a run that has expired is gone, even if no worker has deleted it yet.
const SELECT: &str = "SELECT id, source, flow, caller, status, stops, report, number, version FROM runs
                      WHERE (status IN ('queued', 'running') OR expires_at > ?1) AND";
const PAGE: u32 = 200;

impl Store {
    pub async fn run(&self, id: &str) -> Result<Option<StoredRun>, Failure> {
        self.with_run(id, |store, _, row| store.read_run(row)).await
    }

    pub async fn run_work(&self, id: &str) -> Result<Option<RunWork>, Failure> {
        self.with_run(id, |store, rows, row| {
            let run = store.read_run(row)?;
            let mut query = rows.prepare("SELECT position, text FROM run_journals WHERE run = ? ORDER BY position")?;
            let mut texts = query.query_and_then([row.get::<_, i64>("number")?], |row| {
                store.open(&label(&format!("entry {}", row.get::<_, i64>(0)?), &run.id), row.get(1)?)
            })?;
            let leg = texts.next().transpose()?.unwrap_or_default();
            let journal = texts.map(|text| Ok(serde_json::from_str(&text?)?)).collect::<anyhow::Result<_>>()?;
            Ok(RunWork { version: row.get("version")?, leg, journal, run })
        })
        .await
    }

    /// The id of a run of this flow and caller that is not over, if there is one.
    pub async fn open_run(&self, source: &str, flow: &str, caller: &str) -> Result<Option<String>, Failure> {
        let [source, flow, caller] = [source, flow, caller].map(str::to_owned);
        self.grouped(move |rows| {
            // The statuses are listed so that their index is used, since most runs are over.
            let query = format!(
                "{SELECT} status IN ('queued', 'running', 'asking', 'awaiting_approval', 'held')
                 AND source = ?2 AND flow = ?3 AND caller = ?4 LIMIT 1"
            );
            Ok(rows.query_row(&query, params![now(), source, flow, caller], |row| row.get("id")).optional()?)
        })
        .await
    }

    /// The next few runs, oldest first, each with the cursor for those after it. The first cursor is 0.
    pub async fn runs_after(
        &self,
        cursor: i64,
        with_those_over: bool,
    ) -> Result<Vec<(i64, Result<StoredRun, Failure>)>, Failure> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        let store = self.clone();
        self.transaction(move |rows| {
            let mut query = rows.prepare(&format!(
                "{SELECT} number > ?2 AND (?3 OR status NOT IN ('ended', 'cancelled')) ORDER BY number LIMIT {PAGE}"
            ))?;
            let read =
                |row: &Row<'_>| Ok((row.get("number")?, store.read_run(row).map_err(|error| store.failure(error))));
            query.query_and_then(params![now(), cursor, with_those_over], read)?.collect()
        })
        .await
    }

    /// The text of a version that some run still needs.
    pub async fn flow_version(&self, id: &str) -> Result<String, Failure> {
        let (store, id) = (self.clone(), id.to_owned());
        self.grouped(move |rows| {
            let text = rows.query_row("SELECT text FROM flow_versions WHERE id = ?", [&id], |row| row.get(0));
            store.open(&version_label(&id), text.optional()?.context("the run's version of its flow is missing")?)
        })
        .await
    }

    async fn with_run<T: Send + 'static>(
        &self,
        id: &str,
        read: fn(&Self, &Transaction<'_>, &Row<'_>) -> anyhow::Result<T>,
    ) -> Result<Option<T>, Failure> {
        if !self.exists() {
            return Ok(None);
        }
        let (store, id) = (self.clone(), id.to_owned());
        self.grouped(move |rows| {
            let mut query = rows.prepare(&format!("{SELECT} id = ?2"))?;
            query.query_and_then(params![now(), id], |row| read(&store, rows, row))?.next().transpose()
        })
        .await
    }

    fn read_run(&self, row: &Row<'_>) -> anyhow::Result<StoredRun> {
        let (id, source, flow, caller, status, stops, report): (String, _, _, _, _, _, _) = row.try_into()?;
        Ok(StoredRun { report: self.open(&label("report", &id), report)?, id, source, flow, caller, status, stops })
    }
}
