//! The least that wasmtime needs for a fresh pooled instance and a call, with the host's own engine settings.

use anyhow::Result;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker, ResourceTable};
use wasmtime::{Engine, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

pub struct Bare {
    pre: InstancePre<State>,
    echo: ComponentExportIndex,
}

struct State(WasiCtx, ResourceTable, wasmtime_wasi_http::WasiHttpCtx, NoNetwork);

struct NoNetwork;

type Pending<T> = Box<dyn Future<Output = Result<T, wasmtime_wasi_http::Error>> + Send>;

impl wasmtime_wasi_http::WasiHttpHooks for NoNetwork {
    fn send_request(
        &mut self,
        _: http::Request<wasmtime_wasi_http::WasiBody>,
        _: Option<wasmtime_wasi_http::RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<wasmtime_wasi_http::WasiBody>, Pending<()>)> {
        Box::new(async { Err(wasmtime_wasi_http::Error::HttpRequestDenied) })
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

impl wasmtime_wasi_http::WasiHttpView for State {
    fn http(&mut self) -> wasmtime_wasi_http::WasiHttpCtxView<'_> {
        wasmtime_wasi_http::WasiHttpCtxView { ctx: &mut self.2, table: &mut self.1, hooks: &mut self.3 }
    }
}

impl Bare {
    pub fn new(wasm: &[u8]) -> Result<Self> {
        let engine = Engine::new(greentic_sandbox::engine_config(256).epoch_interruption(false))?;
        // Mapped from a file, as the host's cached code is.
        let file = tempfile::NamedTempFile::new()?;
        fs_err::write(file.path(), engine.precompile_component(wasm)?)?;
        // SAFETY: this engine has just written that file.
        let component = unsafe { Component::deserialize_file(&engine, file.path()) }?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        let echo = anyhow::Context::context(component.get_export_index(None, "echo"), "no `echo` export")?;
        Ok(Self { pre: linker.instantiate_pre(&component)?, echo })
    }

    pub async fn echo(&self, text: &str) -> Result<String> {
        let mut store = Store::new(
            self.pre.engine(),
            State(WasiCtx::builder().build(), ResourceTable::new(), Default::default(), NoNetwork),
        );
        let instance = self.pre.instantiate_async(&mut store).await?;
        let echo = instance.get_typed_func::<(&str,), (String,)>(&mut store, &self.echo)?;
        Ok(echo.call_async(&mut store, (text,)).await?.0)
    }
}
