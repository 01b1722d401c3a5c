//! The SQLite engine. Jobs run in order, and those that arrive while one commit waits for the disk share the next.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use greentic_catalog::Failure;
use greentic_storage::{check_version, create_private_dir, private_options};
use rusqlite::{Connection, TransactionBehavior, params_from_iter};

use crate::engine::{Job, Lock, Output, Transaction, locked, unusable};
use crate::params::Params;
use crate::schema::{MIGRATIONS, VERSION};

const FILE: &str = "store.sqlite";
/// SQLite's name for a database that has no file.
const IN_MEMORY: &str = ":memory:";
/// How long to wait for another process's transaction, each of which takes milliseconds.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// The most jobs in one transaction, which bounds how long it blocks other processes.
const MAX_GROUP: usize = 512;
/// This holds the statements that a busy server repeats, so that each is parsed once.
const CACHED_STATEMENTS: usize = 64;

pub(crate) struct Sqlite {
    path: PathBuf,
    connection: Mutex<Option<Connection>>,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    jobs: Vec<Box<dyn Job>>,
    is_draining: bool,
}

impl Sqlite {
    pub(crate) fn in_folder(folder: &Path) -> Arc<Self> {
        Self::at(folder.join(FILE))
    }

    pub(crate) fn in_memory() -> Arc<Self> {
        Self::at(IN_MEMORY.into())
    }

