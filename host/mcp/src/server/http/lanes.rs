//! A connection stays on one thread. A call is a chain of short tasks, and a runtime that shares them between threads
//! spends more on waking those than the tasks take.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio_util::task::TaskTracker;

/// These last as long as the process, since a call can leave work behind on them, such as a pooled connection.
static OTHER_CORES: LazyLock<Vec<Handle>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (1..cores).map_while(|_| start_thread().ok()).collect()
});

/// The caller's runtime and, if that has one thread, another for each further core.
pub(super) struct Lanes(Vec<(Handle, TaskTracker)>);

impl Lanes {
    pub(super) fn new() -> Self {
        let own = Handle::current();
        let others = if own.runtime_flavor() == RuntimeFlavor::CurrentThread { &OTHER_CORES[..] } else { &[] };
        Self([&own].into_iter().chain(others).map(|runtime| (runtime.clone(), TaskTracker::new())).collect())
    }

    /// Runs `connection` on the lane that has fewest.
    pub(super) fn spawn(&self, connection: impl Future<Output = ()> + Send + 'static) {
        let (runtime, tasks) = self.0.iter().min_by_key(|(_, tasks)| tasks.len()).expect("the caller's is one");
        tasks.spawn_on(connection, runtime);
    }

    pub(super) fn connections(&self) -> usize {
        self.0.iter().map(|(_, tasks)| tasks.len()).sum()
    }

    pub(super) async fn finished(&self) {
        for (_, tasks) in &self.0 {
            tasks.close();
            tasks.wait().await;
        }
    }
}

fn start_thread() -> std::io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("lane".to_owned());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
