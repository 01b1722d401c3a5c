//! Opening the database, and bringing its tables up to date.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use greentic_catalog::Failure;
use greentic_document::Problem;
use greentic_storage::{Home, Seal, check_version, create_private_dir, private_options};
use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::group::Queue;

/// The format's version is the number of these that have been applied. Never edit a released one: add another.
const MIGRATIONS: [&str; 3] = [APPROVALS, STATE, include_str!("runs/schema.sql")];

const APPROVALS: &str = "
    CREATE TABLE approvals (
        id TEXT PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        caller TEXT NOT NULL,
        asked_at INTEGER NOT NULL,
        expires_at INTEGER NOT NULL,
        is_approved INTEGER,
        ruled_by TEXT,
        request TEXT NOT NULL
    );
    CREATE TABLE stopped_runs (
        ticket INTEGER PRIMARY KEY AUTOINCREMENT,
        key TEXT NOT NULL,
        expires_at INTEGER NOT NULL,
        underway_until INTEGER,
        state TEXT NOT NULL
    );
    CREATE INDEX stopped_runs_by_key ON stopped_runs (key);
";

/// The triggers keep each owner's `bytes` at the sum of its rows, so that a write need not add them up.
const STATE: &str = "
    CREATE TABLE state_owners (
        id INTEGER PRIMARY KEY,
        source TEXT NOT NULL,
        caller TEXT NOT NULL,
        bytes INTEGER NOT NULL,
        UNIQUE (source, caller)
    );
    CREATE TABLE state (
        owner INTEGER NOT NULL,
        space TEXT NOT NULL,
        key TEXT NOT NULL,
        bytes INTEGER NOT NULL,
        expires_at INTEGER, -- in milliseconds since 1970
        writer TEXT,
        value BLOB NOT NULL,
        PRIMARY KEY (owner, space, key)
    );
    CREATE INDEX state_by_expiry ON state (expires_at) WHERE expires_at IS NOT NULL;
    CREATE TRIGGER state_added AFTER INSERT ON state BEGIN
        UPDATE state_owners SET bytes = bytes + NEW.bytes WHERE id = NEW.owner;
    END;
    CREATE TRIGGER state_changed AFTER UPDATE ON state BEGIN
        UPDATE state_owners SET bytes = bytes + NEW.bytes - OLD.bytes WHERE id = NEW.owner;
    END;
    CREATE TRIGGER state_deleted AFTER DELETE ON state BEGIN
        UPDATE state_owners SET bytes = bytes - OLD.bytes WHERE id = OLD.owner;
        DELETE FROM state_owners WHERE id = OLD.owner AND bytes = 0;
    END;
";

const FILE: &str = "store.sqlite";
/// SQLite's name for a database that has no file.
const IN_MEMORY: &str = ":memory:";

/// How long to wait for another process's transaction, each of which takes milliseconds.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// It is cheap to clone.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    connection: Mutex<Option<Connection>>,
    queue: Queue,
    seal: Option<Box<dyn Seal>>,
}

impl Store {
    /// Opens nothing.
    pub fn new(home: &Home) -> Self {
        Self::at(home.data.join(FILE), None)
    }

    /// As [`Self::new`], for a process that stores or reads runs.
    pub fn sealed(home: &Home, seal: impl Seal + 'static) -> Self {
        Self::at(home.data.join(FILE), Some(Box::new(seal)))
    }

    fn at(path: PathBuf, seal: Option<Box<dyn Seal>>) -> Self {
        Self(Arc::new(Shared { path, connection: Mutex::default(), queue: Queue::default(), seal }))
    }

    /// A store that ends with this process.
    pub fn in_memory() -> Self {
        Self::at(IN_MEMORY.into(), None)
    }

    /// False until something has been stored, so that a reader need not create the file.
    pub(crate) fn exists(&self) -> bool {
        self.0.exists()
    }

    /// Runs `work` on a blocking thread, as one transaction that no other process can interleave with.
    pub(crate) async fn transaction<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let store = self.clone();
        let done = tokio::task::spawn_blocking(move || store.blocking_transaction(work)).await;
        done.map_err(|error| self.failure(error.into())).flatten()
    }

    pub(crate) fn blocking_transaction<T>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> anyhow::Result<T>,
    ) -> Result<T, Failure> {
        self.0.transaction(work).map_err(|error| self.failure(error))
    }

    /// Sets a pragma that no transaction may be open for. It may have no effect while another process uses the file.
    pub(crate) async fn try_pragma(&self, name: &'static str, value: &'static str) {
        let shared = self.0.clone();
        let set = move || {
            let kept = shared.connection.lock().unwrap_or_else(PoisonError::into_inner);
            kept.as_ref().map(|connection| connection.pragma_update_and_check(None, name, value, |_| Ok(())))
        };
        tokio::task::spawn_blocking(set).await.ok();
    }

    pub(crate) fn failure(&self, error: anyhow::Error) -> Failure {
        let problem = Problem::of(&error.context(format!("cannot use {}", self.0.path.display())));
        Failure::unavailable(problem).publicly("the store cannot be used, and the server's log says why")
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0.path
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.0.queue
    }

    /// This and [`Self::open`] may block, so call them inside a transaction.
    pub(crate) fn seal(&self, label: &str, text: &str) -> anyhow::Result<String> {
        self.0.seal.as_ref().map_or_else(|| Ok(text.to_owned()), |seal| seal.seal(label, text))
    }

    pub(crate) fn open(&self, label: &str, stored: String) -> anyhow::Result<String> {
        match &self.0.seal {
            Some(seal) => seal.open(label, stored),
            None => Ok(stored),
        }
    }
}

impl Shared {
    fn exists(&self) -> bool {
        self.path == Path::new(IN_MEMORY) || self.path.exists()
    }

    fn transaction<T>(&self, work: impl FnOnce(&Transaction<'_>) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let mut kept = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        // A connection to a file that was deleted would go on seeing its old rows.
        let mut connection = kept.take().filter(|_| self.exists()).map_or_else(|| open(&self.path), Ok)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        *kept = Some(connection);
        Ok(result)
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
    // A request holds its exact arguments, which must not linger in free pages once it has been used.
    connection.pragma_update(None, "secure_delete", true)?;
    // A write is sent once its note is committed, so a commit must survive a power cut, also with a write-ahead log.
    connection.pragma_update(None, "synchronous", "FULL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    check_version(path, Some(version.max(1).into()), MIGRATIONS.len() as u64)?;
    for (earlier, migration) in (0..).zip(MIGRATIONS).skip(version as usize) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", earlier + 1)?;
    }
    transaction.commit()?;
    Ok(connection)
}

/// In seconds since 1970, as the tables keep time.
pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64
}
