//! The processes that carry out runs.
//!
//! A worker holds a lock on a file of its own, which the system frees when the process ends in any way. So its runs are
//! taken over at once when it dies, and never while it lives, however long it is stopped or starved.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use greentic_catalog::Failure;
use greentic_storage::{create_private_dir, private_options};
use rusqlite::{Params, Transaction, params};

use crate::Store;
use crate::database::now;

/// Expired runs go a few at a time, so that no transaction is long.
const DELETED_AT_ONCE: u32 = 2000;

pub struct Worker {
    pub(super) id: String,
    path: PathBuf,
    _lock: File,
}

/// What a worker learns when it looks in the store.
pub struct Round {
    /// The runs that are now its own.
    pub taken: Vec<String>,
    /// Those of its runs that somebody has cancelled.
    pub cancelled: Vec<String>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

impl Store {
    pub async fn new_worker(&self) -> Result<Worker, Failure> {
        let folder = self.workers_folder();
        // Inside a transaction, no other process can see the file before it is locked.
        let worker = self.transaction(move |_| {
            create_private_dir(&folder)?;
            for file in std::fs::read_dir(&folder)? {
                let path = file?.path();
                if !is_alive(&path)? {
                    std::fs::remove_file(path).ok();
                }
            }
            let id = format!("{:016x}", rand::random::<u64>());
            let path = folder.join(&id);
            let lock = private_options().write(true).create_new(true).open(&path)?;
            lock.lock()?;
            Ok(Worker { id, path, _lock: lock })
        });
        let worker = worker.await?;
        // With a write-ahead log a commit waits for the disk once, and not three times. The log needs a local disk, so a store
        // gets one only when a server keeps runs in it.
        self.try_pragma("journal_mode", "WAL").await;
        Ok(worker)
    }

    /// False until a run has been stored, so that a server which gets none need not become a worker.
    pub async fn has_runs(&self) -> Result<bool, Failure> {
        Ok(self.exists() && self.grouped(|rows| Ok(rows.prepare("SELECT 1 FROM runs")?.exists([])?)).await?)
    }

    /// Queues the runs of dead workers and those whose approval no longer waits. Then it takes up to `room` queued runs of
    /// these sources, oldest first.
    pub async fn take_runs(&self, worker: &Worker, sources: &[&str], room: usize) -> Result<Round, Failure> {
        let (folder, worker) = (self.workers_folder(), worker.id.clone());
        let sources = serde_json::Value::from(sources).to_string();
        self.grouped(move |rows| {
            for other in texts(rows, "SELECT DISTINCT worker FROM runs WHERE worker IS NOT NULL AND worker != ?", [&worker])? {
                if !is_alive(&folder.join(&other))? {
                    let update = "UPDATE runs SET worker = NULL, status = CASE status WHEN 'running' THEN 'queued' ELSE status END
                                  WHERE worker = ?";
                    rows.execute(update, [other])?;
                }
            }
            rows.execute(
                "UPDATE runs SET status = 'queued' WHERE status = 'awaiting_approval' AND expires_at > ?1
                   AND approval NOT IN (SELECT id FROM approvals WHERE is_approved IS NULL AND expires_at > ?1)",
                [now()],
            )?;
            let take = "UPDATE runs SET status = 'running', worker = ? WHERE number IN (
                          SELECT number FROM runs WHERE status = 'queued' AND source IN (SELECT value FROM json_each(?))
                          ORDER BY number LIMIT ?) RETURNING id";
            let forget = "UPDATE runs SET worker = NULL WHERE worker = ? AND status = 'cancelled' RETURNING id";
            Ok(Round { taken: texts(rows, take, params![worker, sources, room as i64])?, cancelled: texts(rows, forget, [&worker])? })
        })
        .await
    }

    /// Deletes runs that have expired, and the versions of flows that no run needs.
    pub async fn delete_expired_runs(&self) -> Result<(), Failure> {
        let delete_some = |rows: &Transaction<'_>| {
            rows.execute(
                "DELETE FROM flow_versions WHERE NOT EXISTS (
                   SELECT 1 FROM runs WHERE version = flow_versions.id AND status NOT IN ('ended', 'cancelled'))",
                [],
            )?;
            let delete = "DELETE FROM runs WHERE number IN (
                            SELECT number FROM runs WHERE expires_at <= ? AND status NOT IN ('queued', 'running') LIMIT ?)";
            Ok(rows.execute(delete, params![now(), DELETED_AT_ONCE])?)
        };
        while self.exists() && self.grouped(delete_some).await? > 0 {}
        // What has been deleted, such as the arguments of an approval, must not linger in the log.
        self.try_pragma("wal_checkpoint", "TRUNCATE").await;
        Ok(())
    }

    /// The callers who have at least `count` runs queued or waiting.
    pub async fn callers_with_open_runs(&self, count: u32) -> Result<Vec<String>, Failure> {
        let query = "SELECT caller FROM runs WHERE status IN ('queued', 'asking', 'awaiting_approval', 'held')
                     GROUP BY caller HAVING count(*) >= ?";
        self.grouped(move |rows| Ok(texts(rows, query, [count])?)).await
    }

    fn workers_folder(&self) -> PathBuf {
        self.path().with_file_name("workers")
    }
}

fn is_alive(lock: &Path) -> std::io::Result<bool> {
    match File::open(lock).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) | Ok(Err(TryLockError::Error(error))) => Err(error),
    }
}

fn texts(rows: &Transaction<'_>, query: &str, values: impl Params) -> rusqlite::Result<Vec<String>> {
    rows.prepare(query)?.query_map(values, |row| row.get(0))?.collect()
}
