//! The Rust API, in this process.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use greentic_runtime::catalog::{CallContext, Catalog, Event, Listener, Trace};
use greentic_runtime::policy::{Grant, SecretGrant, SecretSource};
use greentic_runtime::{Home, Host, HostOptions, Workspace};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::bare::Bare;
use crate::report::{Report, Unit, alternate};
use crate::setup::Setup;
use crate::upstream::LAST_WORD;

pub fn open(setup: &Setup, sources: &[&str]) -> Result<(Runtime, Workspace)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut options = HostOptions::new(Home::under(setup.path("home")));
    let mut grant = Grant::default();
    grant.network.allow.push(setup.upstream.origin.parse().map_err(anyhow::Error::msg)?);
    options.bindings.grants.push((None, grant));
    setup.write("key.txt", "bench-key-0123456789")?;
    for name in ["small", "large"] {
        let secrets = vec![SecretGrant::new("key", SecretSource::File(setup.path("key.txt")))];
        options.bindings.grants.push((Some(name.to_owned()), Grant { secrets, ..Grant::default() }));
    }
    options.components.push(("p".to_owned(), setup.path("probe.wasm").display().to_string()));
    let sources: Vec<_> = sources.iter().map(|source| setup.path(source).display().to_string()).collect();
    let workspace = runtime.block_on(Host::new(options).load_references(&sources))?;
    Ok((runtime, workspace))
}

pub async fn call(catalog: &Catalog, tool: &str, arguments: &Value, options: &CallContext) -> Result<()> {
    let outcome = catalog.call(tool, arguments, options).await?;
    ensure!(outcome.only_text().is_some_and(|text| text.contains(LAST_WORD)), "wrong result: {outcome:?}");
    Ok(())
}

/// Seconds for each of `times` runs of `work`.
pub fn each(runtime: &Runtime, times: usize, work: impl AsyncFn() -> Result<()>) -> Result<[f64; 1]> {
    runtime.block_on(async {
        let start = Instant::now();
        for _ in 0..times {
            work().await?;
        }
        Ok([start.elapsed().as_secs_f64() / times as f64])
    })
}

struct Deaf;

impl Listener for Deaf {
    fn on(&self, _: &Event<'_>) {}
}

pub fn calls(setup: &Setup, report: &mut Report) -> Result<()> {
    let (runtime, Workspace { catalog, .. }) = open(setup, &["probe.wasm", "small.json", "large.json"])?;
    let (bare, options) = (Bare::new(&fs_err::read(setup.path("probe.wasm"))?)?, CallContext::default());
    for (name, size, times) in [("100 B", 100, 2_000), ("100 KB", 100_000, 100), ("10 MB", 10_000_000, 2)] {
        let text = "x".repeat(size) + LAST_WORD;
        let arguments = json!({"text": text});
        let [[ours], [least]] = alternate(9, |side| match side {
            0 => each(&runtime, times, async || call(&catalog, "probe__echo", &arguments, &options).await),
            _ => each(&runtime, times, async || {
                ensure!(bare.echo(&text).await?.contains(LAST_WORD));
                Ok(())
            }),
        })?;
        report.beside_baseline(&format!("Catalog call, echo of {name}"), Unit::Seconds, ours, "bare wasmtime", least);
    }

    let size = json!({"size": 1_000});
    let get =
        |tool: &str, options: &CallContext| each(&runtime, 300, async || call(&catalog, tool, &size, options).await);
    let [[large], [small]] = alternate(15, |side| get(["large__get_data", "small__get_data"][side], &options))?;
    report.beside_baseline("1 KB GET in a component of 1,000 operations", Unit::Seconds, large, "5 operations", small);
    // The commands always have one listener, for denials and guest output, so this is their cost with telemetry off.
    let heard = CallContext { trace: Trace::default().with_listener(Arc::new(Deaf)), ..CallContext::default() };
    let [[with], [without]] = alternate(31, |side| get("small__get_data", [&heard, &options][side]))?;
    report.beside_baseline("1 KB GET with events that go unused", Unit::Seconds, with, "no events", without);
    Ok(())
}
