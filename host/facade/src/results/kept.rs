//! Long results, in memory for a while so that their caller can read on.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

const MAX_AGE: Duration = Duration::from_secs(60 * 60);
/// Past this many, or past the limit on bytes, the oldest results are dropped. The newest is kept whatever its size.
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
        while shelf.results.len() > MAX_RESULTS || shelf.bytes > shelf.max_bytes && shelf.results.len() > 1 {
            shelf.drop_oldest();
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
            shelf.drop_oldest();
        }
        shelf.has_sweeper = !shelf.results.is_empty();
        Some(shelf.results.front()?.expires_at)
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shelf {
    fn drop_oldest(&mut self) {
        self.bytes -= self.results.pop_front().map_or(0, |oldest| oldest.text.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
