//! A pack's tools and a closure in one catalog. Run it from the repository's root:
//! `cargo run -p greentic-runtime --example embed`. With `serve` it is an MCP server on stdio.
#![expect(clippy::print_stdout, reason = "an example")]

use std::sync::Arc;

use greentic_runtime::catalog::{CallContext, Catalog, Entry, Functions, Outcome, Tool};
use greentic_runtime::egress::Tape;
use greentic_runtime::mcp::{Server, ServerOptions};
use greentic_runtime::{Home, Host, HostOptions};
use serde_json::{Value, json};

const PACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packs/weather");

async fn catalog(home: Home) -> anyhow::Result<Catalog> {
    // A real program would set `bindings` here, or rely on what `greentic allow` recorded.
    let tape = Some(Tape::replay(format!("{PACK}/samples.yaml").as_ref())?);
    let workspace = Host::new(HostOptions { tape, ..HostOptions::new(home) }).load_references(&[PACK]).await?;

    let schema = json!({"type": "object", "properties": {"celsius": {"type": "number"}}, "required": ["celsius"]});
    let units = Functions::default().with(
        Tool::new("fahrenheit", "Converts a temperature.", schema),
        async |arguments: Value| {
            Ok(Outcome::json(json!(arguments["celsius"].as_f64().map(|celsius| celsius * 1.8 + 32.0))))
        },
    );
    Ok(Catalog::new(workspace.catalog.entries().cloned().chain([Arc::new(Entry::new("units", Arc::new(units)))])))
}

async fn fahrenheit_in(catalog: &Catalog, place: &str) -> anyhow::Result<Value> {
    let options = CallContext::default();
    let weather =
        catalog.call("weather__forecast_weather", &json!({"q": place, "days": 3}), &options).await?.into_payload();
    Ok(catalog
        .call("units__fahrenheit", &json!({"celsius": weather["current"]["temp_c"]}), &options)
        .await?
        .into_payload())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let catalog = catalog(Home::from_env()?).await?;
    if std::env::args().any(|argument| argument == "serve") {
        return Ok(Server::new(catalog, ServerOptions::default()).serve_stdio().await?);
    }
    println!("{} °F in Oslo", fahrenheit_in(&catalog, "Oslo").await?);
    Ok(())
}

#[tokio::test]
async fn a_closure_shares_the_catalog_and_its_checks() {
    let home = tempfile::tempdir().unwrap();
    let catalog = catalog(Home::under(home.path())).await.unwrap();
    assert_eq!(fahrenheit_in(&catalog, "Oslo").await.unwrap(), 27.5);
    let refused = catalog.call("units__fahrenheit", &json!({}), &CallContext::default()).await.unwrap_err();
    assert_eq!(refused.message, "cannot call `fahrenheit`: `celsius` is required");
}
