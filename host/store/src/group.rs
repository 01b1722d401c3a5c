//! Group commits: the work that arrives while one transaction waits for the disk shares the next.

use std::sync::{Mutex, MutexGuard, PoisonError};

use greentic_catalog::Failure;
use rusqlite::Transaction;
use tokio::sync::oneshot;

use crate::Store;

/// Bounds how long a transaction keeps other processes out.
const MAX_GROUP: usize = 512;

/// Does its work, and gives what tells the caller once the transaction has ended.
type Job = Box<dyn FnOnce(Result<&Transaction<'_>, &Failure>) -> Reply + Send>;
type Reply = Box<dyn FnOnce(Result<(), Failure>) + Send>;

#[derive(Default)]
pub(crate) struct Queue(Mutex<Pending>);

#[derive(Default)]
struct Pending {
    jobs: Vec<Job>,
    is_draining: bool,
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, Pending> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Empty once the queue is, and the thread that drains it must then end.
    fn next_group(&self) -> Vec<Job> {
        let mut pending = self.lock();
        let count = pending.jobs.len().min(MAX_GROUP);
        pending.is_draining = count > 0;
        pending.jobs.drain(..count).collect()
    }
}

impl Store {
    /// As [`Self::transaction`], sharing a commit with other work. The work is queued at once and in order, and is done
    /// even if the future is dropped. If it fails, only its own changes are undone.
    pub(crate) fn grouped<T, W>(&self, work: W) -> impl Future<Output = Result<T, Failure>> + Send + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Transaction<'_>) -> anyhow::Result<T> + Send + 'static,
    {
        let ((sender, receiver), store) = (oneshot::channel(), self.clone());
        let job: Job = Box::new(move |rows| {
            let result = rows.map_err(Failure::clone);
            let result = result.and_then(|rows| undone_on_error(rows, work).map_err(|error| store.failure(error)));
            Box::new(move |committed| drop(sender.send(result.and_then(|value| committed.map(|()| value)))))
        });
        let mut pending = self.queue().lock();
        pending.jobs.push(job);
        if !std::mem::replace(&mut pending.is_draining, true) {
            let store = self.clone();
            tokio::task::spawn_blocking(move || store.drain());
        }
        let store = self.clone();
        async move { receiver.await.map_err(|error| store.failure(error.into())).flatten() }
    }

    fn drain(&self) {
        loop {
            let (mut jobs, mut replies) = (self.queue().next_group(), Vec::new());
            if jobs.is_empty() {
                return;
            }
            let committed = self.blocking_transaction(|rows| {
                replies.extend(jobs.drain(..).map(|job| job(Ok(rows))));
                Ok(())
            });
            if let Err(failure) = &committed {
                replies.extend(jobs.into_iter().map(|job| job(Err(failure))));
            }
            replies.into_iter().for_each(|reply| reply(committed.clone()));
        }
    }
}

fn undone_on_error<T>(
    rows: &Transaction<'_>,
    work: impl FnOnce(&Transaction<'_>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    // After some errors, such as a full disk, SQLite ends the transaction. Further work would be committed by itself.
    anyhow::ensure!(!rows.is_autocommit(), "an earlier error has ended the transaction");
    rows.execute_batch("SAVEPOINT job")?;
    let result = work(rows);
    let ended = rows.execute_batch(if result.is_ok() { "RELEASE job" } else { "ROLLBACK TO job; RELEASE job" });
    result.and_then(|value| Ok(ended.map(|()| value)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_fails_is_undone_alone_and_the_rest_keeps_its_order() {
        let store = Store::in_memory();
        store.grouped(|rows| Ok(rows.execute_batch("CREATE TABLE numbers (number)")?)).await.unwrap();
        let add = |number: i64| {
            store.grouped(move |rows| {
                rows.execute("INSERT INTO numbers VALUES (?)", [number])?;
                anyhow::ensure!(number % 2 == 0, "it is odd");
                Ok(())
            })
        };
        for (number, added) in (0..6).map(add).collect::<Vec<_>>().into_iter().enumerate().rev() {
            assert_eq!(added.await.is_ok(), number % 2 == 0);
        }
        let all = |rows: &Transaction<'_>| {
            Ok(rows.query_row("SELECT group_concat(number) FROM numbers", [], |row| row.get::<_, String>(0))?)
        };
        assert_eq!(store.grouped(all).await.unwrap(), "0,2,4");
    }
}
