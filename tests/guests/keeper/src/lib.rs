//! A `node@0.6.0` that uses its state and `wasi:config`, and that answers a card as Greentic's renderer does.

wit_bindgen::generate!({
    path: "../../../wit",
    inline: r#"
        package test:keeper;

        world keeper {
            import greentic:state/state-store@1.0.0;
            import wasi:config/store@0.2.0-rc.1;
            export greentic:component/node@0.6.0;
        }

        package greentic:state@1.0.0 {
            interface state-store {
                record tenant-ctx { tenant: string }
                record host-error { code: string, message: string }
                enum op-ack { ok }
                read: func(key: string, ctx: option<tenant-ctx>) -> result<list<u8>, host-error>;
                write: func(key: string, bytes: list<u8>, ctx: option<tenant-ctx>) -> result<op-ack, host-error>;
                delete: func(key: string, ctx: option<tenant-ctx>) -> result<op-ack, host-error>;
            }
        }

        package wasi:config@0.2.0-rc.1 {
            interface store {
                variant error { upstream(string), io(string) }
                get: func(key: string) -> result<option<string>, error>;
                get-all: func() -> result<list<tuple<string, string>>, error>;
            }
        }
    "#,
    world: "test:keeper/keeper",
    generate_all,
});

use exports::greentic::component::node::{Guest, InvocationEnvelope, InvocationResult, NodeError};
use greentic::state::state_store::{self, HostError};
use serde_json::{Value, json};
use wasi::config::store as config;

struct Keeper;

impl Guest for Keeper {
    fn invoke(op: String, envelope: InvocationEnvelope) -> Result<InvocationResult, NodeError> {
        let payload: Value = ciborium::from_reader(&envelope.payload_cbor[..]).expect("CBOR");
        let output = match answer(&op, &payload) {
            Ok(output) => output,
            Err(HostError { code, message }) if op == "run" => json!({"error": {"code": code, "message": message}}),
            Err(HostError { code, message }) => {
                return Err(NodeError { code, message, retryable: false, backoff_ms: None, details: None });
            }
        };
        let mut output_cbor = Vec::new();
        ciborium::into_writer(&output, &mut output_cbor).expect("JSON has a CBOR form");
        Ok(InvocationResult { ok: true, output_cbor, output_metadata_cbor: None })
    }
}

fn answer(op: &str, payload: &Value) -> Result<Value, HostError> {
    let key = payload["key"].as_str().unwrap_or_default();
    Ok(match op {
        "read" => json!({"text": String::from_utf8_lossy(&state_store::read(key, None)?)}),
        "write" => {
            let text = payload["text"].as_str().unwrap_or_default();
            let bytes = text.repeat(payload["times"].as_u64().unwrap_or(1) as usize);
            state_store::write(key, bytes.as_bytes(), None).map(|_| json!({}))?
        }
        "delete" => state_store::delete(key, None).map(|_| json!({}))?,
        "config" => json!({"one": config::get(key).ok(), "all": config::get_all().ok()}),
        "run" => match state_store::read("card", None) {
            Err(error) if error.code != "not_found" => return Err(error),
            _ => {
                let spec = &payload["card_spec"];
                json!({"renderedCard": spec["inline_json"], "texts": spec["i18n_inline"]})
            }
        },
        _ => Value::Null,
    })
}

export!(Keeper);
