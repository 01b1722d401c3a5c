//! A `node@0.6.0` that answers as a router inside Greentic's adapter does.

wit_bindgen::generate!({ path: "../../../wit", world: "flow-node", generate_all });

use exports::greentic::component::node::{Guest, InvocationEnvelope, InvocationResult, NodeError};
use serde_json::{Value, json};

struct Node;

impl Guest for Node {
    fn invoke(_op: String, envelope: InvocationEnvelope) -> Result<InvocationResult, NodeError> {
        let payload: Value = ciborium::from_reader(&envelope.payload_cbor[..]).expect("CBOR");
        let result = match (payload["operation"].as_str(), payload["arguments"]["city"].as_str()) {
            (Some("list"), _) => json!({"tools": [{
                "name": "find",
                "description": "Finds a city.",
                "input_schema": {"type": "object", "properties": {"city": {"type": "string"}, "tool": {}}},
                "annotations": {"read_only": true},
                "meta": {"secret_requirements": [{"key": "auth.param.find.key"}]},
            }]}),
            (_, Some(_)) => {
                json!({"content": [{"type": "text", "text": "found"}], "structured_content": payload["arguments"]})
            }
            (_, None) => {
                let details = Some(cbor(&json!({"ok": false, "error": {"message": "no city", "status": 500}})));
                let (code, message) = ("MCP_TOOL_ERROR".to_owned(), "no city".to_owned());
                return Err(NodeError { code, message, retryable: true, backoff_ms: None, details });
            }
        };
        Ok(InvocationResult {
            ok: true,
            output_cbor: cbor(&json!({"ok": true, "result": result})),
            output_metadata_cbor: None,
        })
    }
}

fn cbor(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("JSON has a CBOR form");
    bytes
}

export!(Node);
