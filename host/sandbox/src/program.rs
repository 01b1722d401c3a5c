//! One set of wasm bytes: compiled, linked and listed at most once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use greentic_catalog::{Attempt, Failure, FailureKind, Outcome, Trace};
use greentic_egress::{Egress, Gate, Session};
use greentic_policy::{Grant, LocalSecrets};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use wasmtime::component::InstancePre;

use crate::abi::{Abi, Request};
use crate::engine::TABLES_PER_SLOT;
use crate::instance::{self, State};
use crate::listing::Listing;
use crate::schedule::Ticker;
use crate::{Fault, Sandbox};

/// Past this many calls waiting for a slot, a quick refusal serves a caller better than a timeout.
const MAX_WAITING_CALLS: usize = 4096;
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Program {
    sandbox: Arc<Sandbox>,
    pub(crate) digest: blake3::Hash,
    /// Dropped once it is compiled and listed.
    wasm: Mutex<Arc<Vec<u8>>>,
    linked: OnceLock<Result<Arc<Linked>, Fault>>,
    listing: OnceCell<Result<Listing, Fault>>,
    /// This program's part of the pool, so that one slow API cannot take every slot.
    share: Arc<Semaphore>,
}

pub(crate) struct Linked {
    pub(crate) pre: InstancePre<State>,
    pub(crate) abi: Abi,
    pub(crate) ticker: Arc<Ticker>,
    /// How many slots one instance fills.
    weight: u32,
}

impl Program {
    pub(crate) fn new(sandbox: Arc<Sandbox>, digest: blake3::Hash, wasm: Vec<u8>) -> Self {
        let cached = sandbox.cache.listing(&digest).and_then(Listing::read);
        Self {
            share: Arc::new(Semaphore::new(share_of(&sandbox) as usize)),
            listing: OnceCell::new_with(cached.map(Ok)),
            sandbox,
            digest,
            wasm: Mutex::new(Arc::new(wasm)),
            linked: OnceLock::new(),
        }
    }

    pub(crate) async fn linked(self: &Arc<Self>) -> Result<&Arc<Linked>, Fault> {
        if self.linked.get().is_none() {
            let program = self.clone();
            off_thread(move || drop(program.linked.get_or_init(|| program.link().map(Arc::new)).clone())).await;
            self.drop_wasm_if_done();
        }
        self.linked.wait().as_ref().map_err(Fault::clone)
    }

    pub(crate) async fn listing(self: &Arc<Self>) -> Result<&Listing, Fault> {
        if let Some(listing) = self.listing.get() {
            return listing.as_ref().map_err(Fault::clone);
        }
        let listing = self.listing.get_or_try_init(|| Box::pin(self.list())).await;
        self.drop_wasm_if_done();
        listing?.as_ref().map_err(Fault::clone)
    }

    /// Runs `request` in a fresh instance.
    pub(crate) async fn run(self: &Arc<Self>, session: Session, request: Request) -> Result<Outcome, Failure> {
        let linked = self.linked().await?;
        let slots =
            (self.admit(&self.share, linked.weight).await?, self.admit(&self.sandbox.slots, linked.weight).await?);
        let running = instance::run(self.sandbox.clone(), linked.clone(), session, request);
        // The slots are free only once the instance is gone, on whichever thread that happens.
        linked.ticker.run(Holding { running: Box::pin(running), _slots: slots }).await
    }

    async fn admit(&self, slots: &Arc<Semaphore>, weight: u32) -> Result<OwnedSemaphorePermit, Failure> {
        if let Ok(permit) = slots.clone().try_acquire_many_owned(weight) {
            return Ok(permit);
        }
        let _place = Waiting(&self.sandbox);
        if self.sandbox.waiting.fetch_add(1, Relaxed) >= MAX_WAITING_CALLS {
            let message = format!("{MAX_WAITING_CALLS} calls are already waiting to run");
            return Err(Failure::new(FailureKind::Busy, message).hint("make fewer calls at once"));
        }
        Ok(slots.clone().acquire_many_owned(weight).await.expect("the pool is never closed"))
    }

