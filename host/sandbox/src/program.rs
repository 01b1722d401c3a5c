//! One component's code: compiled, linked and listed at most once.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use greentic_catalog::{Attempt, Failure, FailureKind, Outcome, Trace};
use greentic_egress::{Egress, Gate, Session};
use greentic_policy::{Grant, LocalSecrets};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use wasmtime::component::{InstancePre, Linker};

use crate::abi::{Abi, Request};
use crate::engine::TABLES_PER_SLOT;
use crate::inspect::{check_preamble, needs_object_heap};
use crate::instance::{self, State};
use crate::lazy::Lazy;
use crate::listing::Listing;
use crate::schedule::{SlowTurns, Ticker};
use crate::{Fault, Planned, Sandbox};

const LISTING_TIMEOUT: Duration = Duration::from_secs(10);

/// What a component runs.
pub enum Code {
    Wasm(Vec<u8>),
    /// Use this only for data that the host generated itself. Components whose data has the same hash share a program.
    Planned(blake3::Hash, Arc<dyn Planned>),
}

enum Body {
    Own(OwnWasm),
    /// `shared_guest` keeps alive the program that this one runs in, so that other programs can reuse it.
    Planned {
        planned: Arc<dyn Planned>,
        shared_guest: OnceLock<Arc<Program>>,
    },
}

struct OwnWasm {
    digest: blake3::Hash,
    /// The bytes are dropped once the program is compiled and listed.
    bytes: Mutex<Arc<Vec<u8>>>,
}

