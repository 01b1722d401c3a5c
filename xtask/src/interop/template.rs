//! A project from `greentic new`, built outside the checkout in both of the ways that its README gives.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Bench;
use crate::shell;

const TOKEN: &str = "token-of-the-template-suite";

pub fn run(bench: &Bench) -> Result<()> {
    let origin = start_api()?;
    build_and_run(bench, &origin, "plain-tool", &["build", "--target", "wasm32-wasip2"])?;
    if !shell::cargo().args(["component", "--version"]).output()?.status.success() {
        println!(" skipped `cargo component build`: cargo-component is not on PATH");
        return Ok(());
    }
    build_and_run(bench, &origin, "component-tool", &["component", "build"])
}

/// Each way has a project of its own, so that the flow cannot run the other's component.
fn build_and_run(bench: &Bench, origin: &str, name: &str, build: &[&str]) -> Result<()> {
    println!(" cargo {}", build.join(" "));
    shell::output(bench.greentic().args(["new", name]))?;
    let mut cargo = shell::cargo();
    cargo.args(build).arg("--quiet").current_dir(bench.path(name)).env_remove("CARGO_TARGET_DIR");
    shell::run(&mut cargo)?;

    let grant = json!({
        "network": {"allow": [origin]},
        "env": {"set": {"MCP_BASE_URL": origin}},
        "secrets": {"GITHUB_TOKEN": {"env": "TOKEN", "origins": [origin]}},
    });
    fs_err::write(bench.path("bindings.json"), grant.to_string())?;
    let flags = ["--bindings", "bindings.json", "--input", r#"{"owner": "ada", "name": "engine"}"#];
    let printed = shell::output(bench.greentic().args(["run", name]).args(flags).env("TOKEN", TOKEN))?;
    ensure!(printed.trim_end() == "ada/engine has 1843 stars", "the flow printed {printed:?}");
    Ok(())
}

/// Knows one repository, and shows it only to the bearer of the token.
fn start_api() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let origin = format!("http://{}", listener.local_addr()?);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let expected = ["GET /repos/ada/engine HTTP/1.1".to_owned(), format!("authorization: Bearer {TOKEN}")];
            let (status, body) = match expected.iter().all(|line| head.contains(line)) {
                true => ("200 OK", json!({"full_name": "ada/engine", "stargazers_count": 1843}).to_string()),
                false => ("404 Not Found", String::new()),
            };
            let length = body.len();
            write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}").ok();
        }
    });
    Ok(origin)
}
