//! Long results, in memory for a while so that their caller can read on.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

pub(super) const MAX_AGE: Duration = Duration::from_secs(60 * 60);
/// Past this many, or past the limit on bytes, results are dropped to make room. The newest is kept whatever its size.
const MAX_RESULTS: usize = 1000;

#[derive(Clone)]
pub(super) struct Kept(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    /// Oldest first.
    results: VecDeque<KeptResult>,
    bytes: usize,
    max_bytes: usize,
    has_sweeper: bool,
}

struct KeptResult {
    id: String,
    caller: String,
    expires_at: Instant,
    text: Arc<String>,
}

impl Kept {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self(Arc::new(Shelf { max_bytes, ..Shelf::default() }.into()))
    }

    /// Returns the result's id.
    pub(super) fn keep(&self, caller: &str, text: Arc<String>) -> String {
        let id = format!("r{:016x}", rand::random::<u64>());
        let mut shelf = self.shelf();
        shelf.bytes += text.len();
        let (caller, expires_at) = (caller.to_owned(), Instant::now() + MAX_AGE);
        shelf.results.push_back(KeptResult { id: id.clone(), caller, expires_at, text });
        while shelf.bytes > shelf.max_bytes && shelf.results.len() > 1 {
            shelf.make_room(|result| result.text.len());
        }
        if shelf.results.len() > MAX_RESULTS {
            shelf.make_room(|_| 1);
        }
        if !std::mem::replace(&mut shelf.has_sweeper, true) {
            tokio::spawn(self.clone().sweep());
        }
        id
    }

    pub(super) fn get(&self, caller: &str, id: &str) -> Option<Arc<String>> {
        let shelf = self.shelf();
        let result = shelf.results.iter().find(|result| result.id == id && result.caller == caller)?;
        (Instant::now() < result.expires_at).then(|| result.text.clone())
    }

    /// Frees results as they expire, so that an idle server does not hold them.
    async fn sweep(self) {
        while let Some(expires_at) = self.drop_expired() {
            tokio::time::sleep_until(expires_at).await;
        }
    }

    /// Returns when the next result expires.
    fn drop_expired(&self) -> Option<Instant> {
        let mut shelf = self.shelf();
        while shelf.results.front().is_some_and(|oldest| oldest.expires_at <= Instant::now()) {
            shelf.remove(0);
        }
        shelf.has_sweeper = !shelf.results.is_empty();
        Some(shelf.results.front()?.expires_at)
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shelf {
    /// Drops the oldest result of the caller who holds the most by `weight`, so that one caller cannot push out the others'.
    fn make_room(&mut self, weight: fn(&KeptResult) -> usize) {
        let mut held = HashMap::<&str, usize>::new();
        self.results.iter().for_each(|result| *held.entry(&result.caller).or_default() += weight(result));
        let older = 0..self.results.len() - 1;
        // Of equals, `max_by_key` gives the last.
        let chosen = older.rev().max_by_key(|position| held[self.results[*position].caller.as_str()]);
        self.remove(chosen.unwrap_or(0));
    }

    fn remove(&mut self, position: usize) {
        self.bytes -= self.results.remove(position).map_or(0, |result| result.text.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_flood_of_results_pushes_out_only_its_own_callers() {
        for max_bytes in [10, usize::MAX] {
            let (kept, text) = (Kept::new(max_bytes), Arc::new("x".to_owned()));
            let of_bob = kept.keep("bob", text.clone());
            let of_ann: Vec<_> = (0..MAX_RESULTS).map(|_| kept.keep("ann", text.clone())).collect();
            assert!(kept.get("bob", &of_bob).is_some() && kept.get("ann", &of_ann[0]).is_none());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_result_is_only_its_callers_and_goes_with_age_or_for_room() {
        let (kept, half) = (Kept::new(10), Arc::new("x".repeat(5)));
        let ids = [(); 3].map(|()| kept.keep("ann", half.clone()));
        assert_eq!(ids.each_ref().map(|id| kept.get("ann", id).is_some()), [false, true, true]);
        assert!(kept.get("bob", &ids[2]).is_none());
        tokio::time::sleep(MAX_AGE + Duration::from_secs(1)).await;
        assert_eq!((kept.get("ann", &ids[2]), Arc::strong_count(&half)), (None, 1));
    }
}
