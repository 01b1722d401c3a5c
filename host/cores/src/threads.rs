//! The threads for the cores beyond the first.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, RuntimeFlavor};

/// This is the size of a main thread's stack, so that work which fits on one thread fits on all.
const STACK_BYTES: usize = 8 << 20;

/// These threads last as long as the process, since a call can leave work on them, such as a pooled connection.
static OTHER_CORES: LazyLock<Vec<Handle>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (1..cores).map_while(|_| start_thread().ok()).collect()
});

/// Returns a runtime for each further core. There are none if the caller's runtime already uses several threads.
pub(crate) fn other_cores() -> &'static [Handle] {
    if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread { &OTHER_CORES } else { &[] }
}

fn start_thread() -> std::io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("worker".to_owned()).stack_size(STACK_BYTES);
    thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
