//! Two replicas behind nginx. One is stopped under load, and no call may be lost.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Bench, nginx};
use xtask::daemon::{Daemon, free_ports};

const CLIENTS: usize = 16;
const CALLS: usize = 3000;
pub const TOKEN: &str = "a-token-for-the-replicas";
const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(bench: &Bench) -> Result<()> {
    let guest = bench.guest("lab")?;
    let replica = |name| {
        let mut serve = bench.greentic();
        serve.arg("serve").arg(&guest).args([
            "--strict",
            "--http",
            "0",
            "--token",
            "env:TOKEN",
            "--allow-env",
            "REPLICA",
        ]);
        serve.env("TOKEN", TOKEN).env("REPLICA", name);
        Daemon::listening(serve)
    };
    let ((mut first, first_url), (_second, second_url)) = (replica("first")?, replica("second")?);
    let (_nginx, address) = start_nginx(bench, [&first_url, &second_url])?;
    let who_answers = || -> Result<Vec<String>> {
        let asked = (0..4).map(|id| Ok(call(address, id, "inspect", json!({}))?["env"]["REPLICA"].to_string()));
        Ok(asked.collect::<Result<std::collections::BTreeSet<_>>>()?.into_iter().collect())
    };
    ensure!(who_answers()?.len() == 2, "nginx does not use both replicas");

    let next = AtomicUsize::new(0);
    let load = || -> Result<()> {
        // Each call takes a while, so that the replica has some in flight when it is told to stop.
        std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|id| *id < CALLS).try_for_each(|id| {
            let slept =
                call(address, id, "sleep", json!({"n": id % 20})).with_context(|| format!("call {id} was lost"))?;
            ensure!(slept == id % 20, "call {id} got another call's result");
            Ok(())
        })
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(load)).collect();
        while next.load(SeqCst) < CALLS / 3 && !clients.iter().all(|client| client.is_finished()) {
            std::thread::sleep(Duration::from_millis(1));
        }
        let status = first.terminate()?;
        ensure!(status.success(), "the replica ended with {status}");
        clients.into_iter().try_for_each(|client| client.join().expect("a client does not panic"))
    })?;
    ensure!(who_answers()? == ["\"second\""], "the stopped replica still answers");
    println!(" {CALLS} calls from {CLIENTS} clients, none lost");
    Ok(())
}

/// With nginx's defaults for failures, under which it never repeats a POST that it has sent.
fn start_nginx(bench: &Bench, replicas: [&str; 2]) -> Result<(Daemon, SocketAddr)> {
    let [port] = free_ports()?;
    let address = SocketAddr::from(([127, 0, 0, 1], port));
    let [first, second] = replicas.map(|url| url.trim_start_matches("http://").trim_end_matches("/mcp"));
    let servers = format!(
        "upstream replicas {{ server {first}; server {second}; keepalive {CLIENTS}; }}
         server {{
           listen {address};
           location / {{ proxy_pass http://replicas; proxy_http_version 1.1; proxy_set_header Connection ''; }}
         }}"
    );
    Ok((nginx::start(bench, port, &servers)?, address))
}

/// The payload of one of the `lab` guest's tools.
pub fn call(address: SocketAddr, id: usize, tool: &str, arguments: Value) -> Result<Value> {
    let params = json!({"name": format!("lab__{tool}"), "arguments": arguments});
    let body = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string();
    let headers =
        format!("authorization: Bearer {TOKEN}\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("POST /mcp HTTP/1.0\r\nhost: {address}\r\n{headers}\r\n\r\n{body}").as_bytes())?;
    let response = std::io::read_to_string(stream)?;
    let payload = || {
        let reply: Value = serde_json::from_str(response.split_once("\r\n\r\n")?.1).ok()?;
        serde_json::from_str(reply["result"]["content"][0]["text"].as_str().filter(|_| reply["id"] == id)?).ok()
    };
    payload().with_context(|| format!("the response is {response:?}"))
}
