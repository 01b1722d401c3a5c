//! MCP over Streamable HTTP, stateless and with JSON replies on both sides.

use std::cell::Cell;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::FutureExt;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

use crate::report::{Report, Unit, alternate};
use crate::setup::Setup;
use crate::stdio::{Server, is_success};
use crate::upstream::LAST_WORD;

pub const SPAN: Duration = Duration::from_millis(700);

/// Starts a server on a free port of loopback, and gives its URL.
pub fn listen(command: impl FnOnce(&str) -> Result<Command>) -> Result<(Server, String)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let server = Server(command(&address)?.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    let patience = Instant::now() + Duration::from_secs(20);
    while TcpStream::connect(&address).is_err() {
        ensure!(Instant::now() < patience, "a server did not start");
        std::thread::sleep(Duration::from_millis(20));
    }
    // Wassette listens before its tools and their permissions have loaded.
    std::thread::sleep(Duration::from_millis(300));
    Ok((server, format!("http://{address}/mcp")))
}

type Request = http::Request<Full<Bytes>>;

pub fn address_of(url: &str) -> &str {
    url.trim_start_matches("http://").trim_end_matches("/mcp")
}

pub fn tool_call(url: &str, tool: &str, arguments: &Value) -> Result<Request> {
    let body =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}});
    let request =
        http::Request::post("/mcp").header("host", address_of(url)).header("content-type", "application/json");
    let request =
        request.header("accept", "application/json, text/event-stream").header("mcp-protocol-version", "2025-06-18");
    Ok(request.body(Full::new(Bytes::from(body.to_string())))?)
}

pub fn calls_per_second(url: &str, connections: usize, tool: &str, arguments: &Value, expected: &str) -> Result<f64> {
    requests_per_second(url, connections, SPAN, &tool_call(url, tool, arguments)?, |reply| is_success(reply, expected))
}

/// Each connection repeats `request` for `span`.
pub fn requests_per_second(
    url: &str,
    connections: usize,
    span: Duration,
    request: &Request,
    is_right: impl Fn(&[u8]) -> bool,
) -> Result<f64> {
    let start = Instant::now();
    let sent = send_repeatedly(url, connections, request, |_| start.elapsed() < span, is_right)?;
    Ok(sent as f64 / start.elapsed().as_secs_f64())
}

/// Each connection repeats `request` while `goes_on`, which is told how many have been sent. Gives that number at the end.
pub fn send_repeatedly(
    url: &str,
    connections: usize,
    request: &Request,
    goes_on: impl Fn(usize) -> bool,
    is_right: impl Fn(&[u8]) -> bool,
) -> Result<usize> {
    send_in_turn(url, connections, std::slice::from_ref(request), goes_on, is_right)
}

/// As [`send_repeatedly`], where each request that is sent is the next of `requests`.
pub fn send_in_turn(
    url: &str,
    connections: usize,
    requests: &[Request],
    goes_on: impl Fn(usize) -> bool,
    is_right: impl Fn(&[u8]) -> bool,
) -> Result<usize> {
    let (address, sent) = (address_of(url), Cell::new(0));
    let connection = async || -> Result<()> {
        let stream = tokio::net::TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let socket = stream.as_fd().try_clone_to_owned()?;
        let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        while goes_on(sent.get()) {
            let request = &requests[sent.replace(sent.get() + 1) % requests.len()];
            sender.ready().await?;
            let body = sender.send_request(request.clone()).await?.into_body();
            let reply = whole_reply(body, &socket).await?;
            ensure!(is_right(&reply), "wrong reply: {:.300}", String::from_utf8_lossy(&reply));
        }
        Ok(())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let all: futures::stream::FuturesUnordered<_> = (0..connections).map(|_| connection()).collect();
    runtime.block_on(futures::TryStreamExt::try_collect::<()>(all))?;
    Ok(sent.get())
}

/// A server that streams its reply without `TCP_NODELAY` waits 40 ms for each acknowledgement, which says nothing about
/// its speed. So the client acknowledges at once whenever it has to wait for more of a stream.
async fn whole_reply(body: Incoming, socket: &OwnedFd) -> Result<Bytes> {
    let is_streamed = body.size_hint().exact().is_none();
    let mut whole = body.collect();
    let acknowledging = std::future::poll_fn(|context| {
        let poll = whole.poll_unpin(context);
        #[cfg(target_os = "linux")]
        if is_streamed && poll.is_pending() {
            rustix::net::sockopt::set_tcp_quickack(socket, true).ok();
        }
        poll
    });
    Ok(acknowledging.await?.to_bytes())
}

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let origin = &setup.upstream.origin;
    let ours =
        |address: &str| setup.serve_whole(&["probe.wasm", "--no-prefix", "--allow-net", origin, "--http", address]);
    let flags = [
        "serve",
        "--streamable-http",
        "--disable-builtin-tools",
        "--legacy-sessions",
        "false",
        "--json-response",
        "true",
    ];
    let servers = [
        listen(ours)?,
        listen(|address| setup.wassette("components", &[&flags[..], &["--bind-address", address]].concat()))?,
    ];
    let echo = |size: usize| json!({"text": "x".repeat(size) + LAST_WORD});
    let fetch = json!({"authority": origin.trim_start_matches("http://")});
    for (what, tool, arguments) in
        [("echo of 100 B", "echo", echo(100)), ("echo of 100 KB", "echo", echo(100_000)), ("1 KB GET", "fetch", fetch)]
    {
        for (connections, noun) in [(1, "connection"), (64, "connections")] {
            let [[ours], [theirs]] = alternate(3, |side| {
                Ok([calls_per_second(&servers[side].1, connections, tool, &arguments, LAST_WORD)?])
            })?;
            report.beside_peer(
                &format!("HTTP: {what}, {connections} {noun}"),
                Unit::PerSecond,
                ours,
                "Wassette",
                theirs,
            );
        }
    }

    let pinned = |cores: &str| {
        listen(|address| {
            let (inner, mut command) = (ours(address)?, Command::new("taskset"));
            command.args(["-c", cores]).arg(inner.get_program()).args(inner.get_args()).current_dir(setup.path(""));
            command.env("GREENTIC_HOME", setup.path("home"));
            Ok(command)
        })
    };
    let servers = [pinned("0,1")?, pinned("0")?];
    let [[two], [one]] =
        alternate(3, |side| Ok([calls_per_second(&servers[side].1, 8, "work", &json!({"millions": 5}), "done")?]))?;
    report.beside_baseline("HTTP: a compute-bound tool on two cores", Unit::PerSecond, two, "one core", one);
    Ok(())
}
