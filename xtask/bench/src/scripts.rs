//! Scripts over MCP on stdio, beside executor.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::report::{Report, Unit, alternate, seconds};
use crate::setup::{Setup, checked, description};
use crate::stdio::{Client, Exchange, call, list};
use crate::upstream::LAST_WORD;

/// How each side is given a script, and how its scripts get a document of 1 KB.
const SIDES: [(&str, &str); 2] = [
    ("run_script", "tools.keyless.get_data({size: 1000})"),
    ("execute", "tools.keyless.org.main.data.getData({size: 1000}).then(reply => reply.data)"),
];

#[derive(Clone, Copy)]
struct Script {
    name: &'static str,
    requests: usize,
    /// Leaves the API's replies in `documents`. `GET` stands for a side's call.
    code: &'static str,
}

const EMPTY: Script = Script { name: "empty script", requests: 0, code: "" };
const ONE_GET: Script = Script { name: "script with one GET", requests: 1, code: "const documents = [await GET];" };
const SCRIPTS: [Script; 4] = [
    EMPTY,
    ONE_GET,
    Script {
        name: "script with 20 GETs in turn",
        requests: 20,
        code: "const documents = []; while (documents.length < 20) documents.push(await GET);",
    },
    Script {
        name: "script with 20 GETs at once",
        requests: 20,
        code: "const documents = await Promise.all(Array.from({length: 20}, () => GET));",
    },
];

impl Script {
    /// The result is computed, so a reply that only quotes the code cannot pass for it.
    fn on(self, side: usize) -> Exchange {
        let (tool, get) = SIDES[side];
        let (result, expected) = match self.requests {
            0 => ("'answer ' + 42", "answer 42".to_owned()),
            requests => ("documents.map(document => document.last).join()", vec![LAST_WORD; requests].join(",")),
        };
        call(tool, json!({"code": format!("{} return {result};", self.code.replace("GET", get))})).expecting(&expected)
    }
}

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let mut api = description(&setup.upstream.origin, 5);
    api["security"] = json!([]);
    setup.write("keyless.json", api.to_string())?;
    // Once there is a store, each script first asks it whether that script waits for an approval.
    setup.write("remember.ygtc", "nodes: {keep: {state.set: {key: seen, value: true}}}")?;
    checked(&mut setup.greentic(&["run", "remember.ygtc"])?, "")?;
    let mut clients = [Client::start(ours(setup)?, &EMPTY.on(0))?, executor_with(setup, &api)?];
    for script in SCRIPTS {
        let [[ours], [theirs]] = alternate(7, |side| {
            setup.upstream.take_requests();
            clients[side].exchange(&script.on(side))?;
            let requests = setup.upstream.take_requests();
            ensure!(requests == script.requests, "the {} made {requests} requests", script.name);
            Ok([clients[side].latency(&script.on(side))?])
        })?;
        report.beside_peer(script.name, Unit::Seconds, ours, "executor", theirs);
    }
    drop(clients);

    for script in [EMPTY, ONE_GET] {
        let [[first]] = alternate(5, |_| {
            let (mut command, home) = (ours(setup)?, tempfile::tempdir()?);
            command.env("GREENTIC_HOME", home.path());
            let mut client = None;
            Ok([seconds(|| Ok(client.replace(Client::start(command, &script.on(0))?)))?])
        })?;
        report.alone(&format!("{}, first result with a cold cache", script.name), Unit::Seconds, first);
    }
    Ok(())
}

fn ours(setup: &Setup) -> Result<Command> {
    setup.greentic(&["serve", "keyless.json", "--scripts", "--allow-net", &setup.upstream.origin])
}

/// executor is given an API by scripts of its own. It pauses each until its client agrees.
fn executor_with(setup: &Setup, api: &Value) -> Result<Client> {
    let mut client = Client::start(setup.executor()?, &list("execute"))?;
    let spec = json!({"slug": "keyless", "spec": {"kind": "blob", "value": api.to_string()}});
    // A connection must name a key, even if its API takes none.
    let connection = json!({"owner": "org", "name": "main", "integration": "keyless", "template": "none",
        "from": {"provider": "file", "id": "unused"}});
    for step in [format!("openapi.addSpec({spec})"), format!("coreTools.connections.create({connection})")] {
        let mut result =
            client.result_of(&call("execute", json!({"code": format!("return tools.executor.{step}")})))?;
        if let Some(paused) = result["structuredContent"].get("executionId") {
            result = client.result_of(&call("resume", json!({"executionId": paused, "action": "accept"})))?;
        }
        ensure!(result["structuredContent"]["result"]["ok"] == true, "executor was not set up: {result}");
    }
    Ok(client)
}
