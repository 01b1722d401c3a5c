//! `wasi:config`: another way for a guest to read the variables that it is granted.

use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Linker, Lower};

use crate::instance::State;

/// The interface has had these names, with the same functions.
const NAMES: [&str; 3] =
    ["wasi:config/store@0.2.0-rc.1", "wasi:config/store@0.2.0-draft", "wasi:config/runtime@0.2.0-draft"];

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "the interface has this type, and reading a grant cannot fail")]
enum ConfigError {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub(super) fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let granted = |store: StoreContextMut<'_, State>| store.data().session().gate().grant().env.values();
    for name in NAMES {
        let mut config = linker.instance(name)?;
        config.func_wrap("get", move |store, (key,): (String,)| {
            Ok((Ok::<_, ConfigError>(granted(store).swap_remove(&key)),))
        })?;
        config
            .func_wrap("get-all", move |store, (): ()| Ok((Ok::<_, ConfigError>(Vec::from_iter(granted(store))),)))?;
    }
    Ok(())
}
