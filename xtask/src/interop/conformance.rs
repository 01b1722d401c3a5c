//! The official conformance suite against our server, which serves a real guest.

use anyhow::{Result, ensure};

use super::Bench;
use super::peers::Peers;
use crate::shell;
use xtask::daemon::Daemon;

const PACK: &str = "pack_id: conformance\nversion: 1.0.0\ncomponents: [{id: fixtures, wasm: fixtures.wasm}]\n";
/// The suite has a tool change the server's lists. The guest does that by editing its own pack, which is then reloaded.
const BINDINGS: &str = "dirs: [{host: pack, guest: /pack, write: true}]\n";

pub fn run(bench: &Bench) -> Result<()> {
    let peers = Peers::install()?;
    fs_err::create_dir(bench.path("pack"))?;
    fs_err::copy(bench.guest("conformance")?, bench.path("pack/fixtures.wasm"))?;
    fs_err::write(bench.path("pack/pack.yaml"), PACK)?;
    fs_err::write(bench.path("bindings.yaml"), BINDINGS)?;
    let mut serve = bench.greentic();
    serve.args(["serve", "pack", "--bindings", "bindings.yaml", "--no-prefix", "--strict", "--http", "0"]);
    let (_server, url) = Daemon::listening(serve)?;
    for revision in ["2025-11-25", "2026-07-28"] {
        let mut suite = peers.command("node");
        suite.arg(peers.script("conformance")).args(["server", "--url", &url, "--requirements", revision]);
        suite.arg("--expected-failures").arg(shell::root().join(format!("interop/baselines/{revision}.yaml")));
        let output = suite.arg("--output-dir").arg(peers.folder.join("results").join(revision)).output()?;
        let printed = String::from_utf8_lossy(&output.stdout);
        println!(" {revision}{}", printed.split_once("=== SUMMARY ===").map_or(&*printed, |(_, summary)| summary));
        ensure!(
            output.status.success(),
            "{revision} differs from its baseline\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    Ok(())
}
