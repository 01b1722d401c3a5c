//! An ordinary `node@0.4.0`, which returns its operation and input.

wit_bindgen::generate!({ inline: "
    package greentic:component@0.4.0;

    interface node {
        record tenant-ctx { tenant: string, team: option<string>, deadline-unix-ms: option<u64>, attempt: u32 }
        record exec-ctx { tenant: tenant-ctx, flow-id: string, node-id: option<string> }
        record node-error { code: string, message: string, retryable: bool, backoff-ms: option<u64>, details: option<string> }
        variant invoke-result { ok(string), err(node-error) }
        invoke: func(ctx: exec-ctx, op: string, input: string) -> invoke-result;
    }

    world component { export node; }
" });

use exports::greentic::component::node::{ExecCtx, Guest, InvokeResult, NodeError};

struct Node;

impl Guest for Node {
    fn invoke(_: ExecCtx, op: String, input: String) -> InvokeResult {
        if op == "fail" {
            let (code, message) = ("BAD_CARD".to_owned(), "no card".to_owned());
            return InvokeResult::Err(NodeError { code, message, retryable: false, backoff_ms: None, details: None });
        }
        InvokeResult::Ok(format!("{{\"op\":\"{op}\",\"input\":{input}}}"))
    }
}

export!(Node);
