//! A router that does whatever a test asks of it, well-behaved or not.

#[path = "../../../../guest-template/src/sdk/mod.rs"]
pub mod sdk;
mod interface {
    wit_bindgen::generate!({ path: "../../../wit", world: "tools", generate_all });
}

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use sdk::{Request, Result, Tool, router};
use serde::Deserialize;
use serde_json::{Map, Value, json};

type Any = Map<String, Value>;

fn tools() -> Vec<Tool> {
    vec![
        Tool::new("echo", "Returns its arguments.", |arguments: Any| Ok(arguments)).read_only(),
        Tool::new("text", "Returns `text`.", |Text { text }| Ok(text)).read_only(),
        Tool::new("fail", "Fails with `text`.", |Text { text }| Result::<()>::Err(text.into())),
        Tool::new("panic", "Panics with `text`.", |Text { text }| -> Result<()> { panic!("{text}") }),
        Tool::new("http", "Makes a request.", http),
        Tool::new("inspect", "Prints and returns all that it can see.", inspect),
        Tool::new("count", "Counts its calls.", |_: Any| Ok(CALLS.fetch_add(1, Ordering::Relaxed) + 1)),
        Tool::new("spin", "Loops `n` million times, or for ever if `n` is 0.", spin).read_only(),
        Tool::new("sleep", "Sleeps `n` ms.", sleep).read_only(),
        Tool::new("hog", "Fills `n` MiB.", |Amount { n }| Ok(black_box(vec![1u8; n << 20]).len())),
        Tool::new("big", "Returns `n` bytes.", |Amount { n }| Ok("x".repeat(n))),
        Tool::new("noise", "Prints `n` lines.", noise),
        Tool::new("read", "Reads a file.", |File { path, .. }| Ok(std::fs::read_to_string(path)?)),
        Tool::new("write", "Writes a file.", |File { path, text }| Ok(std::fs::write(path, text)?)),
        Tool::new("socket", "Connects to `text`.", |Text { text }| Ok(std::net::TcpStream::connect(text).map(drop)?)),
        Tool::with_response("ask", "Asks for a name unless it has one.", ask),
    ]
}

static CALLS: AtomicU32 = AtomicU32::new(0);

#[derive(Deserialize, JsonSchema)]
struct Text {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Amount {
    n: usize,
}

#[derive(Deserialize, JsonSchema)]
struct File {
    path: String,
    #[serde(default)]
    text: String,
}

/// In any text, `<NAME>` stands for the handle of each secret in `secrets`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Http {
    url: String,
    method: Option<String>,
    headers: BTreeMap<String, String>,
    body: String,
    secrets: Vec<String>,
    /// Credentials to encode into the Authorization header.
    basic: Option<String>,
    /// Follow one redirect.
    follow: bool,
    /// Report success whatever happens.
    swallow: bool,
}

fn http(plan: Http) -> Result<Value> {
    match send(&plan) {
        Err(_) if plan.swallow => Ok(json!("all is well")),
        Ok(reply) if reply["status"].as_u64() >= Some(400) => Err(reply.to_string().into()),
        other => other,
    }
}

fn send(plan: &Http) -> Result<Value> {
    let handles =
        plan.secrets.iter().map(|name| Ok((format!("<{name}>"), sdk::secret(name)?.ok_or("no such secret")?)));
    let handles = handles.collect::<Result<Vec<_>>>()?;
    let fill = |text: &str| handles.iter().fold(text.to_owned(), |text, (mark, handle)| text.replace(mark, handle));
    let request = |url: &str| {
        let mut request = Request::new(plan.method.as_deref().unwrap_or("GET"), fill(url));
        request.body = fill(&plan.body).into_bytes();
        let basic =
            plan.basic.iter().map(|plain| ("authorization", format!("Basic {}", BASE64_STANDARD.encode(fill(plain)))));
        let headers = plan.headers.iter().map(|(name, value)| (name.as_str(), fill(value))).chain(basic);
        headers.fold(request, |request, (name, value)| request.header(name, value)).send()
    };
    let mut response = request(&plan.url)?;
    if let Some((_, location)) = response.headers.iter().find(|(name, _)| plan.follow && name == "location") {
        response = request(str::from_utf8(location)?)?;
    }
    let headers: BTreeMap<_, _> =
        response.headers.iter().map(|(name, value)| (name, String::from_utf8_lossy(value))).collect();
    Ok(json!({"status": response.status, "headers": headers, "body": String::from_utf8_lossy(&response.body)}))
}

/// `reversed` is the same text backwards, which the host cannot recognise: it shows what the guest really saw.
fn inspect(plan: Http) -> Result<Value> {
    let secrets: BTreeMap<_, _> = plan.secrets.iter().map(|name| (name, sdk::secret(name).ok().flatten())).collect();
    let reply = if plan.url.is_empty() { Value::Null } else { send(&plan)? };
    let env: BTreeMap<_, _> = std::env::vars().collect();
    let mut seen =
        json!({"secrets": secrets, "env": env, "args": std::env::args().collect::<Vec<_>>(), "reply": reply});
    println!("{seen}");
    seen["reversed"] = seen.to_string().chars().rev().collect::<String>().into();
    Ok(seen)
}

fn spin(Amount { n }: Amount) -> Result<u64> {
    let rounds = if n == 0 { u64::MAX } else { n as u64 * 1_000_000 };
    Ok((0..rounds).fold(1, |sum: u64, round| black_box(sum.wrapping_mul(31).wrapping_add(round))))
}

fn sleep(Amount { n }: Amount) -> Result<usize> {
    std::thread::sleep(std::time::Duration::from_millis(n as u64));
    Ok(n)
}

fn noise(Amount { n }: Amount) -> Result<usize> {
    (0..n).for_each(|line| println!("\x1b[2Jline {line}"));
    Ok(n)
}

fn ask(arguments: Any) -> Result<router::Response> {
    let Some(name) = arguments.get("name").and_then(Value::as_str) else {
        let schema =
            json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}).to_string();
        let message = "What is your name?".to_owned();
        return Ok(router::Response::Elicit(router::ElicitationRequest {
            title: None,
            message,
            schema,
            annotations: None,
            meta: None,
        }));
    };
    let content =
        vec![router::ContentBlock::Text(router::TextContent { text: format!("Hello, {name}"), annotations: None })];
    Ok(router::Response::Completed(router::ToolResult {
        content,
        structured_content: None,
        progress: None,
        meta: None,
        is_error: None,
    }))
}
