//! A remote server's results in the catalog's terms.

use greentic_catalog::{Answer, Content, Elicitation, Failure, Outcome, Schema, Tool};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::protocol::meta;

/// Lenient, since servers write `null` for what they lack.
pub(super) fn tool(mut listed: Value) -> Result<Tool, String> {
    let fields = listed.as_object_mut().ok_or("it is not an object")?;
    fields.retain(|_, value| !value.is_null());
    fields.entry("inputSchema").or_insert_with(|| Schema::open().value().clone());
    serde_json::from_value(listed).map_err(|error| error.to_string())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallResult {
    result_type: Option<String>,
    content: Option<Vec<Value>>,
    structured_content: Option<Value>,
    is_error: Option<bool>,
    #[serde(rename = "_meta")]
    meta: Option<Map<String, Value>>,
    input_requests: Option<Map<String, Value>>,
    request_state: Option<String>,
}

impl CallResult {
    /// The next round, if the call needs one.
    pub(super) fn round(&mut self) -> Option<Round> {
        (self.result_type.as_deref() == Some("input_required")).then(|| Round {
            open: self.input_requests.take().unwrap_or_default(),
            reply: Retry { input_responses: Map::new(), request_state: self.request_state.take() },
        })
    }

    pub(super) fn into_outcome(self) -> Result<Outcome, Failure> {
        // A kind of block that we do not know still reaches the caller, as text.
        let block = |block: &Value| Content::deserialize(block).unwrap_or_else(|_| Content::text(block.to_string()));
        let mut outcome = Outcome {
            content: self.content.iter().flatten().map(block).collect(),
            structured: self.structured_content,
            meta: self.meta.unwrap_or_default(),
            ..Outcome::default()
        };
        outcome.meta.retain(|key, _| !key.starts_with(meta::RESERVED));
        outcome.remove_summary();
        if self.is_error == Some(true) { Err(Failure::from_error_result(outcome)) } else { Ok(outcome) }
    }
}

/// What a call carries when it is made again with the input that the server asked for.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Retry {
    #[serde(skip_serializing_if = "Map::is_empty")]
    input_responses: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_state: Option<String>,
}

/// A server may ask several questions at once, and a caller is asked one at a time. This is each one's `state`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Round {
    open: Map<String, Value>,
    pub(super) reply: Retry,
}

impl Round {
    /// The round that `answer` belongs to, with one question fewer.
    pub(super) fn resumed(answer: Option<&Answer>) -> Self {
        let resume = || {
            let mut round: Self = serde_json::from_str(answer?.state.as_ref()?).ok()?;
            let key = round.open.keys().next()?.clone();
            round.open.shift_remove(&key);
            round.reply.input_responses.insert(key, json!({"action": "accept", "content": answer?.values}));
            Some(round)
        };
        resume().unwrap_or_default()
    }

    /// The first open question. The error is what the server asked for, if that is no form.
    pub(super) fn question(&self) -> Option<Result<Outcome, String>> {
        let (key, request) = self.open.iter().next()?;
        let (message, schema) = (&request["params"]["message"], &request["params"]["requestedSchema"]);
        if request["method"] != "elicitation/create" || !schema.is_object() {
            return Some(Err(request["method"].to_string()));
        }
        let question = Elicitation {
            title: Some(key.clone()),
            message: message.as_str().unwrap_or_default().to_owned(),
            schema: schema.clone(),
            state: Some(json!(self).to_string()),
        };
        Some(Ok(Outcome { elicitation: Some(Box::new(question)), ..Outcome::default() }))
    }
}

/// A server in JavaScript that cuts a text short can leave half of an emoji. That is no reason to lose the result.
pub(super) fn without_half_characters(json: &[u8]) -> Vec<u8> {
    let unit =
        |at: usize| u16::from_str_radix(str::from_utf8(json.get(at..at + 6)?).ok()?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut at) = (json.to_vec(), 0);
    while let Some(offset) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += 6,
            (Some(0xd800..0xe000), _) => mended[at..at + 6].copy_from_slice(b"\\ufffd"),
            _ => {}
        }
        at += 2;
    }
    mended
}
