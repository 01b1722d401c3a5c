//! Exercises an instrumented `greentic`, so that the compiler learns which code runs most.
//!
//! The compiler makes the rest small, and keeps it apart. So every kind of work whose speed matters belongs here. The
//! components, descriptions, scripts and flows are not the ones that the benchmark times.

mod commands;
mod description;
mod servers;

use anyhow::Result;
use serde_json::json;

use crate::setup::{Setup, repo};
use description::library;

/// Gives each command the same grants, secret and rules.
const BINDINGS: [&str; 2] = ["--bindings", "training.json"];

const FLOW: &str = "id: survey
nodes:
  fetch:
    mcp.exec: {component: library, action: list_book0, args: {size: 3000}}
    routing: [{to: each}]
  each:
    for_each: {items: fetch.payload.items, as: book}
    mcp.exec: {component: typed, action: greet, args: {name: '{{book.name}}'}}
    routing: [{to: count}]
  count:
    data.transform: each.payload.filter(line, line.contains('station')).size()
    routing: [{to: file}]
  file:
    mcp.exec: {component: library, action: create_loan0, args: {title: '{{count.payload}} books'}}
";

/// The work grows in proportion to `rounds`.
pub fn run(setup: &Setup, rounds: usize) -> Result<()> {
    write_files(setup)?;
    commands::run(setup, rounds)?;
    servers::run(setup, rounds)
}

fn write_files(setup: &Setup) -> Result<()> {
    let upstream = &setup.upstream;
    for guest in ["lab", "typed"] {
        let wasm = fs_err::read(repo(&format!("tests/guests/{guest}.wasm")))?;
        setup.write(&format!("survey/{guest}.wasm"), wasm)?;
    }
    setup.write("survey/library.json", library(&upstream.origin, 8).to_string())?;
    setup.write("encrypted.json", library(&upstream.tls_origin, 2).to_string())?;
    setup.write("late.json", library(&upstream.slow_origin, 2).to_string())?;
    let large = library(&upstream.origin, 80);
    setup.write("indented.json", serde_json::to_string_pretty(&large)?)?;
    setup.write("indented.yaml", serde_saphyr::to_string(&large)?)?;

    let components =
        [("typed", "typed.wasm"), ("library", "library.json")].map(|(id, wasm)| json!({"id": id, "wasm": wasm}));
    let manifest =
        json!({"pack_id": "survey", "components": components, "flows": [{"id": "survey", "file": "survey.ygtc"}]});
    setup.write("survey/pack.yaml", serde_saphyr::to_string(&manifest)?)?;
    setup.write("survey/survey.ygtc", FLOW)?;
    let step = |n: usize| format!("  s{n}:\n    typed.greet: {{name: in.name}}\n    routing: [{{to: s{}}}]\n", n + 1);
    let steps: String = (0..300).map(step).collect();
    setup.write("steps.ygtc", format!("id: steps\nnodes:\n{steps}  s300:\n    typed.greet: {{name: s0.payload}}\n"))?;

    let origins = [&upstream.origin, &upstream.tls_origin, &upstream.slow_origin];
    let key = json!({"secrets": {"token": {"env": "API_KEY", "origins": origins}}});
    let mut bindings = json!({
        "network": {"allow": origins, "ca_file": "ca.pem"},
        "components": {"library": key, "encrypted": key, "late": key},
    });
    setup.write("open.json", bindings.to_string())?;
    bindings["rules"] = json!([
        {"tools": "*__delete_*", "then": "deny"},
        {"tools": "*__create_*", "when": "args.title == 'none' || args.title.startsWith('/')", "then": "deny"},
        {"tools": "*__greet", "when": "size(args.name) * 2 > 1000000", "then": "deny"},
        {"then": "allow"},
    ]);
    setup.write("training.json", bindings.to_string())
}
