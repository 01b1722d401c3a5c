//! A tunnel the long way round: through tinyproxy, which demands a login, and nginx with TLS, to two replicas.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use xtask::daemon::{Daemon, free_ports};

use super::replicas::{TOKEN, call};
use super::{Bench, nginx, proxy};

const TUNNEL_TOKEN: &str = "a-token-for-the-tunnel";
/// nginx closes a silent link after this long, so the link lasts only by its pings, which are ten seconds apart.
const PROXY_TIMEOUT: Duration = Duration::from_secs(13);
const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(bench: &Bench) -> Result<()> {
    let [proxy_port, tls_port, first_port, second_port] = free_ports()?;
    let bound = json!({"name": "lab", "transport": "tunnel", "auth": {"bearer": {"env": "TUNNEL_TOKEN"}}});
    fs_err::write(bench.path("outer.json"), json!({"mcp": {"servers": [bound]}}).to_string())?;
    let replica = |port: u16| {
        let mut serve = bench.greentic();
        serve.args("serve --bindings outer.json --max-result off --token env:TOKEN --http".split(' '));
        serve.arg(port.to_string()).env("TOKEN", TOKEN).env("TUNNEL_TOKEN", TUNNEL_TOKEN);
        Daemon::listening(serve).map(|(daemon, _)| daemon)
    };
    let (first, _second) = (replica(first_port)?, replica(second_port)?);
    nginx::make_certificates(bench)?;
    let _nginx = nginx::start(bench, tls_port, &balancer(tls_port, [first_port, second_port]))?;
    let _proxy = proxy::start(bench, proxy_port, tls_port)?;

    let network = json!({
        "proxy": format!("http://{}@127.0.0.1:{proxy_port}", proxy::LOGIN),
        "ca_file": "server.pem",
        "client_cert": "client.pem",
        "client_key": {"file": "client.key"},
    });
    fs_err::write(bench.path("inner.json"), json!({"network": network}).to_string())?;
    let guest = bench.guest("lab")?;
    let inner = |prefix: &str| {
        let mut serve = bench.greentic();
        serve.arg("serve").arg(&guest).args("--no-prefix --bindings inner.json --tunnel-token env:TOKEN".split(' '));
        serve.arg(format!("--tunnel=wss://localhost:{tls_port}{prefix}/tunnel/lab")).env("TOKEN", TUNNEL_TOKEN);
        serve
    };
    let refusal = String::from_utf8(inner("/no-upgrade").stdin(Stdio::null()).output()?.stderr)?;
    ensure!(refusal.contains("pass on the Upgrade and Connection headers"), "the inner host said: {refusal}");

    let log = bench.path("inner.log");
    let mut inner = Daemon::spawn(inner("").stderr(std::fs::File::create(&log)?))?;
    wait_for(&log, "connected to 2 replicas", 1)?;
    let echo_at_both = |text: &str| {
        [first_port, second_port].into_iter().try_for_each(|port| {
            let echoed = call(SocketAddr::from(([127, 0, 0, 1], port)), 1, "echo", json!({"text": text}))?;
            ensure!(echoed["text"] == text, "the replica on port {port} gave another result");
            Ok(())
        })
    };
    echo_at_both(&"é".repeat(2 << 20))?;
    std::thread::sleep(PROXY_TIMEOUT + Duration::from_secs(1));
    ensure!(!fs_err::read_to_string(&log)?.contains("lost"), "an idle link did not last");

    drop(first);
    let _first = replica(first_port)?;
    wait_for(&log, "connected to 2 replicas", 2)?;
    echo_at_both("again")?;
    ensure!(inner.terminate()?.success(), "the inner host did not stop cleanly");
    wait_for(&bench.path("proxy.log"), &format!("CONNECT localhost:{tls_port}"), 3)?;
    println!(" both replicas are reached by one URL, when idle and after a kill too");
    Ok(())
}

/// It demands a client certificate. Under `/no-upgrade` it has nginx's default settings, which pass no WebSocket.
fn balancer(port: u16, [first, second]: [u16; 2]) -> String {
    format!(
        "upstream replicas {{ server 127.0.0.1:{first} fail_timeout=1s; server 127.0.0.1:{second}; }}
         server {{
           listen 127.0.0.1:{port} ssl http2;
           ssl_certificate server.pem; ssl_certificate_key server.key;
           ssl_client_certificate ca.pem; ssl_verify_client on;
           location /no-upgrade/ {{ proxy_pass http://replicas/; proxy_set_header Host $http_host; }}
           location /tunnel/ {{
             proxy_pass http://replicas; proxy_http_version 1.1; proxy_read_timeout {}s;
             proxy_set_header Host $http_host; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;
           }}
         }}",
        PROXY_TIMEOUT.as_secs()
    )
}

fn wait_for(log: &Path, text: &str, times: usize) -> Result<()> {
    let started = Instant::now();
    while fs_err::read_to_string(log)?.matches(text).count() < times {
        ensure!(started.elapsed() < PATIENCE, "waited in vain for {text:?} in:\n{}", fs_err::read_to_string(log)?);
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
