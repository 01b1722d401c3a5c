//! Sends one request to a model, and reads its reply, streamed or whole.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::StreamExt;
use greentic_builtin::{authorize, status_failure};
use greentic_catalog::{
    AGENT, Attempt, CHAT, CallContext, CallPolicy, Checkpoint, Entry, Failure, FailureKind, Outcome, Schema, Tool,
    ToolList, ToolSource, Trace, async_trait,
};
use greentic_egress::{Gate, Session};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Request};
use serde_json::{Value, json};
use sse_stream::SseStream;
use url::Url;

use crate::Reply;

/// The time limit of a request, unless the operator sets another. A model takes far longer than a tool.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

static TOOL: LazyLock<Arc<Tool>> = LazyLock::new(|| Arc::new(Tool::new(CHAT, "", Schema::open())));

pub struct Endpoint {
    gate: Arc<Gate>,
    url: Url,
    secret: Option<String>,
}

/// The tool source behind one request.
struct Exchange {
    endpoint: Endpoint,
    /// Pieces of the reply are reported in the caller's span, not in that of one attempt.
    trace: Trace,
}

impl Endpoint {
    /// `base` is a URL such as `https://api.openai.com/v1`, and `secret` is the name of the secret that holds the key.
    pub fn new(gate: Arc<Gate>, base: &str, secret: Option<String>) -> Result<Self, Failure> {
        let mut url = Url::parse(base).map_err(|cause| {
            Failure::new(FailureKind::InvalidArguments, format!("`endpoint` is not a URL: {cause}"))
                .hint("it looks like https://api.openai.com/v1")
        })?;
        let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
        url.set_path(&format!("{path}/chat/completions"));
        Ok(Self { gate, url, secret })
    }

    /// Sends `request`, the body of a chat completion. The text of the reply is also reported to the context's trace as it arrives.
    pub async fn complete(
        self,
        request: &Value,
        checkpoint: Checkpoint,
        context: &CallContext,
    ) -> Result<Reply, Failure> {
        let policy = self.gate.grant().call_policy(CallPolicy { timeout: DEFAULT_TIMEOUT, ..CallPolicy::default() });
        let exchange = Exchange { endpoint: self, trace: context.trace.clone() };
        let entry = Entry::new(AGENT, Arc::new(exchange)).with_policy(policy).behind(checkpoint);
        serde_json::from_value(entry.call(&TOOL, request, context).await?.into_payload()).map_err(unreadable)
    }
}

#[async_trait]
impl ToolSource for Exchange {
    async fn tools(&self) -> Result<Arc<ToolList>, Failure> {
        Ok(Arc::new([TOOL.clone()].into_iter().collect()))
    }

    async fn call(&self, _: &Tool, request: &Value, attempt: &Attempt) -> Result<Outcome, Failure> {
        let session = self.endpoint.gate.open(attempt);
        let mut result = self.send(&session, request).await.map(|reply| Outcome::json(json!(reply)));
        session.scrub(&mut result);
        result
    }
}

impl Exchange {
    async fn send(&self, session: &Session, body: &Value) -> Result<Reply, Failure> {
        let mut url = self.endpoint.url.clone();
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(secret) = &self.endpoint.secret {
            // Azure wants its key in a header of its own, which the operator's grant can name.
            let place = self.endpoint.gate.grant().secret(secret).and_then(|granted| granted.places.first().cloned());
            authorize(session, secret, place, None, &mut url, &mut headers).await?;
        }
        let mut request = Request::post(url.as_str()).body(body.to_string().into()).map_err(unreadable)?;
        *request.headers_mut() = headers;
        let (parts, body) = session.send(request).await?.into_parts();
        if !parts.status.is_success() {
            let origin = url.origin().ascii_serialization();
            return Err(status_failure(&origin, parts.status, &String::from_utf8_lossy(&body.bytes().await?)));
        }
        let mut reply = Reply::default();
        if !parts.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            let whole: Value = serde_json::from_slice(&body.bytes().await?).map_err(unreadable)?;
            reply.add(&whole, "message", &self.trace)?;
            return whole["choices"][0].get("message").map(|_| reply).ok_or_else(|| unreadable("it holds no message"));
        }
        let (mut events, mut is_whole) = (SseStream::new(body), false);
        // It is read to its end, so that a recording is saved and the connection can be used again.
        while let Some(event) = events.next().await {
            match event.map_err(unreadable)?.data.as_deref().map(str::trim) {
                None | Some("") => {}
                Some("[DONE]") => is_whole = true,
                Some(data) => reply.add(&serde_json::from_str(data).map_err(unreadable)?, "delta", &self.trace)?,
            }
        }
        // Half a reply must not pass for the whole, nor half a call be made.
        if is_whole || reply.finish_reason.is_some() { Ok(reply) } else { Err(unreadable("it broke off")) }
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Tool, format!("the model's reply cannot be read: {cause}"))
}
