//! What a tunnel adds to a call: the same component behind one HTTP server, and behind that server and a tunnel.

use std::process::Stdio;

use anyhow::Result;
use serde_json::json;

use crate::http_clients::{address_of, calls_per_second, listen};
use crate::report::{Report, Unit, alternate};
use crate::setup::Setup;
use crate::stdio::Server;
use crate::upstream::LAST_WORD;

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let plant = json!({"name": "plant", "transport": "tunnel", "auth": {"bearer": {"env": "API_KEY"}}});
    setup.write("hub.json", json!({"mcp": {"servers": [plant]}}).to_string())?;
    let serve =
        |args: &[&str]| listen(|address| setup.serve_whole(&[args, &["--no-prefix", "--http", address]].concat()));
    let servers = [serve(&["mcp:plant", "--bindings", "hub.json"])?, serve(&["probe.wasm"])?];
    let url = format!("ws://{}/tunnel/plant", address_of(&servers[0].1));
    let mut inner =
        setup.serve_whole(&["probe.wasm", "--no-prefix", "--tunnel", &url, "--tunnel-token", "env:API_KEY"])?;
    let _inner = Server(inner.stderr(Stdio::null()).spawn()?);

    let compare = |connections: usize, size: usize| {
        let arguments = json!({"text": "x".repeat(size) + LAST_WORD});
        alternate(5, |side| Ok([calls_per_second(&servers[side].1, connections, "echo", &arguments, LAST_WORD)?]))
    };
    // A call waits for the link, so the round that warms up also covers the inner host's start.
    for (what, size) in [("100 B", 100), ("100 KB", 100_000)] {
        let [[tunnelled], [direct]] = compare(1, size)?.map(|[rate]| [1.0 / rate]);
        report.beside_baseline(&format!("Tunnel: echo of {what}"), Unit::Seconds, tunnelled, "no tunnel", direct);
        report.alone(&format!("Tunnel: added to an echo of {what}"), Unit::Seconds, tunnelled - direct);
    }
    let [[tunnelled], [direct]] = compare(64, 100)?;
    report.beside_baseline("Tunnel: echo of 100 B, 64 connections", Unit::PerSecond, tunnelled, "no tunnel", direct);
    Ok(())
}
