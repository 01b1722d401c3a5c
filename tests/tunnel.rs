//! `serve --tunnel`, and the server that it dials.

mod calls;
mod links;
mod owners;
mod refusals;

use serde_json::{Value, json};

use crate::serve::client::{Served, call};
use crate::support::{Project, guest};

const TOKEN: &str = "the-token-of-the-plant";
/// Of the outer server's two callers.
pub(crate) const ANN: &str = "Bearer the-token-of-ann-0123";
pub(crate) const BOB: &str = "Bearer the-token-of-bob-0123";

/// The outer server's folder. `keys` join the entry of its tunnel `plant`.
pub(crate) fn hub(keys: Value) -> Project {
    let mut plant = json!({"name": "plant", "transport": "tunnel", "auth": {"bearer": {"file": "token"}}});
    plant.as_object_mut().unwrap().extend(keys.as_object().cloned().unwrap_or_default());
    let callers = json!([{"id": "ann", "token": {"env": "ANN"}}, {"id": "bob", "token": {"env": "BOB"}}]);
    let project = Project::new().env("ANN", &ANN["Bearer ".len()..]).env("BOB", &BOB["Bearer ".len()..]);
    project.write("hub.json", json!({"callers": callers, "mcp": {"servers": [plant]}}).to_string());
    project.write("token", TOKEN);
    project
}

fn serve_hub(project: &Project) -> Served {
    Served::http(project, &["--bindings", "hub.json", "--strict"])
}

/// The inner host's folder, which shares nothing with the outer server's.
pub(crate) fn plant() -> Project {
    let project = Project::new().env("TOKEN", TOKEN);
    project.copy(guest("lab"), "lab.wasm");
    project
}

/// Starts an inner host that serves `sources`, and does not wait for it.
fn dial(project: &Project, address: &str, sources: &[&str]) -> Served {
    let url = format!("ws://{address}/tunnel/plant");
    Served::start(project, &[&["--tunnel", &url, "--tunnel-token", "env:TOKEN"], sources].concat())
}

/// An outer server and an inner host that has connected to it.
pub(crate) struct Pair {
    pub(crate) outer: Served,
    inner: Served,
    hub: Project,
    plant: Project,
}

impl Pair {
    pub(crate) fn start(hub: Project, plant: Project, inner_args: &[&str]) -> Self {
        let outer = serve_hub(&hub);
        let inner = dial(&plant, &outer.address, inner_args);
        outer.says("[plant] the tunnel is connected");
        Self { outer, inner, hub, plant }
    }

    /// The inner host serves the `lab` guest, whose tools are `plant__TOOL` outside.
    fn lab(flags: &[&str]) -> Self {
        Self::start(hub(json!({})), plant(), &[&["lab.wasm", "--no-prefix"], flags].concat())
    }

    fn ask(&self, caller: &str, request: &Value) -> Value {
        self.outer.post(request, &[("authorization", caller)]).message()
    }

    fn call(&self, caller: &str, tool: &str, arguments: Value) -> Value {
        self.ask(caller, &call(1, &format!("plant__{tool}"), arguments))
    }
}

fn may_have_written(reply: &Value) -> &Value {
    &reply["result"]["_meta"]["greentic/may_have_written"]
}