    fn at(path: PathBuf) -> Arc<Self> {
        Arc::new(Self { path, connection: Mutex::default(), pending: Mutex::default() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn exists(&self) -> bool {
        self.path == Path::new(IN_MEMORY) || self.path.exists()
    }

    pub(crate) fn failure(&self, error: anyhow::Error) -> Failure {
        unusable(&self.path.to_string_lossy(), error)
    }

    /// Sets a pragma that cannot be set inside a transaction. It may have no effect while another process uses the
    /// file.
    pub(crate) async fn try_pragma(self: &Arc<Self>, name: &'static str, value: &'static str) {
        let sqlite = self.clone();
        let set = move || {
            let kept = locked(&sqlite.connection);
            kept.as_ref().map(|connection| connection.pragma_update_and_check(None, name, value, |_| Ok(())))
        };
        tokio::task::spawn_blocking(set).await.ok();
    }

    pub(crate) fn submit(self: &Arc<Self>, job: Box<dyn Job>) {
        let mut pending = locked(&self.pending);
        pending.jobs.push(job);
        if !std::mem::replace(&mut pending.is_draining, true) {
            let sqlite = self.clone();
            tokio::task::spawn_blocking(move || sqlite.drain());
        }
    }

    /// Runs `read` on this thread, without the write lock. Returns `None` if it would have to wait for anything: for the
    /// file to be opened, for earlier jobs, or for another process.
    pub(crate) fn try_read<T>(&self, read: impl FnOnce(&dyn Transaction) -> anyhow::Result<T>) -> Option<T> {
        if locked(&self.pending).is_draining {
            return None;
        }
        let kept = self.connection.try_lock().ok()?;
        let connection = kept.as_ref()?;
        connection.busy_timeout(Duration::ZERO).ok()?;
        let value = read(&Open::now_on(connection));
        connection.busy_timeout(BUSY_TIMEOUT).ok().and(value.ok())
    }

    fn drain(&self) {
        while let Some(mut jobs) = self.next_group() {
            let mut results = Vec::new();
            let committed = self.transaction(|transaction| {
                let work = |job: &mut Box<dyn Job>| undone_on_error(transaction, &mut **job);
                results.extend(jobs.iter_mut().map(work).map(|result| result.map_err(|error| self.failure(error))));
            });
            let (committed, mut results) = (committed.map_err(|error| self.failure(error)), results.into_iter());
            for job in jobs {
                job.end(results.next().unwrap_or(Ok(())).and(committed.clone()));
            }
        }
    }

    /// Takes the next group of jobs. Returns `None` once the queue is empty, and the draining thread must then exit.
    fn next_group(&self) -> Option<Vec<Box<dyn Job>>> {
        let mut pending = locked(&self.pending);
        let count = pending.jobs.len().min(MAX_GROUP);
        pending.is_draining = count > 0;
        (count > 0).then(|| pending.jobs.drain(..count).collect())
    }

    /// Runs `work` in a transaction that holds the write lock, so no other process can interleave with it.
    fn transaction(&self, work: impl FnOnce(&Open<'_>)) -> anyhow::Result<()> {
        let mut kept = locked(&self.connection);
        // A connection to a file that was deleted would go on seeing its old rows.
        let mut connection = kept.take().filter(|_| self.exists()).map_or_else(|| open(&self.path), Ok)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        work(&Open::now_on(&transaction));
        transaction.commit()?;
        *kept = Some(connection);
        Ok(())
    }
}

fn undone_on_error(transaction: &Open<'_>, job: &mut dyn Job) -> anyhow::Result<()> {
    let connection = transaction.connection;
    // After some errors, such as a full disk, SQLite ends the transaction. Further statements would then autocommit.
    ensure!(!connection.is_autocommit(), "an earlier error has ended the transaction");
    connection.execute_batch("SAVEPOINT job")?;
    let result = job.work(transaction);
    let ended = connection.execute_batch(if result.is_ok() { "RELEASE job" } else { "ROLLBACK TO job; RELEASE job" });
    result.and(ended.map_err(Into::into))
}

struct Open<'a> {
    connection: &'a Connection,
    now: Duration,
}

impl<'a> Open<'a> {
    fn now_on(connection: &'a Connection) -> Self {
        Self { connection, now: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() }
    }
}

impl Transaction for Open<'_> {
    fn now(&self) -> Duration {
        self.now
    }

    fn run(&self, sql: &str, each: &[Params<'_>]) -> anyhow::Result<Output> {
        let sql = sql.replace("FOR UPDATE SKIP LOCKED", "").replace("FOR UPDATE", "");
        let (mut statement, mut output) = (self.connection.prepare_cached(&sql)?, Output::default());
        let columns = statement.column_count();
        for params in each {
            for row in statement.query_map(params_from_iter(params.iter().map(|param| param.value())), |row| {
                (0..columns).map(|column| row.get(column)).collect()
            })? {
                output.rows.push(row?);
            }
            output.changed += self.connection.changes();
        }
        Ok(output)
    }

    fn lock(&self, _: &[&str], _: Lock) -> anyhow::Result<bool> {
        Ok(true)
    }
}

fn create_file(path: &Path) -> anyhow::Result<()> {
    create_private_dir(path.parent().context("it has no folder")?)?;
    // SQLite would create the file readable by everybody. It gives its journal the file's own permissions.
    if let Err(error) = private_options().write(true).create_new(true).open(path)
        && error.kind() != std::io::ErrorKind::AlreadyExists
    {
        return Err(error.into());
    }
    Ok(())
}

fn open(path: &Path) -> anyhow::Result<Connection> {
    if path != Path::new(IN_MEMORY) {
        create_file(path)?;
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // An approval request holds its exact arguments, which must not linger in free pages once it is deleted.
    connection.pragma_update(None, "secure_delete", true)?;
    // A tool's write is sent once its journal note is committed, so a commit must survive a power cut, even in WAL
    // mode.
    connection.pragma_update(None, "synchronous", "FULL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    check_version(path, Some(version.max(1).into()), VERSION as u64)?;
    for (earlier, migration) in (0..).zip(MIGRATIONS).skip(version as usize) {
        transaction.execute_batch(&migration.for_sqlite())?;
        transaction.pragma_update(None, "user_version", earlier + 1)?;
    }
    transaction.commit()?;
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use greentic_catalog::{Approvals, KeptRun};

    use super::*;
    use crate::Store;
    use crate::params::params;
    use crate::store::Engine;

    #[tokio::test]
    async fn a_read_on_this_thread_never_waits_and_never_misses_a_commit() {
        let folder = tempfile::tempdir().unwrap();
        let on_file = || Store::on(Engine::Sqlite(Sqlite::in_folder(folder.path())), Default::default());
        let (store, other) = (on_file(), on_file());
        let count = || store.try_read(|rows| rows.one::<i64>("SELECT count(*) FROM stopped_runs", &[]));
        assert_eq!(count(), None);
        store.check().await.unwrap();
        // The thread that ran a job stops a moment after it has answered.
        let pauses = std::iter::repeat_with(|| std::thread::sleep(Duration::from_millis(1)));
        assert_eq!(pauses.take(10_000).find_map(|()| count()), Some(0));
        other.keep_run("key", "state".to_owned(), false).await.unwrap();
        assert_eq!(count(), Some(1));

        let writer = Connection::open(folder.path().join(FILE)).unwrap();
        writer.execute_batch("BEGIN EXCLUSIVE").unwrap();
        assert_eq!(count(), None);
        let commit = async {
            tokio::time::sleep(Duration::from_millis(50)).await;
            writer.execute_batch("COMMIT").unwrap();
        };
        let (taken, ()) = tokio::join!(Approvals::take_run(&store, "key"), commit);
        assert!(matches!(taken.unwrap(), KeptRun::Taken { state, .. } if state == "state"));
    }

    #[tokio::test]
    async fn work_that_fails_is_undone_alone_and_the_rest_keeps_its_order() {
        let store = Store::in_memory();
        store.transaction(|rows| rows.execute("CREATE TABLE numbers (number)", &[])).await.unwrap();
        let add = |number: i64| {
            store.transaction(move |rows| {
                rows.execute("INSERT INTO numbers VALUES (?1)", params![number])?;
                anyhow::ensure!(number % 2 == 0, "it is odd");
                Ok(())
            })
        };
        for (number, added) in (0..6).map(add).collect::<Vec<_>>().into_iter().enumerate().rev() {
            assert_eq!(added.await.is_ok(), number % 2 == 0);
        }
        let all = store.transaction(|rows| rows.all::<i64>("SELECT number FROM numbers", &[]));
        assert_eq!(all.await.unwrap(), [0, 2, 4]);
    }
}
