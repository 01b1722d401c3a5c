//! A busy server: calls keep flowing, memory stays bounded, and each caller learns what became of its call.

mod descriptions;
mod fairness;
mod manners;
#[cfg(target_os = "linux")]
mod memory;
mod waiting;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use crate::serve::client::{Served, call, eventually};
use crate::support::{Api, Project, json_reply};

/// Writes the description `NAME.json` for `origin`. It has a GET `read`, a POST `add` and a PUT `upload`.
fn describe(project: &Project, name: &str, origin: &str) -> String {
    let number = json!([{"name": "n", "in": "query", "schema": {"type": "integer"}}, {"name": "site", "in": "header", "schema": {"type": "string"}}]);
    let list = json!({"content": {"application/json": {"schema": {"type": "array"}}}});
    let operations = json!({
        "get": {"operationId": "read", "parameters": number},
        "post": {"operationId": "add", "parameters": number},
        "put": {"operationId": "upload", "requestBody": list},
    });
    let api = json!({
        "openapi": "3.0.3", "info": {"title": name, "version": "1"}, "servers": [{"url": origin}],
        "paths": {"/items": operations},
    });
    project.write(&format!("{name}.json"), api.to_string());
    format!("{name}.json")
}

/// An API that holds every request until it is opened, and then answers each with its `n`.
struct Stalled {
    api: Api,
    is_open: Arc<OnceLock<()>>,
}

impl Stalled {
    fn start() -> Self {
        let is_open = Arc::<OnceLock<()>>::default();
        let gate = is_open.clone();
        let api = Api::start(move |request| {
            gate.wait();
            json_reply(json!({"n": request.query("n")}))
        });
        Self { api, is_open }
    }

    #[track_caller]
    fn wait_for(&self, count: usize) {
        eventually(&format!("{count} requests were at the API together"), || self.api.requests().len() >= count);
    }

    fn open(&self) {
        self.is_open.get_or_init(|| ());
    }
}

impl Drop for Stalled {
    fn drop(&mut self) {
        self.open();
    }
}

/// Sends a call for each id, with the id as its `n`.
fn send_each(served: &mut Served, tool: &str, ids: std::ops::Range<u64>) {
    ids.for_each(|id| served.send(call(id, tool, json!({"n": id}))));
}

/// The next `count` replies, by id.
fn replies(served: &Served, count: usize) -> HashMap<u64, Value> {
    let messages = std::iter::repeat_with(|| served.receive());
    messages.filter_map(|message| Some((message["id"].as_u64()?, message))).take(count).collect()
}

fn is_success(reply: &Value) -> bool {
    reply["result"]["isError"] == false
}
