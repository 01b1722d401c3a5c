//! Our client against the protocol's reference server, on all three transports, and the official client
//! against that server through us.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Bench;
use super::peers::Peers;
use crate::shell;
use xtask::daemon::Daemon;

pub fn run(bench: &Bench) -> Result<()> {
    let peers = Peers::install()?;
    let script = peers.script("server-everything");
    let mut add = bench.inside(peers.command(bench.program()));
    shell::run(add.args(["server", "add", "stdio", "--", "node"]).arg(&script))?;
    check(bench, &peers, "stdio")?;
    for (transport, path) in [("streamableHttp", "/mcp"), ("sse", "/sse")] {
        let mut start = peers.command("node");
        start.args(["--import", "./loopback.js"]).arg(&script).arg(transport);
        let (_server, origin) = Daemon::listening(start)?;
        shell::run(bench.greentic().args([
            "server",
            "add",
            transport,
            &format!("{origin}{path}"),
            "--allow-net",
            &origin,
        ]))?;
        check(bench, &peers, transport)?;
    }
    Ok(())
}

fn check(bench: &Bench, peers: &Peers, server: &str) -> Result<()> {
    for (tool, arguments, place, expected) in [
        ("echo", json!({"message": "Zoë\n"}), "/payload", json!("Echo: Zoë\n")),
        ("get-sum", json!({"a": 2, "b": 3}), "/payload", json!("The sum of 2 and 3 is 5.")),
        ("get-structured-content", json!({"location": "Chicago"}), "/payload/temperature", json!(36)),
        ("get-tiny-image", json!({}), "/content/1/mimeType", json!("image/png")),
        ("get-resource-links", json!({"count": 1}), "/content/1/type", json!("resource_link")),
        ("get-resource-reference", json!({}), "/content/1/resource/mimeType", json!("text/plain")),
        ("get-annotated-message", json!({"messageType": "error"}), "/content/0/annotations/priority", json!(1)),
        ("trigger-long-running-operation", json!({"duration": 0.1, "steps": 2}), "/ok", json!(true)),
    ] {
        let mut call = bench.inside(peers.command(bench.program()));
        let output = call
            .args(["call", &format!("mcp:{server}#{tool}"), "--json", "--args", &arguments.to_string()])
            .output()?;
        let result: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            result.pointer(place) == Some(&expected),
            "{tool} over {server} lacks {expected} at {place}: {result}\n{said}"
        );
    }
    let mut client = bench.inside(peers.command("node"));
    shell::run(client.arg(peers.folder.join("proxied.js")).arg(bench.program()).arg(server))?;
    Ok(())
}
