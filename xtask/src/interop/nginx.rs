//! Starting nginx, and making the certificates that it and its clients use.

use std::process::Command;

use anyhow::{Result, ensure};

use super::Bench;
use xtask::daemon::Daemon;

/// `servers` is the inside of the `http` block, and listens on `port` of 127.0.0.1.
pub fn start(bench: &Bench, port: u16, servers: &str) -> Result<Daemon> {
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).join(" ");
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {{}}
         http {{ access_log off; {temporary} {servers} }}"
    );
    fs_err::write(bench.path("nginx.conf"), configuration)?;
    let mut nginx = Command::new("nginx");
    nginx.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH")?));
    Daemon::on_port(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(bench.path("")), port)
}

/// Makes `server.pem` and `client.pem`, each with its `.key`, by the commands that the usual guides give. The server's
/// is self-signed, and the client's is issued by `ca.pem`.
pub fn make_certificates(bench: &Bench) -> Result<()> {
    let request = "req -newkey rsa:2048 -nodes";
    for words in [
        format!("{request} -x509 -days 2 -subj /CN=localhost -keyout server.key -out server.pem"),
        format!("{request} -x509 -days 2 -subj /CN=issuer -keyout ca.key -out ca.pem"),
        format!("{request} -subj /CN=tools -keyout client.key -out client.csr"),
        "x509 -req -days 2 -in client.csr -CA ca.pem -CAkey ca.key -set_serial 1 -out client.pem".to_owned(),
    ] {
        let output = bench.inside(Command::new("openssl")).args(words.split(' ')).output()?;
        ensure!(output.status.success(), "openssl {words} failed: {}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(())
}
