//! One request to an OpenAI-compatible chat endpoint. It is a tool of the component `agent`, so that it takes the
//! catalog's path for its deadline, retries and events.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::StreamExt;
use greentic_builtin::{authorize, status_failure};
use greentic_catalog::{
    AGENT, Attempt, CHAT, CallContext, CallPolicy, Checkpoint, Entry, Failure, FailureKind, Notice, Outcome, Retry,
    Schema, Tool, ToolList, ToolSource, Trace, async_trait,
};
use greentic_egress::{Gate, Session};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Request};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sse_stream::SseStream;
use url::Url;

use crate::state::invalid;

/// Unless the operator sets another. A model takes far longer than a tool.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// In one reply.
const MAX_CALLS: usize = 128;

static TOOL: LazyLock<Arc<Tool>> = LazyLock::new(|| Arc::new(Tool::new(CHAT, "", Schema::open())));

pub(super) struct Model {
    gate: Arc<Gate>,
    url: Url,
    secret: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) text: String,
    pub(super) calls: Vec<ToolCall>,
    pub(super) finish_reason: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ToolCall {
    /// The stream's name for it, by which later pieces find it.
    #[serde(skip)]
    index: Option<u64>,
    pub(super) id: String,
    pub(super) name: String,
    pub(super) arguments: String,
    /// Gemini wants its thought signatures back.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    extra_content: Value,
}

struct Exchange {
    gate: Arc<Gate>,
    url: Url,
    secret: Option<String>,
    /// The round's, which pieces of the reply belong to.
    trace: Trace,
}

impl Model {
    pub(super) fn new(gate: Arc<Gate>, endpoint: &str, secret: Option<String>) -> Result<Self, Failure> {
        let not_a_url = |cause| {
            invalid(format!("`endpoint` is not a URL: {cause}")).hint("it looks like https://api.openai.com/v1")
        };
        let mut url = Url::parse(endpoint).map_err(not_a_url)?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
        url.set_path(&format!("{base}/chat/completions"));
        Ok(Self { gate, url, secret })
    }

    pub(super) async fn complete(
        &self,
        request: &Value,
        retry: Option<Retry>,
        checkpoint: &Checkpoint,
        context: &CallContext,
    ) -> Result<Reply, Failure> {
        let trace = &context.trace;
        let policy = self.gate.grant().call_policy(CallPolicy { timeout: DEFAULT_TIMEOUT, ..CallPolicy::default() });
        let exchange = Exchange {
            gate: self.gate.clone(),
            url: self.url.clone(),
            secret: self.secret.clone(),
            trace: trace.clone(),
        };
        let entry = Entry::new(AGENT, Arc::new(exchange)).with_policy(policy).behind(checkpoint.clone());
        let outcome = entry.call(&TOOL, request, &CallContext { retry, ..context.nested(trace) }).await?;
        serde_json::from_value(outcome.into_payload()).map_err(unreadable)
    }
}

#[async_trait]
impl ToolSource for Exchange {
    async fn tools(&self) -> Result<Arc<ToolList>, Failure> {
        Ok(Arc::new([TOOL.clone()].into_iter().collect()))
    }

    async fn call(&self, _: &Tool, request: &Value, attempt: &Attempt) -> Result<Outcome, Failure> {
        let session = self.gate.open(attempt);
        let mut result = self.send(&session, request).await.map(|reply| Outcome::json(json!(reply)));
        session.scrub(&mut result);
        result
    }
}

impl Exchange {
    async fn send(&self, session: &Session, body: &Value) -> Result<Reply, Failure> {
        let mut url = self.url.clone();
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(secret) = &self.secret {
            // Azure wants its key in a header of its own, which the operator's grant can name.
            let place = self.gate.grant().secret(secret).and_then(|granted| granted.places.first().cloned());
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

impl Reply {
    /// Adds a whole `message`, or one `delta` of a stream.
    fn add(&mut self, chunk: &Value, part: &str, trace: &Trace) -> Result<(), Failure> {
        if let Some(error) = chunk.get("error").filter(|error| !error.is_null()) {
            let cause = error["message"].as_str().map_or_else(|| error.to_string(), str::to_owned);
            return Err(Failure::new(FailureKind::Tool, format!("the model's server reports an error: {cause}")));
        }
        let choice = &chunk["choices"][0];
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason.to_owned());
        }
        for text in
            ["content", "refusal"].iter().filter_map(|key| choice[part][key].as_str()).filter(|text| !text.is_empty())
        {
            self.text += text;
            trace.notice(Notice::Delta { text });
        }
        choice[part]["tool_calls"]
            .as_array()
            .into_iter()
            .flatten()
            .try_for_each(|piece| self.add_call(piece, part == "message"))
    }

    fn add_call(&mut self, piece: &Value, is_whole: bool) -> Result<(), Failure> {
        let (index, id) = (piece["index"].as_u64(), piece["id"].as_str().unwrap_or_default());
        // Some servers give every call the same index, or none, and tell them apart by id alone.
        let continues = |call: &ToolCall| {
            !is_whole && call.index == index && (id.is_empty() || call.id.is_empty() || call.id == id)
        };
        let position = self.calls.iter().rposition(continues).unwrap_or(self.calls.len());
        if position == MAX_CALLS {
            return Err(Failure::new(
                FailureKind::Limit,
                format!("the model asks for more than {MAX_CALLS} calls at once"),
            ));
        }
        if position == self.calls.len() {
            self.calls.push(ToolCall { index, ..ToolCall::default() });
        }
        let call = &mut self.calls[position];
        if !id.is_empty() {
            id.clone_into(&mut call.id);
        }
        if let Some(name) = piece["function"]["name"].as_str().filter(|name| *name != call.name) {
            call.name += name;
        }
        match &piece["function"]["arguments"] {
            Value::Null => {}
            Value::String(text) => call.arguments += text,
            parsed => call.arguments = parsed.to_string(),
        }
        if let Some(extra) = piece.get("extra_content") {
            call.extra_content = extra.clone();
        }
        Ok(())
    }

    /// The reply as later requests repeat it.
    pub(super) fn to_message(&self) -> Value {
        let calls = self.calls.iter().map(|call| {
            // Servers parse these again, and refuse the whole conversation if they cannot.
            let arguments =
                call.parsed().ok().filter(Value::is_object).map_or("{}".to_owned(), |parsed| parsed.to_string());
            let mut message =
                json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}});
            if !call.extra_content.is_null() {
                message["extra_content"] = call.extra_content.clone();
            }
            message
        });
        json!({"role": "assistant", "content": Some(&self.text).filter(|text| !text.is_empty()), "tool_calls": calls.collect::<Value>()})
    }
}

impl ToolCall {
    pub(super) fn parsed(&self) -> serde_json::Result<Value> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }
}
