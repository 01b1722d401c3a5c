//! A cluster behind nginx, which demands TLS, a client certificate and an API key as a hosted one does.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use xtask::daemon::{Daemon, free_ports};

use super::api;
use super::fleet::{Fleet, PRIVATE};
use crate::interop::nginx;

pub fn run(fleet: &mut Fleet<'_>) -> Result<()> {
    let ([port, own_port, unused], key) = (free_ports()?, format!("{PRIVATE}-temporal-key"));
    make_certificates(fleet)?;
    let servers = format!(
        "server {{
           listen 127.0.0.1:{port} ssl http2;
           ssl_certificate server.pem; ssl_certificate_key server.key; ssl_client_certificate ca.pem; ssl_verify_client on;
           location / {{ if ($http_authorization != 'Bearer {key}') {{ return 401; }} grpc_pass grpc://{}; }}
         }}",
        fleet.temporal.address()
    );
    let _nginx = nginx::start(fleet.bench, port, &servers)?;
    fleet.temporal.cli(&["operator", "namespace", "create", "--namespace", "team"])?;
    let serve = |flags: &str| {
        // With a store of its own, so that only this server can carry out its run.
        let mut serve = fleet.greentic("alone");
        serve.env_remove("GREENTIC_DATABASE").env("KEY", &key).env("WRONG", "wrong");
        serve.args(["serve", "shop", "--bindings", "bindings.json", "--http", &own_port.to_string(), "--temporal"]);
        serve.args(flags.split(' '));
        serve
    };

    let (plain, tls) = (fleet.temporal.address(), format!("https://127.0.0.1:{port}"));
    let mutual = format!("{tls} --temporal-ca ca.pem --temporal-cert client.pem --temporal-key file:client.key");
    for (flags, said) in [
        (format!("{mutual} --temporal-api-key env:WRONG"), "--temporal-api-key or"),
        (format!("{mutual} --temporal-api-key env:UNSET"), "UNSET"),
        (format!("{mutual} --temporal-api-key {key}"), "--temporal-api-key: "),
        (format!("{tls} --temporal-api-key env:KEY"), "check --temporal-ca"),
        (format!("{tls} --temporal-ca ca.pem --temporal-api-key env:KEY"), "--temporal-cert"),
        (format!("https://{plain}"), "write http://"),
        (format!("http://{plain} --temporal-ca ca.pem"), "leave out http://"),
        (format!("{plain} --temporal-namespace absent"), "create the namespace"),
        (format!("{plain} --temporal-queue it's"), "cannot name a task queue"),
        (format!("me:{key}@{plain}"), "is not an address"),
        (format!("127.0.0.1:{unused} --strict"), "cannot reach Temporal"),
    ] {
        // A server that wrongly starts would never end.
        let (mut refused, log) = (serve(&flags), fleet.bench.path("refused.log"));
        let has_started = Daemon::on_port(refused.stderr(std::fs::File::create(&log)?), own_port).is_ok();
        let printed = fs_err::read_to_string(log)?;
        ensure!(
            !has_started && printed.contains(said) && !printed.contains(&key),
            "--temporal {flags} said: {printed}"
        );
    }

    let mut admitted =
        serve(&format!("{mutual} --temporal-api-key env:KEY --temporal-namespace team --temporal-queue shop"));
    let _server = Daemon::on_port(admitted.stderr(std::fs::File::create(fleet.bench.path("admitted.log"))?), own_port)?;
    let (_, report) = api::read(api::open(own_port, "POST /flows/ping", &[], &json!({"name": "tls"}))?)?;
    ensure!(report["status"] == "Success", "the run over TLS came to {report}");
    let id = format!("shop:run:{}:0", report["session_id"].as_str().unwrap_or_default());
    fleet.temporal.cli(&["workflow", "describe", "--namespace", "team", "--workflow-id", &id]).map(drop)
}

/// Makes `ca.pem`, and the `server.pem` and `client.pem` that it issues, each with its `.key`.
fn make_certificates(fleet: &Fleet<'_>) -> Result<()> {
    let issued = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    [("ca", ""), ("server", issued), ("client", issued)].into_iter().try_for_each(|(name, issuer)| {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let words = format!("{request} -subj /CN={name} -keyout {name}.key -out {name}.pem {issuer}");
        let output = fleet.bench.inside(Command::new("openssl")).args(words.split_whitespace()).output()?;
        ensure!(output.status.success(), "openssl {words} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    })
}
