//! What a sandbox adds to the start of a stdio server, and to a call.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;

use crate::report::{Report, Unit, alternate};
use crate::setup::Setup;
use crate::stdio::{Client, call};
use crate::upstream::LAST_WORD;

const ROUNDS: usize = 21;

/// The server is this host itself. It starts and answers quickly, so the sandbox's share is as large as it gets.
pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let (program, probe) = (setup.greentic(&[])?.get_program().to_owned(), setup.path("probe.wasm"));
    let server = |name, sandbox| {
        json!({"name": name, "command": program.to_string_lossy(), "args": ["serve", probe, "--no-prefix"],
               "env": {"set": {"GREENTIC_HOME": "own"}}, "sandbox": sandbox})
    };
    let servers = [server("confined", json!({"dirs": [{"host": probe}]})), server("free", json!(false))];
    setup.write("confined.json", json!({"mcp": {"servers": servers}, "audit": {"enabled": false}}).to_string())?;
    let echo = call("echo", json!({"text": LAST_WORD}));
    let [confined, free] = alternate(ROUNDS, |side| {
        let source = ["mcp:confined", "mcp:free"][side];
        let command = setup.greentic(&["serve", source, "--no-prefix", "--bindings", "confined.json"])?;
        let start = Instant::now();
        let mut client = Client::start(command, &echo)?;
        Ok([start.elapsed().as_secs_f64(), client.latency(&echo)?])
    })?;
    for (at, what) in ["A confined server's first result", "A call to a confined server"].into_iter().enumerate() {
        report.beside_baseline(what, Unit::Seconds, confined[at], "unconfined", free[at]);
    }
    Ok(())
}
