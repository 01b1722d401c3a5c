//! The processes that carry out runs, and how others know that they live.
//!
//! A worker holds a lock that is freed when its process ends in any way: on a file of its own beside SQLite's, or on a
//! session of its own in PostgreSQL. So its runs are taken over at once when it dies.
//!
//! A session can also end while the process lives. That is safe, since a write is noted in the journal before it is
//! sent, and only the worker that a run's row names can add to its journal. A worker that has lost its lock is given no
//! run ever again, so no row can come to name it a second time.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::ensure;
use greentic_catalog::Failure;
use greentic_storage::{create_private_dir, private_options};

use crate::Store;
use crate::postgres::{Presence, is_present};
use crate::rows::Rows;
use crate::sqlite::Sqlite;
use crate::store::Engine;

pub struct Worker {
    pub(super) id: String,
    lock: WorkerLock,
    is_retired: Arc<AtomicBool>,
}

enum WorkerLock {
    File { path: PathBuf, _file: File },
    Session(Presence),
}

impl Drop for WorkerLock {
    fn drop(&mut self) {
        if let Self::File { path, .. } = self {
            std::fs::remove_file(path).ok();
        }
    }
}

impl Worker {
    /// Whether it takes no more runs, and must be replaced with a new one. Drop it once the runs that it has are over.
    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed) || matches!(&self.lock, WorkerLock::Session(presence) if presence.is_lost())
    }

    /// After a commit that may or may not have happened, the worker may have a run that it does not know of. That run is
    /// taken over once the worker has been dropped.
    pub(super) fn retiring_if_in_doubt<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        result.inspect_err(|failure| _ = self.is_retired.fetch_or(failure.may_have_written, Relaxed))
    }
}

impl Store {
    pub async fn new_worker(&self) -> Result<Worker, Failure> {
        let id = format!("{:016x}", rand::random::<u64>());
        let lock = match self.engine() {
            Engine::Postgres(postgres) => {
                self.check().await?;
                WorkerLock::Session(postgres.announce(&id).await?)
            }
            Engine::Sqlite(sqlite) => {
                let (folder, id) = (workers_folder(sqlite), id.clone());
                // Inside a transaction, no other process can see the file before it is locked.
                let lock = self.transaction(move |_| lock_new_file(&folder, &id)).await?;
                // With a write-ahead log a commit waits for the disk once, and not three times. The log needs a local disk,
                // so a store gets one only when a server keeps runs in it.
                sqlite.try_pragma("journal_mode", "WAL").await;
                lock
            }
        };
        Ok(Worker { id, lock, is_retired: Arc::default() })
    }

    pub(super) fn is_alive(&self, rows: &Rows<'_>, worker: &str) -> anyhow::Result<bool> {
        match self.engine() {
            Engine::Postgres(_) => is_present(rows, worker),
            Engine::Sqlite(sqlite) => Ok(is_locked(&workers_folder(sqlite).join(worker))?),
        }
    }

    /// Runs `work`, which may give runs to the worker whose id it gets. It is undone if that worker has lost its session.
    pub(super) async fn giving_to<T: Send + 'static>(
        &self,
        worker: Option<&Worker>,
        run: Option<String>,
        work: impl FnOnce(&Rows<'_>, Option<&str>) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let Some(worker) = worker else { return self.in_order(run, move |rows| work(rows, None)).await };
        let (id, is_retired, is_shared) = (worker.id.clone(), worker.is_retired.clone(), self.is_shared());
        let given = self.in_order(run, move |rows| {
            let given = work(rows, Some(&id))?;
            // This comes last. If others had taken a run from this worker before `work` gave it back, the lock is gone by now.
            let has_lock = !is_shared || is_present(rows, &id)?;
            is_retired.fetch_or(!has_lock, Relaxed);
            ensure!(has_lock, "this replica has lost the session that holds its runs, and is starting a new one");
            Ok(given)
        });
        worker.retiring_if_in_doubt(given.await)
    }
}

fn workers_folder(sqlite: &Sqlite) -> PathBuf {
    sqlite.path().with_file_name("workers")
}

/// Also deletes the files of dead workers.
fn lock_new_file(folder: &Path, id: &str) -> anyhow::Result<WorkerLock> {
    create_private_dir(folder)?;
    for file in std::fs::read_dir(folder)? {
        let path = file?.path();
        if !is_locked(&path)? {
            std::fs::remove_file(path).ok();
        }
    }
    let path = folder.join(id);
    let file = private_options().write(true).create_new(true).open(&path)?;
    file.lock()?;
    Ok(WorkerLock::File { path, _file: file })
}

fn is_locked(path: &Path) -> std::io::Result<bool> {
    match File::open(path).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) | Ok(Err(TryLockError::Error(error))) => Err(error),
    }
}
