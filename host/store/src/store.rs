//! The `Store` handle, which chooses an engine and submits jobs to it.

use std::sync::Arc;

use anyhow::Context;
use greentic_catalog::Failure;
use greentic_storage::{Home, Seal};
use tokio::sync::oneshot;

use crate::engine::{Job, Transaction, unusable};
use crate::keys::Keys;
use crate::postgres::{DatabaseUrl, Postgres};
use crate::rows::Rows;
use crate::sqlite::Sqlite;

/// A handle to the database. Creating one opens nothing, and it is cheap to clone.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    engine: Engine,
    keys: Arc<Keys>,
}

pub(crate) enum Engine {
    Sqlite(Arc<Sqlite>),
    Postgres(Postgres),
}

impl Store {
    /// Creates a store in the data folder's SQLite file.
    pub fn local(home: &Home, seal: impl Seal + 'static) -> Self {
        Self::on(Engine::Sqlite(Sqlite::in_folder(&home.data)), Keys::new(seal, false))
    }

    /// Creates a store in a PostgreSQL database, which replicas share.
    pub fn shared(url: impl DatabaseUrl + 'static, seal: impl Seal + 'static) -> Self {
        Self::on(Engine::Postgres(Postgres::new(url)), Keys::new(seal, true))
    }

    /// Creates a store that lasts only as long as this process.
    pub fn in_memory() -> Self {
        Self::on(Engine::Sqlite(Sqlite::in_memory()), Keys::default())
    }

    pub(crate) fn on(engine: Engine, keys: Keys) -> Self {
        Self(Arc::new(Shared { engine, keys: Arc::new(keys) }))
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.engine(), Engine::Postgres(_))
    }

    /// Fails unless a replica can work with this store. The failure is `transient` if the database is merely
    /// unreachable.
    pub async fn check(&self) -> Result<(), Failure> {
        self.transaction(|rows| rows.check_key()).await.map_err(|failure| match self.engine() {
            Engine::Postgres(postgres) => postgres.outage().unwrap_or(failure),
            Engine::Sqlite(_) => failure,
        })
    }

    /// Whether the database exists yet. Readers check this so that they need not create the SQLite file.
    pub(crate) fn exists(&self) -> bool {
        match self.engine() {
            Engine::Sqlite(sqlite) => sqlite.exists(),
            Engine::Postgres(_) => true,
        }
    }

    /// Runs `work` atomically on another thread. It is queued at once, and runs even if the future is dropped. A
    /// failure has `may_have_written` if the connection was lost during the commit, which may then have succeeded.
    pub(crate) fn transaction<T, W>(&self, work: W) -> impl Future<Output = Result<T, Failure>> + Send + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Rows<'_>) -> anyhow::Result<T> + Send + 'static,
    {
        self.in_order(None, work)
    }

    /// Like [`Self::transaction`], but runs after all the work that this process has queued for the same `subject`.
    pub(crate) fn in_order<T, W>(
        &self,
        subject: Option<String>,
        work: W,
    ) -> impl Future<Output = Result<T, Failure>> + Send + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Rows<'_>) -> anyhow::Result<T> + Send + 'static,
    {
        let (reply, replied) = oneshot::channel();
        let job = Box::new(Queued { keys: self.0.keys.clone(), work: Some(work), value: None, reply });
        match self.engine() {
            Engine::Sqlite(sqlite) => sqlite.submit(job),
            Engine::Postgres(postgres) => postgres.submit(subject, job),
        }
        let store = self.clone();
        async move { replied.await.map_err(|error| store.failure(error.into())).flatten() }
    }

    /// Like [`Self::transaction`], but returns the default value instead of creating a store that does not exist yet.
    pub(crate) async fn if_exists<T, W>(&self, work: W) -> Result<T, Failure>
    where
        T: Default + Send + 'static,
        W: FnOnce(&Rows<'_>) -> anyhow::Result<T> + Send + 'static,
    {
        if self.exists() { self.transaction(work).await } else { Ok(T::default()) }
    }

    /// Runs one query on this thread, which takes a few microseconds where [`Self::transaction`] wakes another thread.
    /// Returns `None` if that cannot be done at once, or fails. The caller then uses a transaction.
    pub(crate) fn try_read<T>(&self, read: impl FnOnce(&Rows<'_>) -> anyhow::Result<T>) -> Option<T> {
        let Engine::Sqlite(sqlite) = self.engine() else { return None };
        sqlite.try_read(|transaction| read(&Rows { transaction, keys: self.keys() }))
    }

    pub(crate) fn failure(&self, error: anyhow::Error) -> Failure {
        match self.engine() {
            Engine::Sqlite(sqlite) => sqlite.failure(error),
            Engine::Postgres(_) => unusable("the database", error),
        }
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.0.keys
    }
}

struct Queued<T, W> {
    keys: Arc<Keys>,
    work: Option<W>,
    value: Option<T>,
    reply: oneshot::Sender<Result<T, Failure>>,
}

impl<T: Send, W: FnOnce(&Rows<'_>) -> anyhow::Result<T> + Send> Job for Queued<T, W> {
    fn work(&mut self, transaction: &dyn Transaction) -> anyhow::Result<()> {
        let work = self.work.take().context("the work was done before")?;
        self.value = Some(work(&Rows { transaction, keys: &self.keys })?);
        Ok(())
    }

    fn end(self: Box<Self>, ended: Result<(), Failure>) {
        let Self { value, reply, .. } = *self;
        reply.send(ended.map(|()| value.expect("only work that succeeded is committed"))).ok();
    }
}
