//! A model's reply, put together from the pieces of a stream.

use greentic_catalog::{Failure, FailureKind, Notice, Trace};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// How many tool calls one reply may hold.
const MAX_CALLS: usize = 128;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub finish_reason: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ToolCall {
    /// The number by which later pieces of the stream find this call.
    #[serde(skip)]
    index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Gemini wants its thought signatures back.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    extra_content: Value,
}

impl Reply {
    /// Adds a whole `message`, or one `delta` of a stream.
    pub(crate) fn add(&mut self, chunk: &Value, part: &str, trace: &Trace) -> Result<(), Failure> {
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
    pub fn to_message(&self) -> Value {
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
    pub fn parsed(&self) -> serde_json::Result<Value> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }
}
