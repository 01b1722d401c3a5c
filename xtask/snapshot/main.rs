//! `xtask-snapshot IN OUT` runs a component's `wizer-initialize`, and writes a component that starts where that ended.
//!
//! Wizer can run the component itself, but only with features of wasmtime that nothing else here needs.

use anyhow::{Context, Result};
use futures::FutureExt;
use wasmtime::component::{Component, Instance, Lift, Linker};
use wasmtime::{Engine, Store, StoreContextMut, format_err};
use wasmtime_wizer::{ComponentInstanceState, Wizer};

fn main() -> Result<()> {
    let [_, from, to] = std::env::args().collect::<Vec<_>>().try_into().ok().context("give two paths")?;
    let (mut wizer, engine, wasm) = (Wizer::new(), Engine::default(), fs_err::read(from)?);
    // The component refers to this export of its module, so the module must keep it.
    wizer.keep_init_func(true);
    let (layout, instrumented) = wizer.instrument_component(&wasm)?;
    let component = Component::new(&engine, instrumented)?;
    // Nothing of the machine that builds may get into the snapshot, so every import traps.
    let mut linker = Linker::new(&engine);
    // The script engine sends a message at this stage only to say why it has failed.
    let fail = |_: StoreContextMut<()>, (what, why): (String, String)| Err::<(), _>(format_err!("{what}: {why}"));
    linker.allow_shadowing(true).instance("greentic:script/host")?.func_wrap("send", fail)?;
    linker.define_unknown_imports_as_traps(&component)?;
    let mut store = Store::new(&engine, ());
    let instance = linker.instantiate(&mut store, &component)?;
    instance.get_typed_func::<(), ()>(&mut store, "wizer-initialize")?.call(&mut store, ())?;
    let mut initialised = Initialised { store, instance };
    let snapshot = wizer.snapshot_component(&layout, &mut initialised).now_or_never().context("Wizer waited")??;
    Ok(fs_err::write(to, snapshot)?)
}

struct Initialised {
    store: Store<()>,
    instance: Instance,
}

impl Initialised {
    /// Calls one of the functions that Wizer has added to read the instance's state.
    fn read<T: Lift + 'static>(&mut self, interface: &str, function: &str) -> T {
        let Self { store, instance } = self;
        let interface = instance.get_export_index(&mut *store, None, interface);
        let export = instance.get_export_index(&mut *store, interface.as_ref(), function).expect("Wizer added it");
        let function = instance.get_typed_func::<(), (T,)>(&mut *store, export).expect("Wizer knows its type");
        function.call(store, ()).expect("it only reads").0
    }
}

impl ComponentInstanceState for Initialised {
    async fn call_func_ret_list_u8(&mut self, interface: &str, function: &str, take: impl FnOnce(&[u8]) + Send) {
        take(&self.read::<Vec<u8>>(interface, function));
    }

    async fn call_func_ret_s32(&mut self, interface: &str, function: &str) -> i32 {
        self.read(interface, function)
    }

    async fn call_func_ret_s64(&mut self, interface: &str, function: &str) -> i64 {
        self.read(interface, function)
    }

    async fn call_func_ret_f32(&mut self, interface: &str, function: &str) -> u32 {
        self.read::<f32>(interface, function).to_bits()
    }

    async fn call_func_ret_f64(&mut self, interface: &str, function: &str) -> u64 {
        self.read::<f64>(interface, function).to_bits()
    }
}
