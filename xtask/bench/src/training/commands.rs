//! Training on whole commands, from start to exit.

use anyhow::Result;

use super::BINDINGS;
use crate::setup::{Setup, checked, repo};
use crate::upstream::LAST_WORD;

pub(super) fn run(setup: &Setup, rounds: usize) -> Result<()> {
    let repeat = |times: usize, args: &[&str], expected: &str| {
        (0..times * rounds).try_for_each(|_| checked(&mut setup.greentic(args)?, expected).map(drop))
    };
    repeat(10, &["call", "survey/typed.wasm", "greet", "--args", r#"{"name":"Ada"}"#], "Ada")?;
    repeat(3, &["call", "survey/lab.wasm", "text", "--args", r#"{"text":"Ada"}"#], "Ada")?;
    let granted = ["--allow-net", &setup.upstream.origin, "--secret", "token=env:API_KEY"];
    repeat(6, &[&["call", "survey/library.json", "list_book0"], &granted[..]].concat(), LAST_WORD)?;
    repeat(3, &[&["run", "survey"], &BINDINGS[..]].concat(), LAST_WORD)?;
    let steps = ["run", "steps.ygtc", "--component", "typed=survey/typed.wasm", "--input", r#"{"name":"Ada"}"#];
    repeat(1, &steps, "Ada")?;
    let (planner, samples) = (repo("packs/trip-planner"), repo("packs/trip-planner/samples.yaml"));
    repeat(5, &["run", &planner, "--replay", &samples], "Lisbon")?;
    repeat(2, &["doctor", "survey", "--json"], "library")?;
    repeat(2, &["tools", "indented.json", "--json"], "delete_event9")?;
    for file in ["indented.json", "indented.yaml"] {
        repeat(1, &["gen", "--spec", file, "--output-dir", "generated"], "")?;
    }
    Ok(())
}
