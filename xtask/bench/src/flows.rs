//! What flows add to their calls, and how that grows.

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use greentic_runtime::catalog::CallContext;
use greentic_runtime::flow::Stop;
use serde_json::{Value, json};

use crate::api::{call, each, open};
use crate::report::{Report, Unit, alternate};
use crate::setup::{Setup, time_and_peak};
use crate::upstream::{LAST_WORD, document};

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let node = |n: usize| format!("  n{n}:\n    mcp.exec: {{component: p, action: echo, args: {{text: in.text}}}}\n");
    let chain = |length: usize| {
        (0..length).map(move |n| {
            node(n) + &if n + 1 < length { format!("    routing: [{{to: n{}}}]\n", n + 1) } else { String::new() }
        })
    };
    for length in [1, 100, 1_000, 10_000] {
        setup.write(&format!("chain{length}.ygtc"), format!("id: f\nnodes:\n{}", chain(length).collect::<String>()))?;
    }
    setup.write("fan.ygtc", format!("id: f\nnodes:\n{}    for_each: in.items", node(0)))?;
    let (runtime, workspace) = open(setup, &["chain1.ygtc", "chain100.ygtc", "chain1000.ygtc", "fan.ygtc"])?;
    let run = |source: usize, input: &Value| {
        let (runner, input) = (&workspace.sources[source].runner, input.clone());
        runtime.block_on(async {
            let start = Instant::now();
            let mut run = runner.start("f", None, input).await?;
            let Stop::Finished(result) = runner.run(&mut run, &CallContext::default()).await? else {
                bail!("the flow waits")
            };
            let elapsed = start.elapsed().as_secs_f64();
            ensure!(result.to_string().contains(LAST_WORD), "wrong result: {result}");
            Ok([elapsed])
        })
    };
    let (input, options) = (json!({"text": LAST_WORD}), CallContext::default());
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

    // Ten times the sizes above, so that the memory which any process needs hides less.
    for count in [10_000, 100_000] {
        setup.write(&format!("items{count}.json"), json!({"text": LAST_WORD, "items": vec![0; count]}).to_string())?;
    }
    let chains = [("chain10000.ygtc", "items10000.json"), ("chain1000.ygtc", "items10000.json")];
    let fans = [("fan.ygtc", "items100000.json"), ("fan.ygtc", "items10000.json")];
    for (what, baseline, sides) in
        [("a chain of 10,000 nodes", "1,000", chains), ("a fan-out over 100,000 items", "10,000", fans)]
    {
        let [large, small] = alternate(3, |side| {
            let (flow, input) = sides[side];
            time_and_peak(setup.greentic(&["run", flow, "--component", "p=probe.wasm", "--input-file", input])?)
        })?;
        report.beside_baseline(&format!("`run` of {what}"), Unit::Seconds, large[0], baseline, small[0]);
        report.beside_baseline("Its peak memory", Unit::Mebibytes, large[1], baseline, small[1]);
    }
    Ok(())
}
