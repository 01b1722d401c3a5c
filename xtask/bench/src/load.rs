//! A host that runs for long, and one with bad neighbours.

use std::time::{Duration, Instant};

use anyhow::Result;
use greentic_runtime::Workspace;
use greentic_runtime::catalog::CallContext;
use serde_json::json;

use crate::api::{call, each, open};
use crate::report::{Report, Unit, percentile};
use crate::setup::{Setup, memory, repo};
use crate::upstream::LAST_WORD;

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let (runtime, Workspace { catalog, .. }) = open(setup, &["probe.wasm", &repo("tests/guests/lab.wasm")])?;
    let (echo, options) = (json!({"text": LAST_WORD}), CallContext::default());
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
                    catalog.call(tool, &json!({"n": n}), &CallContext::default()).await.ok();
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            })
        };
        catalog.call("lab__count", &json!({}), &options).await?;
        misbehave("lab__spin", 0);
        for (neighbours, tool, n) in
            [("two spinning guests", "lab__spin", 0), ("those and one that keeps filling 100 MiB", "lab__hog", 100)]
        {
            misbehave(tool, n);
            let mut times = Vec::new();
            for _ in 0..1_500 {
                // Timed from when the call is due, so that waiting for the thread counts.
                let due = Instant::now() + Duration::from_millis(1);
                tokio::time::sleep_until(due.into()).await;
                healthy().await?;
                times.push(due.elapsed().as_secs_f64());
            }
            report.alone(&format!("p99 of a call beside {neighbours}"), Unit::Seconds, percentile(times, 99));
        }
        Ok(())
    })
}
