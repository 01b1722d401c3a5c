//! The official conformance suite against our server, which serves a real guest, and against a proxy in front of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Bench;
use super::peers::Peers;
use crate::shell;
use xtask::daemon::Daemon;

const REVISIONS: [&str; 2] = ["2025-11-25", "2026-07-28"];
const PACK: &str = "pack_id: conformance\nversion: 1.0.0\ncomponents: [{id: fixtures, wasm: fixtures.wasm}]\n";
/// The suite has a tool change the server's lists. The guest does that by editing its own pack, which is then reloaded.
const BINDINGS: &str = "dirs: [{host: pack, guest: /pack, write: true}]\n";

pub fn run(bench: &Bench) -> Result<()> {
    let peers = Peers::install()?;
    fs_err::create_dir(bench.path("pack"))?;
    fs_err::copy(bench.guest("conformance")?, bench.path("pack/fixtures.wasm"))?;
    fs_err::write(bench.path("pack/pack.yaml"), PACK)?;
    fs_err::write(bench.path("bindings.yaml"), BINDINGS)?;
    let serve = ["serve", "pack", "--bindings", "bindings.yaml", "--no-prefix", "--strict"];
    let (_server, url) = listen(bench, &serve)?;
    let servers = json!([
        {"name": "http", "endpoint": url},
        {"name": "stdio", "command": bench.program(), "args": serve, "cwd": ".", "env": {"passthrough": ["GREENTIC_HOME"]}},
    ]);
    let mut proxies = Vec::new();
    for server in servers.as_array().into_iter().flatten() {
        let name = server["name"].as_str().unwrap_or_default();
        let file = format!("{name}.json");
        fs_err::write(bench.path(&file), json!({"mcp": {"servers": [server]}}).to_string())?;
        proxies.push((name, listen(bench, &["serve", "--bindings", &file, "--no-prefix", "--strict"])?));
    }
    for revision in REVISIONS {
        let direct = check(&peers, &url, revision, "direct")?;
        for (name, (_, url)) in &proxies {
            let proxied = check(&peers, url, revision, &format!("proxied-{name}"))?;
            let differences: Vec<_> = (direct.keys().chain(proxied.keys()))
                .filter(|check| direct.get(*check) != proxied.get(*check))
                .map(|check| format!("{check}: {:?} directly, and {:?}", direct.get(check), proxied.get(check)))
                .collect();
            ensure!(
                differences.is_empty(),
                "{revision} differs through a proxy over {name}:\n{}",
                differences.join("\n")
            );
            println!(" {revision} through a proxy over {name}: the same results for all {} checks", direct.len());
        }
    }
    Ok(())
}

/// The suite's client scenarios, in which it is the server and the OAuth provider.
pub fn run_as_client(bench: &Bench) -> Result<()> {
    let peers = Peers::install()?;
    let driver = format!("python3 conformance_client.py {}", bench.program().display());
    for revision in REVISIONS {
        let mut suite = peers.command("node");
        suite.arg(peers.script("conformance")).args(["client", "--command", &driver, "--requirements", revision]);
        // The suite starts every scenario at once.
        suite.args(["--timeout", "120000", "--expected-failures"]).arg(baseline(revision));
        let results = peers.folder.join("results").join(format!("{revision}-client"));
        fs_err::remove_dir_all(&results).ok();
        let output = suite.arg("--output-dir").arg(&results).output()?;
        let printed = String::from_utf8_lossy(&output.stdout);
        println!(" {revision}{}", printed.split_once("SUMMARY ===").map_or(&*printed, |(_, summary)| summary));
        ensure!(output.status.success(), "{revision} differs from its baseline; see {}", results.display());
    }
    Ok(())
}

fn baseline(revision: &str) -> PathBuf {
    shell::root().join(format!("interop/baselines/{revision}.yaml"))
}

fn listen(bench: &Bench, args: &[&str]) -> Result<(Daemon, String)> {
    let mut serve = bench.greentic();
    serve.args(args).args(["--http", "0"]);
    Daemon::listening(serve)
}

/// Holds the server at `url` to the baseline, and returns its results.
fn check(peers: &Peers, url: &str, revision: &str, route: &str) -> Result<Statuses> {
    let results = peers.folder.join("results").join(format!("{revision}-{route}"));
    fs_err::remove_dir_all(&results).ok();
    let mut suite = peers.command("node");
    suite.arg(peers.script("conformance")).args(["server", "--url", url, "--requirements", revision]);
    suite.arg("--expected-failures").arg(baseline(revision));
    let output = suite.arg("--output-dir").arg(&results).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if route == "direct" || !output.status.success() {
        println!(" {revision}{}", printed.split_once("=== SUMMARY ===").map_or(&*printed, |(_, summary)| summary));
    }
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{revision}, {route}, differs from its baseline\n{said}");
    statuses(&results)
}

/// Each check's statuses, under `scenario:check`. Unscored checks are among them, which no baseline holds.
type Statuses = BTreeMap<String, Vec<String>>;

fn statuses(results: &Path) -> Result<Statuses> {
    let mut all = Statuses::new();
    for folder in fs_err::read_dir(results)? {
        let folder = folder?;
        // The name is the scenario's, then the time of the run.
        let name = folder.file_name().to_string_lossy().into_owned();
        let (scenario, _) = name.rsplit_once('T').context("a result's folder has no time in its name")?;
        let scenario = scenario.rsplitn(4, '-').last().unwrap_or_default();
        let checks: Vec<Value> = serde_json::from_slice(&fs_err::read(folder.path().join("checks.json"))?)?;
        for check in checks.iter().filter(|check| check["status"] != "INFO") {
            let id = check["id"].as_str().unwrap_or_default();
            all.entry(format!("{scenario}:{id}")).or_default().push(check["status"].to_string());
        }
    }
    ensure!(!all.is_empty(), "the suite left no results in {}", results.display());
    Ok(all)
}
