//! Calls through tinyproxy, which demands a login, to nginx.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Bench, nginx};
use xtask::daemon::{Daemon, free_ports};

pub const LOGIN: &str = "ann:letmein-4f1c";

/// Starts tinyproxy on `port`. It allows CONNECT only to `tls_port`, and writes `proxy.log`.
pub fn start(bench: &Bench, port: u16, tls_port: u16) -> Result<Daemon> {
    let configuration = format!(
        "Listen 127.0.0.1\nPort {port}\nTimeout 60\nBasicAuth {}\nConnectPort {tls_port}\nLogFile \"{}\"\n",
        LOGIN.replace(':', " "),
        bench.path("proxy.log").display()
    );
    fs_err::write(bench.path("proxy.conf"), configuration)?;
    let mut tinyproxy = bench.inside(Command::new("tinyproxy"));
    Daemon::on_port(tinyproxy.args(["-d", "-c", "proxy.conf"]).stdout(Stdio::null()), port)
        .context("install it with `apt-get install tinyproxy-bin`")
}

pub fn run(bench: &Bench) -> Result<()> {
    let [proxy_port, plain_port, tls_port, closed_port] = free_ports()?;
    nginx::make_certificates(bench)?;
    let servers = format!(
        "server {{
           listen 127.0.0.1:{plain_port}; listen 127.0.0.1:{tls_port} ssl http2;
           ssl_certificate server.pem; ssl_certificate_key server.key;
           return 200 '$request_method $request_uri $server_protocol login=$http_proxy_authorization;';
         }}"
    );
    let _nginx = nginx::start(bench, tls_port, &servers)?;
    let _proxy = start(bench, proxy_port, tls_port)?;

    let (guest, proxy) = (bench.guest("lab")?, format!("http://127.0.0.1:{proxy_port}"));
    let post = |origin: &str, mut network: Value| {
        (network["allow"], network["ca_file"]) = (json!([origin]), json!("server.pem"));
        let arguments = json!({"url": format!("{origin}/a?b=c"), "method": "POST", "body": "text"});
        let said = bench.call(&guest, "http", &arguments, &json!({"network": network}), &[("LOGIN", LOGIN)])?;
        ensure!(!said.contains("letmein"), "the proxy's password is shown: {said}");
        Ok(said)
    };
    let expect = |said: String, wanted: &str| {
        ensure!(said.contains(wanted), "expected {wanted:?}, and got: {said}");
        Ok(())
    };
    let with_login = |login: &str| json!({"proxy": proxy.replace("//", &format!("//{login}@"))});
    let (plain, tls) = (format!("http://127.0.0.1:{plain_port}"), format!("https://localhost:{tls_port}"));
    for (origin, protocol) in [(&plain, "HTTP/1.1"), (&tls, "HTTP/2.0")] {
        let reply = format!("POST /a?b=c {protocol} login=;");
        expect(post(origin, with_login(LOGIN))?, &reply)?;
        expect(post(origin, json!({"proxy": proxy, "proxy_auth": {"env": "LOGIN"}}))?, &reply)?;
        expect(post(origin, json!({"proxy": proxy}))?, "the proxy needs a valid USER:PASSWORD")?;
    }
    expect(post(&tls, with_login("ann:letmein-wrong"))?, "the proxy needs a valid USER:PASSWORD")?;
    expect(post(&format!("https://localhost:{closed_port}"), with_login(LOGIN))?, "answered 403")?;

    let log = fs_err::read_to_string(bench.path("proxy.log"))?;
    for request in [format!("POST {plain}/a?b=c"), format!("CONNECT localhost:{tls_port}")] {
        ensure!(log.contains(&request), "tinyproxy never saw {request}:\n{log}");
    }
    println!(" plain HTTP and CONNECT, with and without the login");
    Ok(())
}