    fn link(&self) -> Result<Linked, Fault> {
        let wasm = self.wasm();
        check_preamble(&wasm)?;
        let component = self.sandbox.cache.compiled(self.sandbox.engine()?, &self.digest, &wasm).map_err(|error| {
            Fault::new("not-a-component", format!("it does not compile: {error:#}"), "build it again for wasm32-wasip2")
        })?;
        let machine = self.sandbox.machine()?;
        let pre =
            machine.linker.instantiate_pre(&component).map_err(|error| crate::imports::explain(&component, &error))?;
        let needs = component.resources_required();
        let weight = needs.map_or(1, |needs| needs.num_memories.max(needs.num_tables.div_ceil(TABLES_PER_SLOT)).max(1));
        if weight > share_of(&self.sandbox) {
            let message = format!("one instance would fill {weight} of the pool's {} slots", self.sandbox.slot_count);
            return Err(Fault::new("too-large", message, "compose fewer components into one"));
        }
        Ok(Linked { abi: Abi::detect(&component)?, pre, ticker: machine.ticker.clone(), weight })
    }

    /// The outer error is one that the next try may not meet, so it is not remembered.
    async fn list(self: &Arc<Self>) -> Result<Result<Listing, Fault>, Fault> {
        let linked = match self.linked().await {
            Ok(linked) => linked,
            Err(fault) => return Ok(Err(fault)),
        };
        let ask = |request| async {
            let no_grants =
                Gate::new(Egress::new(Arc::new(LocalSecrets)), "the component", Grant::default(), Vec::new());
            let session = no_grants.open(&Attempt::new(Trace::default(), LISTING_TIMEOUT));
            let late = Failure::new(FailureKind::Timeout, format!("no answer in {} s", LISTING_TIMEOUT.as_secs()));
            tokio::time::timeout(LISTING_TIMEOUT, self.run(session, request)).await.unwrap_or(Err(late))
        };
        let (world, tools) = linked.abi.list(ask).await.map_err(|failure| {
            let fix = "a component must list its tools with no network, secrets or files, under the default limits";
            Fault::new("listing-failed", format!("it cannot list its tools: {}", failure.message), fix)
        })?;
        let text = Listing::write(world, linked.abi.plain_functions(), &self.wasm(), &tools);
        self.sandbox.cache.store_listing(&self.digest, &text);
        Ok(Listing::read(text)
            .ok_or_else(|| Fault::new("listing-failed", "its metadata nests too deeply", "flatten it")))
    }

    fn wasm(&self) -> Arc<Vec<u8>> {
        self.wasm.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn drop_wasm_if_done(&self) {
        if self.linked.get().is_some() && self.listing.initialized() {
            *self.wasm.lock().unwrap_or_else(PoisonError::into_inner) = Arc::default();
        }
    }
}

fn share_of(sandbox: &Sandbox) -> u32 {
    sandbox.slot_count.div_ceil(2)
}

pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}

fn check_preamble(wasm: &[u8]) -> Result<(), Fault> {
    let build = "build it with `cargo build --target wasm32-wasip2`";
    match wasm {
        [0, b'a', b's', b'm', _, _, _, _] | [] => Err(Fault::new(
            "placeholder",
            format!("it is a placeholder of {} bytes, with no code", wasm.len()),
            "put the real component there, or give a flow one with --component NAME=SOURCE",
        )),
        _ if wasmparser::Parser::is_component(wasm) => Ok(()),
        _ if wasmparser::Parser::is_core_wasm(wasm) => {
            Err(Fault::new("core-module", "it is a core module (WASI 0.1 or none), not a WASI 0.2 component", build))
        }
        [0x7f, b'E', b'L', b'F', ..] => {
            Err(Fault::new("not-a-component", "it is native code, which is never run", build))
        }
        _ if wasm.starts_with(b"version https://git-lfs") => {
            Err(Fault::new("placeholder", "it is a Git LFS pointer", "fetch the file with `git lfs pull`"))
        }
        _ => Err(Fault::new("not-a-component", "it is not WebAssembly", build)),
    }
}

struct Waiting<'a>(&'a Sandbox);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

/// Fields drop in order: the instance, then its slots.
struct Holding<F> {
    running: std::pin::Pin<Box<F>>,
    _slots: (OwnedSemaphorePermit, OwnedSemaphorePermit),
}

impl<F: Future> Future for Holding<F> {
    type Output = F::Output;

    fn poll(mut self: std::pin::Pin<&mut Self>, context: &mut std::task::Context<'_>) -> std::task::Poll<F::Output> {
        self.running.as_mut().poll(context)
    }
}
