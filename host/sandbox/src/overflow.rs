//! More pools of instances, for when the first is full.
//!
//! wasmtime fixes a pool's size when its engine is made, and a large pool is slow to make. So the first pool is small,
//! and thousands of calls that wait on a slow API fill further ones. Each of those has an engine of its own, and is
//! dropped with all its memory once it is idle.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use greentic_cores::Crowd;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::Engine;
use wasmtime::component::Linker;

use crate::Sandbox;
use crate::engine::pool_config;
use crate::instance::State;
use crate::lazy::Lazy;
use crate::program::Linked;

const SLOTS: u32 = 1024;
/// An instance takes about six of the 65,530 memory mappings that Linux allows a process.
const MAX_POOLS: usize = 8;
/// This is less than in the first pool, since so many slots would otherwise keep too much memory.
const KEPT_BYTES_PER_SLOT: usize = 256 << 10;
const IDLE_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Overflow {
    pools: Mutex<Vec<Arc<Pool>>>,
    /// Set once the system has refused a pool its address space.
    is_refused: AtomicBool,
    /// Spreads the instances in these pools over the cores.
    pub(crate) crowd: Crowd,
}

struct Pool {
    slots: Arc<Semaphore>,
    linker: Lazy<Option<Arc<Linker<State>>>>,
    /// Each program that has run here, by its digest.
    programs: Mutex<HashMap<blake3::Hash, Arc<Relinked>>>,
    was_used: AtomicBool,
}

type Relinked = Lazy<Option<Arc<Linked>>>;

impl Sandbox {
    /// Takes a slot in an overflow pool, and returns it with the program linked for that pool. Returns `None` if no
    /// more pools can be made.
    pub(crate) async fn overflow_slot(
        self: &Arc<Self>,
        first: &Arc<Linked>,
    ) -> Option<(Arc<Linked>, OwnedSemaphorePermit)> {
        let (pool, slot) = self.pool_with_room(first.weight)?;
        let relinked = locked(&pool.programs).entry(first.digest).or_default().clone();
        if let Some(linked) = relinked.get() {
            return Some((linked.clone()?, slot));
        }
        let (sandbox, ticker) = (self.clone(), first.ticker.clone());
        let start = move || {
            let Ok(engine) = Engine::new(&pool_config(SLOTS, KEPT_BYTES_PER_SLOT)) else {
                sandbox.overflow.is_refused.store(true, Relaxed);
                return None;
            };
            ticker.add(&engine);
            crate::imports::linker(&engine).ok().map(Arc::new)
        };
        let linker = pool.linker.get_or_make(start).await.clone()?;
        let (sandbox, first) = (self.clone(), first.clone());
        let linked = relinked.get_or_make(move || first.relink(&sandbox, &linker).map(Arc::new)).await;
        Some((linked.clone()?, slot))
    }

    fn pool_with_room(self: &Arc<Self>, weight: u32) -> Option<(Arc<Pool>, OwnedSemaphorePermit)> {
        let take_slot = |pool: &Arc<Pool>| {
            let slot = pool.slots.clone().try_acquire_many_owned(weight).ok()?;
            pool.was_used.store(true, Relaxed);
            Some((pool.clone(), slot))
        };
        let mut pools = locked(&self.overflow.pools);
        pools.iter().find_map(take_slot).or_else(|| {
            if pools.len() == MAX_POOLS || self.overflow.is_refused.load(Relaxed) {
                return None;
            }
            let slots = Arc::new(Semaphore::new(SLOTS as usize));
            let pool =
                Arc::new(Pool { slots, linker: Lazy::default(), programs: Mutex::default(), was_used: true.into() });
            tokio::spawn(drop_when_idle(Arc::downgrade(self), Arc::downgrade(&pool)));
            pools.push(pool);
            take_slot(pools.last()?)
        })
    }
}

async fn drop_when_idle(sandbox: Weak<Sandbox>, pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(IDLE_TIME).await;
        let Some((sandbox, pool)) = sandbox.upgrade().zip(pool.upgrade()) else { return };
        let mut pools = locked(&sandbox.overflow.pools);
        if !pool.was_used.swap(false, Relaxed) && pool.slots.available_permits() == SLOTS as usize {
            pools.retain(|other| !Arc::ptr_eq(other, &pool));
            // Unmapping a thousand slots takes milliseconds.
            tokio::task::spawn_blocking(move || drop(pool));
            return;
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
