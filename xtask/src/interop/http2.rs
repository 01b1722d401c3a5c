//! Calls through nginx, which speaks HTTP/2 and demands a client certificate.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::ops::Range;
use std::sync::{Arc, Barrier, Mutex};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::replicas::{TOKEN, call};
use super::{Bench, nginx};
use xtask::daemon::{Daemon, free_ports};

const AT_ONCE: usize = 100;
/// The second server closes each connection after this many requests, with others on their way.
const REQUESTS_PER_CONNECTION: usize = 40;
const WRITES_EACH: usize = 5;

pub fn run(bench: &Bench) -> Result<()> {
    let ([port, closing_port], backend) = (free_ports()?, Backend::start()?);
    nginx::make_certificates(bench)?;
    let servers = format!(
        "ssl_certificate server.pem; ssl_certificate_key server.key;
         ssl_client_certificate ca.pem; ssl_verify_client on;
         add_header x-seen '$server_protocol $ssl_client_s_dn $http_x_team $connection';
         server {{ listen 127.0.0.1:{port} ssl http2; location / {{ proxy_pass http://{0}; }} }}
         server {{
           listen 127.0.0.1:{closing_port} ssl http2; keepalive_requests {REQUESTS_PER_CONNECTION};
           location / {{ proxy_pass http://{0}; }}
         }}",
        backend.address
    );
    let _nginx = nginx::start(bench, closing_port, &servers)?;
    let (guest, [origin, closing]) =
        (bench.guest("lab")?, [port, closing_port].map(|it| format!("https://localhost:{it}")));
    let mut network = json!({"allow": [origin, closing], "ca_file": "server.pem"});
    let said = bench.call(&guest, "http", &json!({"url": origin}), &json!({"network": network}), &[])?;
    ensure!(said.contains("No required SSL certificate"), "nginx did not refuse a call with no certificate: {said}");

    (network["client_cert"], network["client_key"]) = (json!("client.pem"), json!({"file": "client.key"}));
    let bindings = json!({"network": network, "headers": {"X-Team": "platform"}, "limits": {"max_retries": 0}});
    fs_err::write(bench.path("bindings.json"), bindings.to_string())?;
    let mut serve = bench.greentic();
    serve.arg("serve").arg(&guest).args(["--http", "0", "--token", "env:TOKEN", "--bindings", "bindings.json"]);
    serve.env("TOKEN", TOKEN);
    let (_greentic, url) = Daemon::listening(serve)?;
    let address = url.trim_start_matches("http://").trim_end_matches("/mcp").parse()?;

    let seen = from_each_client(address, 0..1, |_| json!({"url": format!("{origin}/together")}))?;
    let is_right = |seen: &String| seen.starts_with("HTTP/2.0 CN=tools platform ");
    ensure!(seen.len() == 1 && seen.iter().all(is_right), "nginx saw {seen:?}");
    println!(" {AT_ONCE} calls at once over one connection, with a client certificate");

    let write = |id| json!({"url": format!("{closing}/write/{id}"), "method": "POST"});
    let connections = from_each_client(address, 0..WRITES_EACH, write)?.len();
    let mut writes = backend.received.lock().expect("the backend does not panic").clone();
    writes.retain(|line| line.starts_with("POST"));
    let counts = [writes.len(), BTreeSet::from_iter(&writes).len()];
    ensure!(counts == [AT_ONCE * WRITES_EACH; 2], "the backend got [writes, distinct writes] = {counts:?}");
    ensure!(connections > 1, "nginx closed no connection");
    println!(" {} writes over {connections} connections that nginx closed, none lost or repeated", writes.len());
    Ok(())
}

/// Has [`AT_ONCE`] clients each make a call for every round, and returns the distinct things that nginx saw.
fn from_each_client(
    address: SocketAddr,
    rounds: Range<usize>,
    arguments: impl Fn(usize) -> Value + Sync,
) -> Result<BTreeSet<String>> {
    let seen = |id| {
        let reply = call(address, id, "http", arguments(id))?;
        reply["headers"]["x-seen"].as_str().map(str::to_owned).with_context(|| format!("call {id} got {reply}"))
    };
    let client = |number| rounds.clone().map(|round| seen(round * AT_ONCE + number)).collect::<Result<Vec<_>>>();
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..AT_ONCE).map(|number| scope.spawn(move || client(number))).collect();
        let all = clients.into_iter().map(|client| client.join().expect("a client does not panic"));
        Ok(all.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}

/// The server behind nginx. It answers no request for `/together` until [`AT_ONCE`] of them are waiting.
struct Backend {
    address: SocketAddr,
    /// The first line of each request.
    received: Arc<Mutex<Vec<String>>>,
}

impl Backend {
    fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let backend = Self { address: listener.local_addr()?, received: Arc::default() };
        let (received, together) = (backend.received.clone(), Arc::new(Barrier::new(AT_ONCE)));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (received, together) = (received.clone(), together.clone());
                std::thread::spawn(move || {
                    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                    if head.first().is_some_and(|line| line.contains("/together")) {
                        together.wait();
                    }
                    received.lock().expect("the backend does not panic").extend(head.into_iter().next());
                    stream.write_all(b"HTTP/1.0 200 OK\r\ncontent-length: 0\r\n\r\n")
                });
            }
        });
        Ok(backend)
    }
}
