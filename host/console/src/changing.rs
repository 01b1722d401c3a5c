//! A value that the page follows by long polls.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::watch;

/// Browsers give up on a request that stays silent for minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

/// Clones share the value.
pub(crate) struct Changing<T>(Arc<watch::Sender<Versioned<T>>>);

#[derive(Default, Serialize)]
pub(crate) struct Versioned<T> {
    /// The page sends it back as `after`.
    pub(crate) version: u64,
    #[serde(flatten)]
    pub(crate) value: T,
}

impl<T> Changing<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new(watch::Sender::new(Versioned { version: 0, value })))
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut T)) {
        self.0.send_modify(|current| {
            current.version += 1;
            change(&mut current.value);
        });
    }

    /// Nothing can change it until the result is dropped.
    pub(crate) fn now(&self) -> watch::Ref<'_, Versioned<T>> {
        self.0.borrow()
    }

    /// Waits a while for another version than `after`. Changes come in bursts, so it then waits `gathering` for the rest.
    pub(crate) async fn wait(&self, after: Option<u64>, gathering: Duration) {
        let Some(after) = after else { return };
        let mut changes = self.0.subscribe();
        let _ = tokio::time::timeout(LONGEST_WAIT, changes.wait_for(|current| current.version != after)).await;
        tokio::time::sleep(gathering).await;
    }
}

impl<T> Clone for Changing<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
