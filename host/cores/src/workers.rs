//! Gives each connection to one thread.

use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use crate::threads::other_cores;

/// The caller's runtime and, if that has one thread, another runtime for each further core.
pub struct Workers(Vec<(Handle, TaskTracker)>);

impl Workers {
    pub fn start() -> Self {
        let own = Handle::current();
        Self([&own].into_iter().chain(other_cores()).map(|runtime| (runtime.clone(), TaskTracker::new())).collect())
    }

    /// Runs `connection` on the worker with the fewest open connections.
    pub fn spawn(&self, connection: impl Future<Output = ()> + Send + 'static) {
        let least_busy = self.0.iter().min_by_key(|(_, tasks)| tasks.len());
        let (runtime, tasks) = least_busy.expect("the caller's runtime is always a worker");
        tasks.spawn_on(connection, runtime);
    }

    pub fn connections(&self) -> usize {
        self.0.iter().map(|(_, tasks)| tasks.len()).sum()
    }

    pub async fn finished(&self) {
        for (_, tasks) in &self.0 {
            tasks.close();
            tasks.wait().await;
        }
    }
}
