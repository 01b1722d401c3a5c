//! A generated tool over HTTP, beside a compiled server that has no sandbox, and beside nginx, which only passes the
//! API's own request on and so shows the limit.

use std::process::Command;

use anyhow::Result;
use http_body_util::Full;
use serde_json::json;

use crate::http_clients::{SPAN, calls_per_second, listen, requests_per_second};
use crate::report::{Report, Unit, alternate};
use crate::setup::Setup;
use crate::stdio::Server;
use crate::upstream::LAST_WORD;

pub const PEER: &str = "rmcp-openapi-server";

/// Our server for a description, and the peer's.
pub fn servers(setup: &Setup, file: &str, origin: &str) -> Result<[(Server, String); 2]> {
    let flags = [file, "--no-prefix", "--allow-net", origin, "--secret", "key=env:API_KEY", "--http"];
    Ok([
        listen(|address| setup.serve_whole(&[&flags[..], &[address]].concat()))?,
        listen(|address| Ok(setup.rmcp_openapi(file, origin, address)))?,
    ])
}

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let origin = &setup.upstream.origin;
    let (_nginx, nginx_url) = listen(|address| nginx(setup, address))?;
    let record = json!({"name": "station 0000001", "owner": "ann", "note": "x".repeat(1_000)});
    let plain = |method: &str, path: &str, body: String| {
        http::Request::builder().method(method).uri(path).header("host", "api").body(Full::new(body.into()))
    };
    let jobs = [
        (
            "GET of 1 KB",
            "small.json",
            "get_data",
            json!({"size": 1_000}),
            plain("GET", "/data?size=1000", String::new())?,
        ),
        (
            "GET of 100 KB",
            "small.json",
            "get_data",
            json!({"size": 100_000}),
            plain("GET", "/data?size=100000", String::new())?,
        ),
        ("POST of 1 KB", "writable.json", "add_record", record.clone(), plain("POST", "/records", record.to_string())?),
    ];
    for (what, file, tool, arguments, plain) in jobs {
        let servers = servers(setup, file, origin)?;
        for (connections, noun) in [(1, "connection"), (64, "connections")] {
            // The peer takes a body as one argument.
            let arguments = [
                &arguments,
                &if plain.method() == "POST" { json!({"request_body": arguments}) } else { arguments.clone() },
            ];
            let is_whole = |reply: &[u8]| memchr::memmem::find(reply, LAST_WORD.as_bytes()).is_some();
            let [[ours], [theirs], [limit]] = alternate(5, |side| {
                Ok([match servers.get(side) {
                    Some((_, url)) => calls_per_second(url, connections, tool, arguments[side], LAST_WORD)?,
                    None => requests_per_second(&nginx_url, connections, SPAN, &plain, is_whole)?,
                }])
            })?;
            let what = format!("HTTP: generated {what}, {connections} {noun}");
            report.beside_peer(&what, Unit::PerSecond, ours, PEER, theirs);
            report.beside_baseline(&what, Unit::PerSecond, ours, "nginx alone", limit);
        }
    }
    Ok(())
}

/// It runs as one process, so that it ends when that process is killed.
fn nginx(setup: &Setup, address: &str) -> Result<Command> {
    let api = setup.upstream.origin.trim_start_matches("http://");
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path nginx;"));
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; keepalive_requests 10000000; {}
           upstream api {{ server {api}; keepalive 128; keepalive_requests 10000000; }}
           server {{ listen {address}; location / {{
             proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ''; proxy_buffers 16 16k; }} }} }}",
        folders.join(" ")
    );
    setup.write("nginx.conf", settings)?;
    let mut command = setup.command("nginx", &["-e", "stderr", "-c", "nginx.conf", "-p"]);
    command.arg(setup.path("")).env("PATH", std::env::var("PATH")? + ":/usr/sbin");
    Ok(command)
}
