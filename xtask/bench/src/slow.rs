//! Thousands of calls in flight to an API that answers late, as real ones do.

use anyhow::Result;
use serde_json::json;

use crate::compiled::{PEER, servers};
use crate::http_clients::{listen, requests_per_second, tool_call};
use crate::report::{Report, Unit, alternate, seconds};
use crate::setup::{Setup, checked, memory};
use crate::stdio::{Client, call, is_success};
use crate::upstream::{DELAY, LAST_WORD};

/// Each run makes this many times the calls that it has in flight, and its time includes opening the connections.
const WAVES: usize = 10;

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let origin = &setup.upstream.slow_origin;
    let possible = |in_flight: usize| in_flight as f64 / DELAY.as_secs_f64();
    let fetch = call("fetch", json!({"authority": origin.trim_start_matches("http://")}));
    let serve_probe = ["serve", "probe.wasm", "--no-prefix", "--allow-net", origin];
    for (in_flight, name) in [(1_000, "1,000"), (4_000, "4,000")] {
        let [ours, theirs] = alternate(3, |side| {
            let command = match side {
                0 => setup.greentic(&serve_probe)?,
                _ => setup.wassette("components", &["run", "--disable-builtin-tools"])?,
            };
            let mut client = Client::start(command, &fetch)?;
            let process = client.server.0.id();
            setup.upstream.most_waiting();
            let (before, rate) = (memory(process, "VmRSS")?, client.rate(&fetch, in_flight, in_flight * WAVES)?);
            Ok([rate, (memory(process, "VmHWM")? - before) * 1024.0 / setup.upstream.most_waiting() as f64])
        })?;
        let what = format!("slow API, {name} in flight over stdio");
        report.beside_peer(&what, Unit::PerSecond, ours[0], "Wassette", theirs[0]);
        report.beside_baseline(&what, Unit::PerSecond, ours[0], "what is possible", possible(in_flight));
        report.beside_peer(
            &format!("{what}, memory for each call at the API"),
            Unit::Kibibytes,
            ours[1],
            "Wassette",
            theirs[1],
        );
    }

    let (size, span) = (json!({"size": 1_000}), DELAY * WAVES as u32);
    for (connections, name) in [(1_000, "1,000"), (4_000, "4,000")] {
        let [[ours], [theirs]] = alternate(3, |side| {
            let servers = servers(setup, "slow.json", origin)?;
            let (url, is_right) = (&servers[side].1, |reply: &[u8]| is_success(reply, LAST_WORD));
            Ok([requests_per_second(url, connections, span, &tool_call(url, "get_data", &size)?, is_right)?])
        })?;
        report.beside_peer(
            &format!("slow API, {name} connections to a generated tool"),
            Unit::PerSecond,
            ours,
            PEER,
            theirs,
        );
    }

    let (_remote, url) = listen(|address| setup.greentic(&[&serve_probe[..], &["--http", address]].concat()))?;
    let server = json!({"name": "remote", "endpoint": url, "network": {"allow": [url.trim_end_matches("/mcp")]}});
    setup.write("slow-remote.json", json!({"mcp": {"servers": [server]}}).to_string())?;
    let node = json!({
        "for_each": {"items": vec![1_000; 1_000 * WAVES], "concurrency": 1_000},
        "mcp.exec": {"component": "api", "action": "get_data", "args": {"size": "{{item}}"}},
    });
    setup.write("slow.ygtc", json!({"id": "slow", "type": "job", "nodes": {"all": node}}).to_string())?;
    let [[proxied], [fanned_out]] = alternate(3, |side| {
        Ok([if side == 0 {
            let proxy = setup.greentic(&["serve", "mcp:remote", "--no-prefix", "--bindings", "slow-remote.json"])?;
            Client::start(proxy, &fetch)?.rate(&fetch, 1_000, 1_000 * WAVES)?
        } else {
            let flags = ["--component", "api=slow.json", "--allow-net", origin, "--secret", "key=env:API_KEY"];
            let mut run = setup.greentic(&[&["run", "slow.ygtc"], &flags[..]].concat())?;
            (1_000 * WAVES) as f64 / seconds(|| checked(&mut run, LAST_WORD))?
        }])
    })?;
    for (what, rate) in [("through a proxied server", proxied), ("in a fan-out, whole command", fanned_out)] {
        let what = format!("slow API, 1,000 in flight {what}");
        report.beside_baseline(&what, Unit::PerSecond, rate, "what is possible", possible(1_000));
    }
    Ok(())
}
