//! What SQLite and PostgreSQL each provide.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use greentic_catalog::Failure;
use greentic_document::Problem;
use rusqlite::types::Value;

use crate::params::Params;

/// Work that is done whole or not at all.
pub(crate) trait Job: Send {
    fn work(&mut self, transaction: &dyn Transaction) -> anyhow::Result<()>;

    /// Called once the work is committed, or has failed.
    fn end(self: Box<Self>, ended: Result<(), Failure>);
}

/// An open transaction. Its methods block.
pub(crate) trait Transaction {
    /// When it began, since 1970, by the one clock that all users of the store share.
    fn now(&self) -> Duration;

    /// Runs one statement with each set of parameters, in order.
    fn run(&self, sql: &str, each: &[Params<'_>]) -> anyhow::Result<Output>;

    /// Takes the lock of this name until the transaction ends. Gives false only for [`Lock::IfFree`].
    fn lock(&self, name: &[&str], lock: Lock) -> anyhow::Result<bool>;

    /// Lifts the usual time limit, for housekeeping that no call waits for.
    fn allow_slow_statements(&self) {}
}

#[derive(Default)]
pub(crate) struct Output {
    pub(crate) rows: Vec<Vec<Value>>,
    pub(crate) changed: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Lock {
    Exclusive,
    /// Waits only for an exclusive lock.
    Shared,
    /// Exclusive, without waiting.
    IfFree,
}

/// `place` is the file or the database, which only the operator may learn.
pub(crate) fn unusable(place: &str, error: anyhow::Error) -> Failure {
    let problem = Problem::of(&error.context(format!("cannot use {place}")));
    Failure::unavailable(problem).publicly("the store cannot be used, and the server's log says why")
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
