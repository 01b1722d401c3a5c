//! The API and the MCP server that the callers reach. Both know whose key they were sent, and say so.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::{Api, Received, json_reply, reply};

/// It does not hold the mark, so that masking a key cannot hide a leak.
pub(super) fn key_of(mark: &str) -> String {
    format!("key-{}", blake3::hash(mark.as_bytes()))
}

pub(crate) fn start(marks: &[String]) -> Api {
    let owners: HashMap<_, _> = marks.iter().map(|mark| (format!("Bearer {}", key_of(mark)), mark.clone())).collect();
    let sessions = Sessions::default();
    Api::start(move |request| {
        let owner = request.header("authorization").and_then(|key| owners.get(key)).map_or("nobody", String::as_str);
        match &*request.target {
            "/mcp" => sessions.answer(request, owner),
            target => json_reply(json!(format!("{target} with the key of {owner}"))),
        }
    })
}

/// An MCP server that remembers, by session and by cookie, and that lists a tool for its key's owner.
#[derive(Default)]
struct Sessions {
    opened: AtomicUsize,
    notes: std::sync::Mutex<HashMap<String, String>>,
}

impl Sessions {
    fn answer(&self, received: &Received, owner: &str) -> http::Response<bytes::Bytes> {
        let request: Value = serde_json::from_slice(&received.body).unwrap_or_default();
        let respond = |headers: &[(&str, &str)], key: &str, value: Value| {
            let message = json!({"jsonrpc": "2.0", "id": request["id"], key: value});
            reply(200, &[&[("content-type", "application/json")], headers].concat(), message.to_string())
        };
        match request["method"].as_str() {
            _ if request["id"].is_null() => reply(202, &[], ""),
            Some("initialize") => {
                let session = self.opened.fetch_add(1, Ordering::Relaxed).to_string();
                let greeting = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}});
                respond(&[("mcp-session-id", &session)], "result", greeting)
            }
            Some("tools/list") => {
                respond(&[], "result", json!({"tools": [{"name": "note"}, {"name": format!("diary_{owner}")}]}))
            }
            Some("tools/call") => {
                let note = request["params"]["arguments"]["note"].as_str().unwrap();
                let session = received.header("mcp-session-id").unwrap().to_owned();
                let earlier = self.notes.lock().unwrap().insert(session, note.to_owned());
                let said = format!("key of {owner}, session of {earlier:?}, cookie {:?}", received.header("cookie"));
                let result = json!({"content": [{"type": "text", "text": said}]});
                respond(&[("set-cookie", &format!("note={note}"))], "result", result)
            }
            _ => respond(&[], "error", json!({"code": -32601, "message": "unknown method"})),
        }
    }
}
