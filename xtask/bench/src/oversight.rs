//! What rules and the audit log add to a call.

use anyhow::Result;
use greentic_runtime::catalog::CallContext;
use greentic_runtime::policy::Bindings;
use greentic_runtime::{Home, Host, HostOptions};
use serde_json::{Value, json};

use crate::api::{call, each};
use crate::report::{Report, Unit, alternate};
use crate::setup::Setup;
use crate::upstream::LAST_WORD;

const RULES: usize = 20;

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    // In each list every rule covers the tool and reads its arguments, and only the last one matches.
    let comparisons =
        |n| format!("args.text == 'blocked {n}' || args.text.startsWith('/admin/{n}') || 'group {n}' in caller.groups");
    rules(setup, report, "20 rules that compare arguments", comparisons)?;
    rules(setup, report, "20 rules that measure an argument", |n| format!("size(args.text) == {n}"))?;
    rules(setup, report, "20 rules that need the interpreter", |n| format!("size(args.text) % 100 == {n} + 10"))?;
    crate::stdio::audited_post(setup, report)
}

fn rules(setup: &Setup, report: &mut Report, what: &str, condition: impl Fn(usize) -> String) -> Result<()> {
    let deny = |n| json!({"tools": "probe__*", "when": condition(n), "then": "deny"});
    let last = json!({"tools": "probe__echo", "when": format!("args.text.endsWith('{LAST_WORD}')"), "then": "allow"});
    let list: Value = (1..RULES).map(deny).chain([last, json!({"then": "deny"})]).collect();
    setup.write("rules.json", json!({"rules": list}).to_string())?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let load = |bindings| {
        let host = Host::new(HostOptions { bindings, ..HostOptions::new(Home::under(setup.path("home"))) });
        runtime.block_on(host.load_references(&[setup.path("probe.wasm").display().to_string()]))
    };
    let sides = [load(Bindings::read(&setup.path("rules.json"))?)?, load(Bindings::default())?];
    let (arguments, context) = (json!({"text": "x".repeat(100) + LAST_WORD}), CallContext::default());
    let [[ruled], [plain]] = alternate(41, |side| {
        each(&runtime, 1_000, async || call(&sides[side].catalog, "probe__echo", &arguments, &context).await)
    })?;
    report.beside_baseline(&format!("Catalog call under {what}"), Unit::Seconds, ruled, "no rules", plain);
    Ok(())
}
