//! MCP over stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::report::{Report, Unit, alternate, percentile, seconds};
use crate::setup::{Setup, memory};
use crate::upstream::LAST_WORD;

const IN_FLIGHT: usize = 16;
const ROUNDS: usize = 7;
/// Each timed loop runs this long, or at least three times.
const SPAN: Duration = Duration::from_millis(400);

/// A process that ends when this is dropped.
pub struct Server(pub Child);

impl Server {
    /// Asks the process to end, and waits until it has.
    pub fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.0), Signal::TERM)?;
        let status = self.0.wait()?;
        ensure!(status.success(), "a server ended with {status}");
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub fn is_success(reply: &[u8], expected: &str) -> bool {
    let holds = |text: &str| memchr::memmem::find(reply, text.as_bytes()).is_some();
    holds(expected) && holds("\"result\"") && !holds("\"isError\":true")
}

pub struct Client {
    pub server: Server,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    sent: u64,
}

/// A request without its id, and what its reply must hold.
pub struct Exchange(String, String);

impl Exchange {
    pub fn expecting(self, expected: &str) -> Self {
        Self(self.0, expected.to_owned())
    }
}

pub fn call(tool: &str, arguments: Value) -> Exchange {
    Exchange(
        format!(r#""method":"tools/call","params":{}"#, json!({"name": tool, "arguments": arguments})),
        LAST_WORD.to_owned(),
    )
}

pub fn list(expected: &str) -> Exchange {
    Exchange(r#""method":"tools/list","params":{}"#.to_owned(), expected.to_owned())
}

impl Client {
    /// Starts a server and gets its first result. Wassette answers before its tools and their permissions have loaded.
    pub fn start(mut command: Command, first: &Exchange) -> Result<Self> {
        let mut server = Server(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        let (input, output) = (server.0.stdin.take().context("stdin")?, server.0.stdout.take().context("stdout")?);
        let mut client =
            Self { server, input, output: BufReader::with_capacity(1 << 20, output), line: Vec::new(), sent: 0 };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
        client.exchange(&Exchange(format!(r#""method":"initialize","params":{hello}"#), "serverInfo".to_owned()))?;
        client.input.write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")?;
        let patience = Instant::now() + Duration::from_secs(5);
        while let Err(error) = client.exchange(first) {
            ensure!(Instant::now() < patience, "{command:?}: {error}");
            std::thread::sleep(Duration::from_micros(500));
        }
        Ok(client)
    }

    fn send(&mut self, exchange: &Exchange) -> Result<()> {
        self.sent += 1;
        Ok(self.input.write_all(format!("{{\"jsonrpc\":\"2.0\",\"id\":{},{}}}\n", self.sent, exchange.0).as_bytes())?)
    }

    fn read_reply(&mut self) -> Result<()> {
        loop {
            self.line.clear();
            if self.output.read_until(b'\n', &mut self.line)? == 0 {
                bail!("the server closed its output");
            }
            if memchr::memmem::find(&self.line, b"\"id\":").is_some() {
                return Ok(());
            }
        }
    }

    fn receive(&mut self, exchange: &Exchange) -> Result<()> {
        self.read_reply()?;
        ensure!(is_success(&self.line, &exchange.1), "wrong reply: {:.300}", String::from_utf8_lossy(&self.line));
        Ok(())
    }

    /// The result of a request, for the caller to check.
    pub fn result_of(&mut self, exchange: &Exchange) -> Result<Value> {
        self.send(exchange)?;
        self.read_reply()?;
        let mut reply: Value = serde_json::from_slice(&self.line)?;
        ensure!(reply["result"].is_object(), "no result: {reply}");
        Ok(reply["result"].take())
    }

    pub fn exchange(&mut self, exchange: &Exchange) -> Result<()> {
        self.send(exchange)?;
        self.receive(exchange)
    }

    pub fn latency(&mut self, exchange: &Exchange) -> Result<f64> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < 3 || start.elapsed() < SPAN {
            times.push(seconds(|| self.exchange(exchange))?);
        }
        Ok(percentile(times, 50))
    }

    /// Calls a second over `calls` calls, from the first request to the last reply.
    pub fn rate(&mut self, exchange: &Exchange, in_flight: usize, calls: usize) -> Result<f64> {
        let start = Instant::now();
        for step in 0..calls + in_flight {
            if step >= in_flight {
                self.receive(exchange)?;
            }
            if step < calls {
                self.send(exchange)?;
            }
        }
        Ok(calls as f64 / start.elapsed().as_secs_f64())
    }

    fn throughput(&mut self, exchange: &Exchange) -> Result<f64> {
        let (start, before) = (Instant::now(), self.sent);
        (0..IN_FLIGHT).try_for_each(|_| self.send(exchange))?;
        while start.elapsed() < SPAN {
            self.receive(exchange)?;
            self.send(exchange)?;
        }
        (0..IN_FLIGHT).try_for_each(|_| self.receive(exchange))?;
        Ok((self.sent - before) as f64 / start.elapsed().as_secs_f64())
    }
}

const SIZES: [(&str, usize); 3] = [("100 B", 100), ("100 KB", 100_000), ("10 MB", 10_000_000)];

/// Time to the first result, latency, throughput and peak memory of `main`, which may differ by side, then the latency of each of `more`.
fn compare<const MORE: usize>(
    report: &mut Report,
    peer: &str,
    command: impl Fn(usize) -> Result<Command>,
    (name, main): (&str, impl Fn(usize) -> Exchange),
    more: [(String, Exchange); MORE],
) -> Result<()> {
    let [ours, theirs] = alternate(ROUNDS, |side| {
        let (main, start) = (main(side), Instant::now());
        let mut client = Client::start(command(side)?, &main)?;
        let mut figures = [0.0; 8];
        let first = start.elapsed().as_secs_f64();
        figures[..4].copy_from_slice(&[
            first,
            client.latency(&main)?,
            client.throughput(&main)?,
            memory(client.server.0.id(), "VmHWM")?,
        ]);
        for (figure, (_, exchange)) in figures[4..].iter_mut().zip(&more) {
            *figure = client.latency(exchange)?;
        }
        Ok(figures)
    })?;
    let rows = [
        ("first result", Unit::Seconds),
        ("latency", Unit::Seconds),
        ("16 in flight", Unit::PerSecond),
        ("peak memory", Unit::Mebibytes),
    ];
    let rows = rows
        .map(|(figure, unit)| (format!("{name}, {figure}"), unit))
        .into_iter()
        .chain(more.map(|(what, _)| (what, Unit::Seconds)));
    rows.enumerate()
        .for_each(|(at, (what, unit))| report.beside_peer(&format!("stdio: {what}"), unit, ours[at], peer, theirs[at]));
    Ok(())
}

pub fn components(setup: &Setup, report: &mut Report) -> Result<()> {
    let origin = &setup.upstream.origin;
    let ours = || setup.serve_whole(&["probe.wasm", "--no-prefix", "--allow-net", origin]);
    let command =
        |side| if side == 0 { ours() } else { setup.wassette("components", &["run", "--disable-builtin-tools"]) };
    let echo = |size: usize| call("echo", json!({"text": "x".repeat(size) + LAST_WORD}));
    let fetch = || call("fetch", json!({"authority": origin.trim_start_matches("http://")}));
    let [_, larger @ ..] = SIZES.map(|(name, size)| (format!("echo of {name}"), echo(size)));
    compare(report, "Wassette", command, ("echo of 100 B", |_| echo(100)), larger)?;
    compare(report, "Wassette", command, ("1 KB GET", |_| fetch()), [])?;

    let [[exporting], [quiet]] = alternate(21, |side| {
        let mut command = ours()?;
        command.envs((side == 0).then_some(("OTEL_EXPORTER_OTLP_ENDPOINT", origin)));
        Ok([Client::start(command, &fetch())?.latency(&fetch())?])
    })?;
    report.beside_baseline("stdio: 1 KB GET with OTLP export", Unit::Seconds, exporting, "without", quiet);
    Ok(())
}

/// A write through a generated tool, with the audit log on and off.
pub fn audited_post(setup: &Setup, report: &mut Report) -> Result<()> {
    setup.write("unaudited.yaml", "audit: {enabled: false}")?;
    let post = call("add_record", json!({"name": "station 0000001", "owner": "ann", "note": "x".repeat(100)}));
    let [[audited], [plain]] = alternate(21, |side| {
        let flags = ["--no-prefix", "--allow-net", &setup.upstream.origin, "--secret", "key=env:API_KEY"];
        let mut command = setup.greentic(&["serve", "writable.json"])?;
        command.args(flags).args((side == 1).then_some("--bindings=unaudited.yaml"));
        Ok([Client::start(command, &post)?.latency(&post)?])
    })?;
    let logged = crate::setup::checked(&mut setup.greentic(&["audit", "--since", "1m"])?, "writable__add_record");
    logged.map(|_| report.beside_baseline("stdio: POST with the audit log", Unit::Seconds, audited, "without", plain))
}

pub fn descriptions(setup: &Setup, report: &mut Report) -> Result<()> {
    let serving = |file: &'static str, origin: &str| {
        let flags = ["--no-prefix", "--allow-net", origin, "--secret", "key=env:API_KEY", "--bindings", "tls.yaml"]
            .map(str::to_owned);
        move |side| {
            let mut ours = setup.serve_whole(&[file])?;
            ours.args(&flags);
            Ok(if side == 0 { ours } else { setup.fastmcp(&["serve", file]) })
        }
    };
    let get = |size: usize| call("get_data", json!({"size": size}));
    let (origin, tls_origin) = (&setup.upstream.origin, &setup.upstream.tls_origin);
    let sized = SIZES.map(|(name, size)| (format!("API reply of {name}"), get(size)));
    compare(report, "FastMCP", serving("small.json", origin), ("API reply of 1 KB", |_| get(1_000)), sized)?;
    compare(report, "FastMCP", serving("secure.json", tls_origin), ("the same over TLS", |_| get(1_000)), [])?;
    let list = ("listing 1,000 tools".to_owned(), list("update_record_999"));
    compare(report, "FastMCP", serving("large.json", origin), ("API of 1,000 operations", |_| get(1_000)), [list])
}

/// One remote MCP server behind a proxy, over HTTP and as a child process.
pub fn proxies(setup: &Setup, report: &mut Report) -> Result<()> {
    let serve_probe = ["serve", "probe.wasm", "--no-prefix", "--max-result", "off"];
    let (_remote, url) =
        crate::http_clients::listen(|address| setup.greentic(&[&serve_probe[..], &["--http", address]].concat()))?;
    let program = setup.greentic(&[])?.get_program().to_string_lossy().into_owned();
    let servers = [
        json!({"name": "remote", "transport": "http", "endpoint": url, "network": {"allow": [url.trim_end_matches("/mcp")]}}),
        json!({"name": "child", "transport": "stdio", "command": program, "args": serve_probe,
               "env": {"passthrough": ["GREENTIC_HOME"]}, "cwd": setup.path("")}),
    ];
    setup.write("remote.json", json!({"mcp": {"servers": servers}}).to_string())?;
    let ours = |server: &str| setup.serve_whole(&[server, "--no-prefix", "--bindings", "remote.json"]);
    let arguments = json!({"text": LAST_WORD});
    let echo = |_| call("echo", arguments.clone());
    let beside_fastmcp = |side| if side == 0 { ours("mcp:remote") } else { Ok(setup.fastmcp(&["proxy", &url])) };
    compare(report, "FastMCP", beside_fastmcp, ("proxied echo", echo), [])?;

    let wrapped = |side| match side {
        0 => echo(side),
        _ => call("probe_invoke_tool", json!({"tool_name": "echo", "tool_input": arguments})),
    };
    let child = [&[program.as_str()], &serve_probe[..]].concat();
    for (name, server, target) in [
        ("proxied echo", "mcp:remote", &[url.as_str(), "--auth", "explicit-headers"][..]),
        ("echo of a child", "mcp:child", &child),
    ] {
        let theirs = || setup.mcp_compressor(&[&["--server-name", "probe", "--"], target].concat());
        compare(
            report,
            "mcp-compressor",
            |side| if side == 0 { ours(server) } else { Ok(theirs()) },
            (name, wrapped),
            [],
        )?;
    }

    // `cat` on each side of the child only copies bytes, so no proxy can be quicker.
    let [[ours], [relay]] = alternate(7, |side| {
        let mut relay = Command::new("sh");
        relay.args(["-c", r#"cat | "$@" | cat"#, "sh"]).args(&child).current_dir(setup.path(""));
        relay.envs(setup.greentic(&[])?.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Ok([Client::start(if side == 0 { ours("mcp:child")? } else { relay }, &echo(0))?.latency(&echo(0))?])
    })?;
    report.beside_baseline("stdio: echo of a child, latency", Unit::Seconds, ours, "a bare relay", relay);
    Ok(())
}
