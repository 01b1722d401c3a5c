//! Clients that show the protocol as it is on the wire.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Api, Project, json_reply};

/// Only so that a test which has gone wrong fails and does not hang.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) fn message(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub(crate) fn call(id: u64, tool: &str, arguments: Value) -> Value {
    message(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

pub(crate) fn initialize(revision: &str, capabilities: Value) -> Value {
    let client = json!({"name": "test", "version": "1"});
    message(0, "initialize", json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": client}))
}

/// The same request under revision 2026-07-28, from a client that can show forms.
pub(crate) fn stateless(mut request: Value) -> Value {
    request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
    request
}

/// The text blocks of a reply's result.
#[track_caller]
/// The headers in which a stateless request repeats parts of its body. Any other request has none.
pub(crate) fn stateless_headers(body: &Value) -> impl Iterator<Item = (&str, &str)> {
    let version = body["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
    let repeated = [
        ("mcp-protocol-version", version),
        ("mcp-method", body["method"].as_str()),
        ("mcp-name", body["params"]["name"].as_str()),
    ];
    repeated.into_iter().filter_map(move |(name, value)| Some((name, version.and(value)?)))
}

pub(crate) fn text(reply: &Value) -> String {
    let blocks = reply["result"]["content"].as_array().unwrap_or_else(|| panic!("no content in {reply}"));
    blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let pause = Duration::from_millis(20);
    let mut tries = 0..PATIENCE.as_millis() / pause.as_millis();
    assert!(tries.any(|_| is_so() || (std::thread::sleep(pause), false).1), "it never came about that {what}");
}

fn lines(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        BufReader::new(stream).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    receiver
}

/// An API that answers no request until it is released, which keeps a call in flight.
pub(crate) struct Held {
    pub(crate) api: Api,
    release: std::sync::mpsc::Sender<()>,
}

impl Held {
    pub(crate) fn start() -> Self {
        let (release, released) = channel();
        let released = Arc::new(Mutex::new(released));
        let api =
            Api::start(move |_| json_reply(json!(released.lock().unwrap().recv().map_or("dropped", |()| "released"))));
        Self { api, release }
    }

    /// A call of the `lab` guest to this API.
    pub(crate) fn call(&self, id: u64) -> Value {
        call(id, "lab__http", json!({"url": self.api.url("/")}))
    }

    pub(crate) fn wait_for_request(&self) {
        eventually("the call reached the API", || !self.api.requests().is_empty());
    }

    pub(crate) fn release(&self) {
        self.release.send(()).unwrap();
    }
}

/// A running `greentic serve`.
pub(crate) struct Served {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
    /// Such as `127.0.0.1:40123`, over HTTP.
    pub(crate) address: String,
}

impl Served {
    pub(crate) fn of(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, stderr) = (lines(child.stdout.take().unwrap()), lines(child.stderr.take().unwrap()));
        Self { stdin: child.stdin.take(), child, stdout, stderr, address: String::new() }
    }

    /// Before any handshake.
    pub(crate) fn start(project: &Project, args: &[&str]) -> Self {
        Self::of(project.command("greentic").arg("serve").args(args))
    }

    /// After the handshake of 2025-11-25, as a client that can show forms.
    pub(crate) fn stdio(project: &Project, args: &[&str]) -> Self {
        let mut served = Self::start(project, args);
        served.ask(initialize("2025-11-25", json!({"elicitation": {}})));
        served
    }

    pub(crate) fn http(project: &Project, args: &[&str]) -> Self {
        let mut served = Self::start(project, &[&["--http", "127.0.0.1:0"], args].concat());
        served.address = served.says("listening on").split('/').nth(2).unwrap().to_owned();
        served
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    pub(crate) fn send(&mut self, line: impl std::fmt::Display) {
        self.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Every line of stdout must be a message.
    #[track_caller]
    pub(crate) fn receive(&self) -> Value {
        let line = self.stdout.recv_timeout(PATIENCE);
        serde_json::from_str(
            &line.unwrap_or_else(|_| panic!("no message: {:#?}", Vec::from_iter(self.stderr.try_iter()))),
        )
        .unwrap()
    }

    /// The next message that is not a notification.
    #[track_caller]
    pub(crate) fn ask(&mut self, request: Value) -> Value {
        self.send(request);
        std::iter::repeat_with(|| self.receive()).find(|message| message.get("id").is_some()).unwrap()
    }

    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask(call(1, tool, arguments))
    }

    /// Without `read_result`, which every server lists unless its bound is off.
    #[track_caller]
    pub(crate) fn tool_names(&mut self) -> Vec<String> {
        self.listed_names().into_iter().filter(|name| name != "read_result").collect()
    }

    #[track_caller]
    pub(crate) fn listed_names(&mut self) -> Vec<String> {
        let reply = self.ask(message(1, "tools/list", json!({})));
        reply["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Waits for a line of stderr that holds `text`.
    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> String {
        let mut before = Vec::new();
        while let Ok(line) = self.stderr.recv_timeout(PATIENCE) {
            if line.contains(text) {
                return line;
            }
            before.push(line);
        }
        panic!("stderr lacks {text:?}: {before:#?}");
    }

    /// The lines that `says` has not read, once the process has ended.
    pub(crate) fn rest_of_stderr(&self) -> String {
        self.stderr.iter().collect::<Vec<_>>().join("\n")
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn peak_mebibytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        kibibytes.unwrap().parse::<u64>().unwrap() >> 10
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes stdin. Gives the exit code and the messages that were not yet received.
    pub(crate) fn finish(&mut self) -> (Option<i32>, Vec<String>) {
        self.stdin = None;
        (self.child.wait().unwrap().code(), self.stdout.iter().collect())
    }

    /// As HTTP/1.0, so that a stream is not chunked.
    pub(crate) fn open(&self, start: &str, headers: &[(&str, &str)], body: &str) -> TcpStream {
        let length = body.len().to_string();
        let usual = [
            ("host", self.address.as_str()),
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
            ("content-length", &length),
        ];
        let all = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name)).chain(headers);
        let head: String = all.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(format!("{start} HTTP/1.0\r\n{head}\r\n{body}").as_bytes()).unwrap();
        stream
    }

    pub(crate) fn get(&self, path: &str, headers: &[(&str, &str)]) -> Response {
        self.open(&format!("GET {path}"), headers, "").into()
    }

    /// Adds the headers that a stateless request needs, unless `headers` has them.
    pub(crate) fn begin_post(&self, body: &Value, headers: &[(&str, &str)]) -> TcpStream {
        let repeated = stateless_headers(body);
        let all =
            repeated.filter(|(name, _)| headers.iter().all(|(given, _)| given != name)).chain(headers.iter().copied());
        self.open("POST /mcp", &all.collect::<Vec<_>>(), &body.to_string())
    }

    pub(crate) fn post(&self, body: &Value, headers: &[(&str, &str)]) -> Response {
        self.begin_post(body, headers).into()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// A response whose head has been read.
pub(crate) struct Response {
    pub(crate) status: u16,
    headers: Vec<String>,
    body: BufReader<TcpStream>,
}

impl From<TcpStream> for Response {
    fn from(stream: TcpStream) -> Self {
        let mut body = BufReader::new(stream);
        let headers: Vec<_> = body.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        Self { status: headers[0].split(' ').nth(1).unwrap().parse().unwrap(), headers, body }
    }
}

impl Response {
    pub(crate) fn header(&self, name: &str) -> Option<String> {
        self.headers.iter().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(": ")?.to_owned()))
    }

    /// The JSON body, or the next event.
    #[track_caller]
    pub(crate) fn message(&mut self) -> Value {
        let mut lines = self.body.by_ref().lines().map(Result::unwrap);
        lines.find_map(|line| serde_json::from_str(line.trim_start_matches("data: ")).ok()).expect("a message")
    }

    /// Waits for the server to end the stream.
    #[track_caller]
    pub(crate) fn ends(mut self) {
        let started = std::time::Instant::now();
        // A stream that stays open is never silent for long enough to time out.
        while self.body.read_line(&mut String::new()).unwrap() > 0 {
            assert!(started.elapsed() < PATIENCE, "the stream stayed open");
        }
    }

    /// The message of the error that comes with `status`.
    #[track_caller]
    pub(crate) fn refusal(mut self, status: u16) -> String {
        let message = self.message();
        assert_eq!(self.status, status, "{message}");
        message["error"]["message"].as_str().unwrap().to_owned()
    }
}
