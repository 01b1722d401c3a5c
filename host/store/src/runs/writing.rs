//! The changes in a run's life. Each is conditional, so of two processes that make the same one, only one succeeds.

use greentic_catalog::{Failure, JournalEntry};
use rusqlite::{OptionalExtension, Transaction, params};

use super::{NewRun, Reopening, RunStatus, Stopping, Worker, label, version_label};
use crate::Store;
use crate::database::now;

const DAY: i64 = 24 * 60 * 60;
/// Long enough for somebody to come back from a holiday.
pub const SECONDS_A_RUN_WAITS: i64 = 30 * DAY;
/// Its key is remembered for as long, and senders of webhooks try again for up to three days.
const SECONDS_AFTER_THE_END: i64 = 7 * DAY;

impl Store {
    /// Stores a run as `worker`'s, or as queued. If another run has its key, it gives that one's id instead.
    pub async fn add_run(&self, new: NewRun, worker: Option<&Worker>) -> Result<Option<String>, Failure> {
        let (store, worker) = (self.clone(), worker.map(|worker| worker.id.clone()));
        self.grouped(move |rows| {
            let NewRun { run, key, version, leg } = new;
            if let Some(key) = &key {
                rows.execute(
                    "DELETE FROM runs WHERE key = ? AND expires_at <= ? AND status NOT IN ('queued', 'running')",
                    params![key, now()],
                )?;
                let earlier =
                    rows.query_row("SELECT id FROM runs WHERE key = ?", [key], |row| row.get(0)).optional()?;
                if earlier.is_some() {
                    return Ok(earlier);
                }
            }
            if !rows.prepare("SELECT 1 FROM flow_versions WHERE id = ?")?.exists([&version.id])? {
                let text = store.seal(&version_label(&version.id), &version.text)?;
                rows.execute("INSERT INTO flow_versions (id, text) VALUES (?, ?)", [&version.id, &text])?;
            }
            let report = store.seal(&label("report", &run.id), &run.report)?;
            rows.execute(
                "INSERT INTO runs (id, key, source, flow, version, caller, status, worker, stops, entries, report)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, 0, ?)",
                params![
                    run.id,
                    key,
                    run.source,
                    run.flow,
                    version.id,
                    run.caller,
                    status_under(worker.as_deref()),
                    worker,
                    report
                ],
            )?;
            store.add_text(rows, (rows.last_insert_rowid(), &run.id), 0, &leg).map(|()| None)
        })
        .await
    }

    /// Adds to the journal, in the order of the calls and whether or not the future is polled. It gives false, and adds
    /// nothing, unless the run is still `worker`'s and its journal has `length` entries. So a journal never has a gap.
    pub fn extend_journal(
        &self,
        id: &str,
        worker: &Worker,
        length: usize,
        entries: Vec<JournalEntry>,
    ) -> impl Future<Output = Result<bool, Failure>> + Send + use<> {
        let (store, id, worker) = (self.clone(), id.to_owned(), worker.id.clone());
        self.grouped(move |rows| {
            let update = "UPDATE runs SET entries = entries + ?
                          WHERE id = ? AND worker = ? AND status = 'running' AND entries = ? RETURNING number";
            let number =
                rows.query_row(update, params![entries.len() as i64, id, worker, length as i64], |row| row.get(0));
            let Some(number) = number.optional()? else { return Ok(false) };
            store.add_entries(rows, (number, &id), length as i64, &entries).map(|()| true)
        })
    }

    /// False if the run is no longer `worker`'s.
    pub async fn stop_run(&self, id: &str, worker: &Worker, stopping: Stopping) -> Result<bool, Failure> {
        let (store, id, worker) = (self.clone(), id.to_owned(), worker.id.clone());
        self.grouped(move |rows| {
            let Stopping { status, report, next_leg, approval } = stopping;
            let expires_at = now() + if status.is_over() { SECONDS_AFTER_THE_END } else { SECONDS_A_RUN_WAITS };
            // An approval that lapses is asked for again. That must not keep the run for ever.
            let update = "UPDATE runs SET status = ?1, report = ?2, approval = ?3, worker = NULL, stops = stops + 1,
                            entries = CASE WHEN ?1 = 'held' THEN entries ELSE 0 END,
                            expires_at = CASE WHEN approval IS NOT NULL AND ?3 IS NOT NULL THEN expires_at ELSE ?4 END
                          WHERE id = ?5 AND worker = ?6 AND status = 'running' RETURNING number";
            let values =
                params![status.name(), store.seal(&label("report", &id), &report)?, approval, expires_at, id, worker];
            let Some(number) = rows.query_row(update, values, |row| row.get(0)).optional()? else { return Ok(false) };
            if status != RunStatus::Held {
                store.replace_leg(rows, (number, &id), next_leg.as_deref())?;
            }
            Ok(true)
        })
        .await
    }

