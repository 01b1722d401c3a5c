//! The Rust API, in this process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use greentic_runtime::catalog::{CallOptions, Catalog, Event, Listener, Trace};
use greentic_runtime::flow::Stop;
use greentic_runtime::policy::{Grant, SecretGrant, SecretSource};
use greentic_runtime::{Home, Host, HostOptions, Workspace};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::bare::Bare;
use crate::report::{Report, Unit, alternate, percentile};
use crate::setup::{Setup, memory, repo};
use crate::upstream::{LAST_WORD, document};

fn open(setup: &Setup, sources: &[&str]) -> Result<(Runtime, Workspace)> {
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

async fn call(catalog: &Catalog, tool: &str, arguments: &Value, options: &CallOptions) -> Result<()> {
    let outcome = catalog.call(tool, arguments, options).await?;
    ensure!(outcome.only_text().is_some_and(|text| text.contains(LAST_WORD)), "wrong result: {outcome:?}");
    Ok(())
}

/// Seconds for each of `times` runs of `work`.
fn each(runtime: &Runtime, times: usize, work: impl AsyncFn() -> Result<()>) -> Result<[f64; 1]> {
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
    let (bare, options) = (Bare::new(&fs_err::read(setup.path("probe.wasm"))?)?, CallOptions::default());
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
        |tool: &str, options: &CallOptions| each(&runtime, 300, async || call(&catalog, tool, &size, options).await);
    let [[large], [small]] = alternate(15, |side| get(["large__get_data", "small__get_data"][side], &options))?;
    report.beside_baseline("1 KB GET in a component of 1,000 operations", Unit::Seconds, large, "5 operations", small);
    // The commands always have one listener, for denials and guest output, so this is their cost with telemetry off.
    let heard = CallOptions { trace: Trace::default().with_listener(Arc::new(Deaf)), ..CallOptions::default() };
    let [[with], [without]] = alternate(31, |side| get("small__get_data", [&heard, &options][side]))?;
    report.beside_baseline("1 KB GET with events that go unused", Unit::Seconds, with, "no events", without);
    Ok(())
}

pub fn flows(setup: &Setup, report: &mut Report) -> Result<()> {
    let node = |n: usize| format!("  n{n}:\n    mcp.exec: {{component: p, action: echo, args: {{text: in.text}}}}\n");
    let chain = |length: usize| {
        (0..length).map(move |n| {
            node(n) + &if n + 1 < length { format!("    routing: [{{to: n{}}}]\n", n + 1) } else { String::new() }
        })
    };
    for length in [1, 100, 1_000] {
        setup.write(&format!("chain{length}.ygtc"), format!("id: f\nnodes:\n{}", chain(length).collect::<String>()))?;
    }
    setup.write("fan.ygtc", format!("id: f\nnodes:\n{}    for_each: in.items", node(0)))?;
    let (runtime, workspace) = open(setup, &["chain1.ygtc", "chain100.ygtc", "chain1000.ygtc", "fan.ygtc"])?;
    let run = |source: usize, input: &Value| {
        let (runner, input) = (&workspace.sources[source].runner, input.clone());
        runtime.block_on(async {
            let start = Instant::now();
            let mut run = runner.start("f", None, input).await?;
            let Stop::Finished(result) = runner.run(&mut run, &Trace::default()).await? else {
                bail!("the flow waits")
            };
            let elapsed = start.elapsed().as_secs_f64();
            ensure!(result.to_string().contains(LAST_WORD), "wrong result: {result}");
            Ok([elapsed])
        })
    };
    let (input, options) = (json!({"text": LAST_WORD}), CallOptions::default());
    let direct = async || call(&workspace.sources[2].catalog, "p__echo", &input, &options).await;
    let [[thousand], [hundred], [per_call]] =
        alternate(21, |side| if side < 2 { run(2 - side, &input) } else { each(&runtime, 1_000, direct) })?;
    report.alone("What a node adds to its call", Unit::Seconds, thousand / 1_000.0 - per_call);
    report.beside_baseline("A chain of 1,000 nodes", Unit::Seconds, thousand, "100 nodes", hundred);

    let items = [10_000, 1_000].map(|count| json!({"text": LAST_WORD, "items": vec![0; count]}));
    let [[many], [few]] = alternate(5, |side| run(3, &items[side]))?;
    report.beside_baseline("A fan-out over 10,000 items", Unit::Seconds, many, "1,000 items", few);

    let heavy = json!({"text": LAST_WORD, "data": serde_json::from_slice::<Value>(&document(10_000_000))?});
    let [[carrying], [light]] = alternate(5, |side| run(2, [&heavy, &input][side]))?;
    report.beside_baseline("1,000 nodes with 10 MB in the flow's state", Unit::Seconds, carrying, "without it", light);
    Ok(())
}

pub fn load(setup: &Setup, report: &mut Report) -> Result<()> {
    let (runtime, Workspace { catalog, .. }) = open(setup, &["probe.wasm", &repo("tests/guests/lab.wasm")])?;
    let (echo, options) = (json!({"text": LAST_WORD}), CallOptions::default());
    let fetch = json!({"authority": setup.upstream.origin.trim_start_matches("http://")});
    let healthy = async || call(&catalog, "probe__echo", &echo, &options).await;
    let after = |calls: usize| -> Result<[f64; 2]> {
        each(&runtime, calls / 10 * 9, healthy)?;
        each(&runtime, calls / 10, async || call(&catalog, "probe__fetch", &fetch, &options).await)?;
        Ok([memory("self", "VmRSS")?, fs_err::read_dir("/proc/self/fd")?.count() as f64])
    };
    let (early, late) = (after(10_000)?, after(1_000_000)?);
    report.beside_baseline(
        "Memory after a million calls, a tenth of them GETs",
        Unit::Mebibytes,
        late[0],
        "after 10,000",
        early[0],
    );
    report.beside_baseline("Open descriptors then", Unit::Count, late[1], "after 10,000", early[1]);

    runtime.block_on(async {
        let misbehave = |tool: &'static str, n: usize| {
            let catalog = catalog.clone();
            tokio::spawn(async move {
                loop {
                    catalog.call(tool, &json!({"n": n}), &CallOptions::default()).await.ok();
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            })
        };
        catalog.call("lab__count", &json!({}), &options).await?;
        let _neighbours = [misbehave("lab__spin", 0), misbehave("lab__spin", 0), misbehave("lab__hog", 100)];
        let mut times = Vec::new();
        for _ in 0..1_500 {
            // Timed from when the call is due, so that waiting for the thread counts.
            let due = Instant::now() + Duration::from_millis(1);
            tokio::time::sleep_until(due.into()).await;
            healthy().await?;
            times.push(due.elapsed().as_secs_f64());
        }
        report.alone(
            "p99 of a call beside two spinning guests and one that fills 100 MiB",
            Unit::Seconds,
            percentile(times, 99),
        );
        Ok(())
    })
}
