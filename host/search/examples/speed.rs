//! Times a search of 10,000 invented tools: `cargo run --release -p greentic-search --example speed`.

use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

use greentic_catalog::{Entry, Functions, Listed, Tool, qualified_name};
use greentic_search::Finder;
use serde_json::{Value, json};

const VERBS: [&str; 5] = ["list", "get", "create", "update", "delete"];
const THINGS: [&str; 10] = ["invoice", "customer", "order", "issue", "label", "team", "file", "event", "card", "note"];
const ROUNDS: usize = 200;

fn tool(number: usize) -> Tool {
    let (verb, thing, owner) = (VERBS[number % 5], THINGS[number / 5 % 10], THINGS[number / 50 % 10]);
    let text = json!({"type": "string", "description": format!("A detail of the {thing}, as its {owner} sees it.")});
    let mut fields: Value = (0..15).map(|field| (format!("detail_{field}"), text.clone())).collect();
    let id = format!("{}_id", if verb == "list" { owner } else { thing });
    fields[&id] = text;
    let record = json!({"type": "object", "properties": fields, "required": [id]});
    let description = format!("Will {verb} the {thing} of one {owner}. The account must be open in region r{number}.");
    let name = format!("{verb}_{owner}_{thing}_in_r{}", number / 500);
    Tool { output_schema: Some(record.clone().into()), ..Tool::new(name, description, record) }
}

fn main() -> std::io::Result<()> {
    let entry = Arc::new(Entry::new("api", Arc::new(Functions::default())));
    let listed =
        |tool: Tool| Listed { name: qualified_name("api", &tool.name), entry: entry.clone(), tool: tool.into() };
    let tools: Vec<_> = (0..10_000).map(tool).map(listed).collect();
    let finder = Finder::default();
    let time = |_| {
        let start = Instant::now();
        // A server copies the caller's listing for each search.
        let tools = tools.clone();
        let found = finder.search(&tools, "remove the open invoice of a customer account", 10);
        std::hint::black_box(found.to_text(&|listed| &listed.name));
        drop(tools);
        start.elapsed()
    };
    let mut times: Vec<_> = (0..=ROUNDS).map(time).collect();
    let first = times.remove(0);
    times.sort();
    writeln!(std::io::stdout(), "first search {first:.0?}, then a median of {:.2?}", times[ROUNDS / 2])
}
