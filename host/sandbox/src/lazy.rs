//! A value that takes blocking work to make.

use std::sync::{Arc, OnceLock};

pub(crate) struct Lazy<T> {
    value: Arc<OnceLock<T>>,
    /// Thousands of calls may want the value at once, and only one of them should take a thread to wait for it.
    maker: tokio::sync::Mutex<()>,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self { value: Arc::default(), maker: tokio::sync::Mutex::default() }
    }
}

impl<T: Send + Sync + 'static> Lazy<T> {
    pub(crate) fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// Returns the value. If there is none yet, `make` runs on a blocking thread, at most once.
    pub(crate) async fn get_or_make(&self, make: impl FnOnce() -> T + Send + 'static) -> &T {
        self.get_or_make_in_turn(async {}, make).await
    }

    /// Like [`Self::get_or_make`], but first waits for `turn`, and holds what that gives until `make` has run.
    pub(crate) async fn get_or_make_in_turn(
        &self,
        turn: impl Future<Output: Send + 'static>,
        make: impl FnOnce() -> T + Send + 'static,
    ) -> &T {
        let _maker = self.maker.lock().await;
        if self.value.get().is_none() {
            let (turn, value) = (turn.await, self.value.clone());
            off_thread(move || {
                value.get_or_init(make);
                drop(turn);
            })
            .await;
        }
        self.value.wait()
    }

    /// Like [`Self::get_or_make`], but runs `make` on the current thread, which must be allowed to block.
    pub(crate) fn get_or_make_here(&self, make: impl FnOnce() -> T) -> &T {
        self.value.get_or_init(make)
    }
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}
