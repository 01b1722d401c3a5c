//! The engine, its settings and its first pool of instances.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once, OnceLock, PoisonError, Weak};

use greentic_storage::{Cached, Home};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::Fault;
use crate::cache::Cache;
use crate::instance::State;
use crate::overflow::Overflow;
use crate::program::{Code, Program};
use crate::schedule::Ticker;

/// A component built from one Rust crate has one memory and two tables. Each component composed with it adds as many.
pub(crate) const TABLES_PER_SLOT: u32 = 4;
/// Python and JavaScript runtimes need about 10,000 table elements.
pub(crate) const MAX_TABLE_ELEMENTS: usize = 200_000;

/// The engine, the instance pool and the compile cache. The engine starts at the first use that needs it.
pub struct Sandbox {
    pub(crate) cache: Cache,
    pub(crate) slot_count: u32,
    pub(crate) slots: Arc<Semaphore>,
    pub(crate) overflow: Overflow,
    engine: OnceLock<Result<Engine, Fault>>,
    /// This is separate from the engine, so that code can be loaded while the linker is built.
    machine: OnceLock<Result<Machine, Fault>>,
    programs: Mutex<HashMap<blake3::Hash, Weak<Program>>>,
    readers: Arc<Semaphore>,
    has_counted_cores: Once,
}

pub(crate) struct Machine {
    pub(crate) linker: Linker<State>,
    pub(crate) ticker: Arc<Ticker>,
}

impl Sandbox {
    /// The first pool holds `slots` instances. Each slot costs a little start-up time and 4 GiB of address space.
    pub fn new(home: &Home, slots: u32) -> Arc<Self> {
        Arc::new(Self {
            cache: Cache::new(home.cached(Cached::CompiledCode)),
            slot_count: slots,
            slots: Arc::new(Semaphore::new(slots as usize)),
            overflow: Overflow::default(),
            engine: OnceLock::new(),
            machine: OnceLock::new(),
            programs: Mutex::default(),
            readers: Arc::new(Semaphore::new(1)),
            has_counted_cores: Once::new(),
        })
    }

    /// Starts the engine now. This blocks, and any fault is reported by the first use.
    pub fn start(&self) {
        self.machine().ok();
    }

    pub(crate) fn engine(&self) -> Result<&Engine, Fault> {
        let start = || Engine::new(&engine_config(self.slot_count)).or_else(|_| Engine::new(&on_demand_config()));
        self.engine.get_or_init(|| start().map_err(cannot_start)).as_ref().map_err(Fault::clone)
    }

    pub(crate) fn machine(&self) -> Result<&Machine, Fault> {
        let engine = self.engine()?;
        let start = || Ok(Machine { linker: crate::imports::linker(engine)?, ticker: Ticker::start(engine)? });
        self.machine.get_or_init(|| start().map_err(cannot_start)).as_ref().map_err(Fault::clone)
    }

    /// Waits for a turn to read or generate a component. That is work for a core, so one more reader than there are
    /// cores keeps them all busy, and any others would only take more memory.
    pub(crate) async fn turn_to_read(&self) -> OwnedSemaphorePermit {
        // Counting the cores reads several files, and a start with one component need not wait for that.
        if self.readers.available_permits() == 0 {
            let cores = || std::thread::available_parallelism().map_or(1, usize::from);
            self.has_counted_cores.call_once(|| self.readers.add_permits(cores()));
        }
        self.readers.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Returns the program for this code. All components with the same code share one.
    pub(crate) fn program(self: &Arc<Self>, code: Code) -> Arc<Program> {
        let digest = match &code {
            Code::Wasm(wasm) => blake3::hash(wasm),
            Code::Planned(digest, _) => *digest,
        };
        let mut programs = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        programs.get(&digest).and_then(Weak::upgrade).unwrap_or_else(|| {
            let program = Arc::new(match code {
                Code::Wasm(wasm) => Program::of_wasm(self.clone(), digest, wasm),
                Code::Planned(_, planned) => Program::planned(self.clone(), planned),
            });
            programs.retain(|_, program| program.strong_count() > 0);
            programs.insert(digest, Arc::downgrade(&program));
            program
        })
    }
}

fn cannot_start(error: wasmtime::Error) -> Fault {
    Fault::new("engine", format!("wasmtime cannot start: {error:#}"), "check this process's limits with `ulimit -a`")
}

/// The settings that calls run under.
pub fn engine_config(slots: u32) -> Config {
    pool_config(slots, 2 << 20)
}

/// `kept_bytes` is how much of its memory a slot keeps from one call to the next.
pub(crate) fn pool_config(slots: u32, kept_bytes: usize) -> Config {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .total_memories(slots)
        .total_gc_heaps(slots)
        .total_tables(slots * TABLES_PER_SLOT)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_tables_per_module(TABLES_PER_SLOT)
        .max_memories_per_module(2)
        // These three limits reserve no memory, and language runtimes exceed their defaults.
        .total_core_instances(slots * 1024)
        .max_core_instance_size(16 << 20)
        .max_component_instance_size(64 << 20)
        // Resetting the pages that a call touched is cheaper than handing them back and faulting them in again.
        .linear_memory_keep_resident(kept_bytes)
        .table_keep_resident(kept_bytes / 4)
        .pagemap_scan(Enabled::Auto);
    let mut config = common_config();
    config.allocation_strategy(pool);
    config
}

/// Returns the settings for a process that cannot reserve the pool's address space. Bounds checks replace guard
/// regions.
fn on_demand_config() -> Config {
    let mut config = common_config();
    config.memory_reservation(0).memory_reservation_for_growth(8 << 20).memory_guard_size(64 << 10);
    config
}

fn common_config() -> Config {
    let mut config = Config::new();
    // A trap is reported by its cause, so nothing reads backtraces, address maps or native unwind tables.
    config.epoch_interruption(true).wasm_backtrace_max_frames(None).generate_address_map(false);
    // This stack lets the script engine reach its own limit first and report the line. It leaves 1.5 MiB for the host.
    config.max_wasm_stack(1 << 20).async_stack_size(5 << 19);
    config.native_unwind_info(cfg!(windows));
    config
}
