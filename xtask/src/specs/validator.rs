//! A second opinion: Stoplight's Prism, as a mock server on loopback, judges each request against the description.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::shell;

const VERSION: &str = "5.14.2";

/// Prism serves paths without their base, so requests are generated for this one, which is then taken off.
/// It has a path, since an origin alone would keep the path of a description that names no host.
pub const BASE_URL: &str = "https://api.invalid/base";

pub fn check(description: &Path, tools: &[Value]) -> Result<String> {
    let prism = Prism::start(description)?;
    let (mut accepted, mut controls, mut refusals) = (0, 0, String::new());
    for tool in tools {
        for call in tool["calls"].as_array().into_iter().flatten() {
            match prism.objection(call)? {
                None => accepted += 1,
                Some(objection) => refusals += &format!("\n{}: {objection}", tool["tool"]),
            }
            controls += usize::from(prism.objection(&emptied(call))?.is_some());
        }
    }
    ensure!(refusals.is_empty(), "Prism refused requests:{refusals}");
    ensure!(controls > 0, "Prism also accepted every request with its query and body taken out, so it proves nothing");
    Ok(format!("Prism accepted {accepted} requests, and refused {controls} of them once emptied"))
}

/// The request with no query and no body, as a control.
fn emptied(call: &Value) -> Value {
    let url = call["url"].as_str().and_then(|url| url.split('?').next());
    json!({"method": call["method"], "url": url, "headers": call["headers"], "body_base64": ""})
}

struct Prism {
    process: Child,
    address: SocketAddr,
}

impl Prism {
    fn start(description: &Path) -> Result<Self> {
        let folder = shell::target_dir().join(format!("prism-{VERSION}"));
        let program = folder.join("node_modules/.bin/prism");
        if !program.exists() {
            let mut npm = Command::new("npm");
            npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]).arg(&folder);
            shell::run(npm.arg(format!("@stoplight/prism-cli@{VERSION}")))?;
        }
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = Command::new(program);
        command.args(["mock", "--multiprocess=false", "--cors=false", "--host", "127.0.0.1", "--port"]);
        command.arg(address.port().to_string()).arg(description).stdout(Stdio::null());
        let mut prism = Self { process: command.spawn().context("cannot start Prism")?, address };
        for _ in 0..1200 {
            if TcpStream::connect(address).is_ok() {
                return Ok(prism);
            }
            ensure!(prism.process.try_wait()?.is_none(), "Prism cannot read the description");
            std::thread::sleep(Duration::from_millis(100));
        }
        anyhow::bail!("Prism did not start in two minutes")
    }

    /// Prism answers a valid request with the operation's first success, and any other with an error.
    fn objection(&self, call: &Value) -> Result<Option<String>> {
        let text = |key| call[key].as_str().with_context(|| format!("a call has no `{key}`"));
        let body = STANDARD.decode(text("body_base64")?)?;
        let target = text("url")?.trim_start_matches(BASE_URL);
        let mut head = format!("{} {target} HTTP/1.1\r\nhost: {}\r\n", text("method")?, self.address);
        for (name, value) in call["headers"].as_object().into_iter().flatten() {
            if name != "content-length" {
                head += &format!("{name}: {}\r\n", value.as_str().unwrap_or_default());
            }
        }
        head += &format!("content-length: {}\r\nconnection: close\r\n\r\n", body.len());
        let (mut stream, mut reply) = (TcpStream::connect(self.address)?, Vec::new());
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        stream.write_all(&[head.as_bytes(), &body].concat())?;
        stream.read_to_end(&mut reply)?;

        let reply = String::from_utf8_lossy(&reply);
        let violations = reply.lines().find_map(|line| line.strip_prefix("sl-violations: "));
        let violations = violations.filter(|list| list.contains(r#""location":["request""#));
        let succeeded = reply.starts_with("HTTP/1.1 2") || reply.starts_with("HTTP/1.1 3");
        let summary =
            || format!("{} {}", reply.lines().next().unwrap_or_default(), reply.lines().last().unwrap_or_default());
        Ok(violations.map(str::to_owned).or_else(|| (!succeeded).then(summary)))
    }
}

impl Drop for Prism {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
