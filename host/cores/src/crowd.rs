//! Spreads calls over the cores when one thread has far more of them than another.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::runtime::{Handle, Id};
use tokio_util::task::AbortOnDropHandle;

use crate::threads::other_cores;

/// A thread keeps its calls until it has this many more than another thread. Moving a call wakes two threads, which
/// pays only when there is a backlog.
const TOLERATED_LEAD: usize = 64;

/// A set of calls that may number thousands.
#[derive(Default)]
pub struct Crowd {
    /// Each call holds a reference to its runtime's entry, so the count of references says how busy that runtime is.
    places: Mutex<HashMap<Id, Arc<()>>>,
}

impl Crowd {
    /// Runs `call` on this thread or on a less busy one. Dropping the returned future stops it.
    pub async fn run<F: Future<Output: Send> + Send + 'static>(&self, call: F) -> F::Output {
        let (elsewhere, _place) = self.take_place();
        let Some(runtime) = elsewhere else { return call.await };
        let joined = AbortOnDropHandle::new(runtime.spawn(call)).await;
        joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    /// Returns the runtime to move to, if there is one, and the reference that counts the call.
    fn take_place(&self) -> (Option<&'static Handle>, Arc<()>) {
        let mut places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        let load = |runtime: Id| places.get(&runtime).map_or(0, |place| Arc::strong_count(place) - 1);
        let here = Handle::current().id();
        // The other threads are started only once this one is crowded.
        let others = if load(here) < TOLERATED_LEAD { &[] } else { other_cores() };
        let least_busy = others.iter().min_by_key(|other| load(other.id()));
        let elsewhere = least_busy.filter(|other| load(other.id()) + TOLERATED_LEAD <= load(here));
        (elsewhere, places.entry(elsewhere.map_or(here, Handle::id)).or_default().clone())
    }
}

#[cfg(test)]
mod tests {
    use std::thread::{self, ThreadId};

    use tokio::sync::mpsc;
    use tokio::task::JoinSet;

    use super::*;

    /// Starts calls that never end, and returns the thread of each. The receiver closes once all have been dropped.
    async fn start(crowd: &Arc<Crowd>, count: usize) -> (JoinSet<()>, Vec<ThreadId>, mpsc::Receiver<ThreadId>) {
        let ((sender, mut receiver), mut calls, mut threads) = (mpsc::channel(1), JoinSet::new(), Vec::new());
        for _ in 0..count {
            let (crowd, sender) = (crowd.clone(), sender.clone());
            let call = async move {
                sender.send(thread::current().id()).await.unwrap();
                std::future::pending::<()>().await;
            };
            calls.spawn(async move { crowd.run(call).await });
            threads.extend(receiver.recv().await);
        }
        (calls, threads, receiver)
    }

    #[tokio::test]
    async fn only_a_crowd_leaves_its_thread_and_dropping_a_call_stops_it_anywhere() {
        let (crowd, here) = (Arc::default(), thread::current().id());
        for _ in 0..2 {
            let (mut calls, threads, mut receiver) = start(&crowd, TOLERATED_LEAD + 1).await;
            assert_eq!(threads[..TOLERATED_LEAD], [here; TOLERATED_LEAD]);
            assert_eq!(threads[TOLERATED_LEAD] == here, other_cores().is_empty());
            calls.shutdown().await;
            assert_eq!(receiver.recv().await, None);
        }
    }
}