    /// Queues a run that its worker cannot finish. Its journal stays.
    pub async fn give_up_run(&self, id: &str, worker: &Worker) -> Result<(), Failure> {
        let values = [id.to_owned(), worker.id.clone()];
        let update =
            "UPDATE runs SET status = 'queued', worker = NULL WHERE id = ? AND worker = ? AND status = 'running'";
        self.grouped(move |rows| Ok(rows.execute(update, values).map(drop)?)).await
    }

    /// Makes a run that waits `worker`'s, or queues it. False if it has moved on since it had made this many `stops`.
    pub async fn reopen_run(
        &self,
        id: &str,
        stops: i64,
        reopening: Reopening,
        worker: Option<&Worker>,
    ) -> Result<bool, Failure> {
        let (store, id, worker) = (self.clone(), id.to_owned(), worker.map(|worker| worker.id.clone()));
        self.grouped(move |rows| {
            let (from, added) = match &reopening {
                Reopening::Answer { .. } => (RunStatus::Asking, 0),
                Reopening::Decisions(entries) => (RunStatus::Held, entries.len() as i64),
            };
            let update = "UPDATE runs SET status = ?, worker = ?, entries = entries + ?
                          WHERE id = ? AND stops = ? AND status = ? RETURNING number, entries";
            let values = params![status_under(worker.as_deref()), worker, added, id, stops, from.name()];
            let found: Option<(i64, i64)> = rows.query_row(update, values, |row| row.try_into()).optional()?;
            let Some((number, length)) = found else { return Ok(false) };
            match reopening {
                Reopening::Answer { leg } => store.replace_leg(rows, (number, &id), Some(&leg))?,
                Reopening::Decisions(entries) => store.add_entries(rows, (number, &id), length - added, &entries)?,
            }
            Ok(true)
        })
        .await
    }

    /// From here on the run can begin no write. Its journal stays, since it says which writes had begun. False if
    /// there is no such run, or it is over.
    pub async fn cancel_run(&self, id: &str) -> Result<bool, Failure> {
        if !self.exists() {
            return Ok(false);
        }
        let id = id.to_owned();
        self.grouped(move |rows| {
            // Nobody should be asked about a call that will not be made.
            rows.execute(
                "DELETE FROM approvals WHERE is_approved IS NULL
                   AND id = (SELECT approval FROM runs WHERE id = ? AND status = 'awaiting_approval')",
                [&id],
            )?;
            let update = "UPDATE runs SET status = 'cancelled', expires_at = ?
                          WHERE id = ? AND status NOT IN ('ended', 'cancelled')";
            Ok(rows.execute(update, params![now() + SECONDS_AFTER_THE_END, id])? > 0)
        })
        .await
    }

    fn replace_leg(&self, rows: &Transaction<'_>, run: (i64, &str), leg: Option<&str>) -> anyhow::Result<()> {
        rows.execute("DELETE FROM run_journals WHERE run = ?", [run.0])?;
        leg.map_or(Ok(()), |leg| self.add_text(rows, run, 0, leg))
    }

    fn add_entries(
        &self,
        rows: &Transaction<'_>,
        run: (i64, &str),
        length: i64,
        entries: &[JournalEntry],
    ) -> anyhow::Result<()> {
        (length + 1..)
            .zip(entries)
            .try_for_each(|(position, entry)| self.add_text(rows, run, position, &serde_json::to_string(entry)?))
    }

    fn add_text(
        &self,
        rows: &Transaction<'_>,
        (number, id): (i64, &str),
        position: i64,
        text: &str,
    ) -> anyhow::Result<()> {
        let text = self.seal(&label(&format!("entry {position}"), id), text)?;
        rows.execute(
            "INSERT INTO run_journals (run, position, text) VALUES (?, ?, ?)",
            params![number, position, text],
        )?;
        Ok(())
    }
}

fn status_under(worker: Option<&str>) -> &'static str {
    worker.map_or(RunStatus::Queued, |_| RunStatus::Running).name()
}