impl OwnWasm {
    fn bytes(&self) -> Arc<Vec<u8>> {
        self.bytes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

pub(crate) struct Program {
    sandbox: Arc<Sandbox>,
    body: Body,
    linked: Lazy<Result<Arc<Linked>, Fault>>,
    listing: OnceCell<Result<Listing, Fault>>,
    /// Limits this program to a part of the first pool, so that other programs still have room if no overflow pool can
    /// be made.
    share: Arc<Semaphore>,
    slow_turns: Arc<SlowTurns>,
}

/// A program that is ready to be instantiated in one pool.
pub(crate) struct Linked {
    pub(crate) digest: blake3::Hash,
    pub(crate) pre: InstancePre<State>,
    pub(crate) abi: Abi,
    pub(crate) ticker: Arc<Ticker>,
    /// How many slots one instance fills.
    pub(crate) weight: u32,
}

impl Linked {
    /// Links the same program for the pool that `linker` belongs to.
    pub(crate) fn relink(&self, sandbox: &Sandbox, linker: &Linker<State>) -> Option<Self> {
        let component = sandbox.cache.for_engine(linker.engine(), &self.digest, self.pre.component())?;
        let (pre, abi) = (linker.instantiate_pre(&component).ok()?, Abi::detect(&component).ok()?);
        Some(Self { pre, abi, ticker: self.ticker.clone(), ..*self })
    }
}

impl Program {
    pub(crate) fn of_wasm(sandbox: Arc<Sandbox>, digest: blake3::Hash, wasm: Vec<u8>) -> Self {
        let cached = sandbox.cache.listing(&digest).and_then(Listing::read);
        Self::new(sandbox, Body::Own(OwnWasm { digest, bytes: Mutex::new(Arc::new(wasm)) }), cached)
    }

    pub(crate) fn planned(sandbox: Arc<Sandbox>, planned: Arc<dyn Planned>) -> Self {
        let listing = Listing::planned(planned.clone());
        Self::new(sandbox, Body::Planned { planned, shared_guest: OnceLock::new() }, Some(listing))
    }

    fn new(sandbox: Arc<Sandbox>, body: Body, listing: Option<Listing>) -> Self {
        Self {
            share: Arc::new(Semaphore::new(share_of(&sandbox) as usize)),
            listing: OnceCell::new_with(listing.map(Ok)),
            sandbox,
            body,
            linked: Lazy::default(),
            slow_turns: Arc::default(),
        }
    }

    fn own_wasm(&self) -> Option<&OwnWasm> {
        match &self.body {
            Body::Own(wasm) => Some(wasm),
            Body::Planned { .. } => None,
        }
    }

    pub(crate) fn digest(&self) -> Option<blake3::Hash> {
        self.own_wasm().map(|wasm| wasm.digest)
    }

    pub(crate) async fn linked(self: &Arc<Self>) -> Result<&Arc<Linked>, Fault> {
        let linked = match self.linked.get() {
            Some(linked) => linked,
            None => Box::pin(self.first_linked()).await,
        };
        linked.as_ref().map_err(Fault::clone)
    }

    async fn first_linked(self: &Arc<Self>) -> &Result<Arc<Linked>, Fault> {
        let program = self.clone();
        let linked = self.linked.get_or_make(move || program.link_own_or_shared()).await;
        self.drop_wasm_if_done();
        linked
    }

    fn link_own_or_shared(&self) -> Result<Arc<Linked>, Fault> {
        let guest = match &self.body {
            Body::Own(wasm) => return self.link(wasm).map(Arc::new),
            Body::Planned { planned, shared_guest } => {
                shared_guest.get_or_init(|| self.sandbox.program(Code::Wasm(planned.shared_guest())))
            }
        };
        let linked = guest.linked.get_or_make_here(|| guest.link_own_or_shared()).clone();
        // Nothing lists the shared guest's own tools.
        guest.drop_wasm();
        linked
    }

    /// For a planned program, returns the text that the shared guest takes in place of the name `tool`.
    pub(crate) fn instructions_for(&self, tool: &str) -> Result<Option<String>, Failure> {
        let Body::Planned { planned, .. } = &self.body else { return Ok(None) };
        let unknown = || Failure::new(FailureKind::NotFound, format!("there is no tool `{tool}`"));
        planned.instructions(tool).ok_or_else(unknown).map(Some)
    }

    pub(crate) async fn listing(self: &Arc<Self>) -> Result<&Listing, Fault> {
        if let Some(listing) = self.listing.get() {
            return listing.as_ref().map_err(Fault::clone);
        }
        let listing = Box::pin(self.listing.get_or_try_init(|| self.list())).await;
        self.drop_wasm_if_done();
        listing?.as_ref().map_err(Fault::clone)
    }

    /// Runs `request` in a fresh instance.
    pub(crate) async fn run(
        self: &Arc<Self>,
        session: Session,
        source_state: Option<greentic_store::State>,
        request: Request,
    ) -> Result<Outcome, Failure> {
        let first = self.linked().await?;
        let take = |slots: &Arc<Semaphore>| slots.clone().try_acquire_many_owned(first.weight).ok();
        // The slots are free only once the instance is gone, on whichever thread that happens.
        let occupy =
            |linked, slots| Occupying { running: instance::run(linked, session, source_state, request), _slots: slots };
        if let Some(slots) = take(&self.share).and_then(|share| Some((take(&self.sandbox.slots)?, Some(share)))) {
            return first.ticker.run(&self.slow_turns, occupy(first.clone(), slots)).await;
        }
        let (linked, slots) = Box::pin(self.slots_elsewhere(first)).await;
        let (guest, ticker, turns) = (occupy(linked, slots), first.ticker.clone(), self.slow_turns.clone());
        Box::pin(self.sandbox.overflow.crowd.run(async move { ticker.run(&turns, guest).await })).await
    }

    /// Takes a slot in an overflow pool. If none can be made, waits for a free slot in the first pool.
    async fn slots_elsewhere(&self, first: &Arc<Linked>) -> (Arc<Linked>, Slots) {
        if let Some((linked, slot)) = self.sandbox.overflow_slot(first).await {
            return (linked, (slot, None));
        }
        let wait = async |slots: &Arc<Semaphore>| {
            slots.clone().acquire_many_owned(first.weight).await.expect("the pool is never closed")
        };
        let share = wait(&self.share).await;
        (first.clone(), (wait(&self.sandbox.slots).await, Some(share)))
    }

    fn link(&self, own: &OwnWasm) -> Result<Linked, Fault> {
        let (digest, wasm) = (own.digest, own.bytes());
        check_preamble(&wasm)?;
        let component = self.sandbox.cache.compiled(self.sandbox.engine()?, &digest, &wasm).map_err(|error| {
            Fault::new("not-a-component", format!("it does not compile: {error:#}"), "build it again for wasm32-wasip2")
        })?;
        let machine = self.sandbox.machine()?;
        let pre =
            machine.linker.instantiate_pre(&component).map_err(|error| crate::imports::explain(&component, &error))?;
        let (memories, tables) = component.resources_required().map_or((1, 0), |it| (it.num_memories, it.num_tables));
        let weight = (memories + u32::from(needs_object_heap(&wasm))).max(tables.div_ceil(TABLES_PER_SLOT)).max(1);
        if weight > share_of(&self.sandbox) {
            let message = format!("one instance would fill {weight} of the pool's {} slots", self.sandbox.slot_count);
            return Err(Fault::new("too-large", message, "compose fewer components into one"));
        }
        Ok(Linked { digest, abi: Abi::detect(&component)?, pre, ticker: machine.ticker.clone(), weight })
    }

    /// Lists the tools. The outer error may not recur, so it is not remembered. The inner result is.
    async fn list(self: &Arc<Self>) -> Result<Result<Listing, Fault>, Fault> {
        let own = self.own_wasm().expect("a planned program is listed from its start");
        let linked = match self.linked().await {
            Ok(linked) => linked,
            Err(fault) => return Ok(Err(fault)),
        };
        let ask = |request| async {
            let no_grants =
                Gate::new(Egress::new(Arc::new(LocalSecrets)), "the component", Grant::default(), Vec::new());
            let session = no_grants.open(&Attempt::new(Trace::default(), LISTING_TIMEOUT));
            let late = Failure::new(FailureKind::Timeout, format!("no answer in {} s", LISTING_TIMEOUT.as_secs()));
            tokio::time::timeout(LISTING_TIMEOUT, self.run(session, None, request)).await.unwrap_or(Err(late))
        };
        let (world, tools) = linked.abi.list(ask).await.map_err(|failure| {
            let fix = "a component must list its tools with no network, secrets or files, under the default limits";
            Fault::new("listing-failed", format!("it cannot list its tools: {}", failure.message), fix)
        })?;
        let imports_state = crate::imports::imports_state(linked.pre.component());
        let text = Listing::write(world, linked.abi.plain_functions(), imports_state, &own.bytes(), &tools);
        self.sandbox.cache.store_listing(&own.digest, &text);
        let too_deep = || Fault::new("listing-failed", "its metadata nests too deeply", "flatten it");
        Ok(Listing::read(text).ok_or_else(too_deep))
    }

    fn drop_wasm_if_done(&self) {
        if self.linked.get().is_some() && self.listing.initialized() {
            self.drop_wasm();
        }
    }

    fn drop_wasm(&self) {
        if let Some(wasm) = self.own_wasm() {
            *wasm.bytes.lock().unwrap_or_else(PoisonError::into_inner) = Arc::default();
        }
    }
}

fn share_of(sandbox: &Sandbox) -> u32 {
    sandbox.slot_count.div_ceil(2)
}

/// The permits of one instance: its slots in a pool and, in the first pool, its part of the program's share.
type Slots = (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>);

/// A running instance with its slots. Fields drop in order, so the slots are freed after the instance.
struct Occupying<F: ?Sized> {
    running: std::pin::Pin<Box<F>>,
    _slots: Slots,
}

impl<F: Future + ?Sized> Future for Occupying<F> {
    type Output = F::Output;

    fn poll(mut self: std::pin::Pin<&mut Self>, context: &mut std::task::Context<'_>) -> std::task::Poll<F::Output> {
        self.running.as_mut().poll(context)
    }
}
