//! The replicas, with their pack and their bindings.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::daemon::{Daemon, free_ports};
use xtask::temporal::Server;

use super::api::{self, Api};
use crate::interop::Bench;
use crate::shell;

pub const REPLICAS: usize = 3;
pub const PATIENCE: Duration = Duration::from_secs(90);
/// Every input, answer, reply, key and secret of the suite holds this word, and Temporal must not.
pub const PRIVATE: &str = "hushhush";
pub const HOOK_SECRET: &str = "hushhush-hook-secret";

/// `API` stands for the origin of the API.
const FLOWS: [(&str, &str); 5] = [
    (
        "transfer",
        "debit: {http.request: {url: 'API/debit/{{in.name}}', method: POST}, routing: note}
  note: {state.set: {key: '{{in.name}}', value: debit.payload}, routing: look}
  look: {http.request: {url: 'API/look/{{in.name}}'}, routing: credit}
  credit: {http.request: {url: 'API/credit/{{in.name}}', method: POST}}",
    ),
    ("order", ORDER),
    ("guarded", "pay: {http.request: {url: 'API/guarded', method: POST}}"),
    ("broken", "call: {http.request: {url: 'API/broken'}}"),
    ("ping", "call: {http.request: {url: 'API/ping/{{in.name}}'}}"),
];
pub const ORDER: &str = "ask: {qa.process: {questions: [{id: size, prompt: 'Size?'}]}, routing: order}
  order: {http.request: {url: 'API/first/{{in.size}}', method: POST}}";

pub struct Fleet<'b> {
    replicas: [Option<Daemon>; REPLICAS],
    pub bench: &'b Bench,
    pub temporal: Server,
    pub api: Api,
    pub ports: [u16; REPLICAS],
    program: PathBuf,
    database: String,
}

impl<'b> Fleet<'b> {
    pub fn start(bench: &'b Bench, program: PathBuf, temporal: Server, database: String) -> Result<Self> {
        let (api, ports, replicas) = (Api::start()?, free_ports()?, Default::default());
        let mut fleet = Self { replicas, bench, temporal, api, ports, program, database };
        fs_err::create_dir_all(bench.path("shop/flows"))?;
        fs_err::write(bench.path("shop/pack.yaml"), "pack_id: shop\nversion: 1.0.0\n")?;
        FLOWS.iter().try_for_each(|(id, nodes)| fleet.write_flow(id, nodes))?;
        fleet.deploy(&[])?;
        Ok(fleet)
    }

    pub fn write_flow(&self, id: &str, nodes: &str) -> Result<()> {
        let text = format!("nodes:\n  {}\n", nodes.replace("API", &self.api.origin));
        Ok(fs_err::write(self.bench.path(&format!("shop/flows/{id}.ygtc")), text)?)
    }

    /// Starts the replicas afresh, one at a time, with these schedules in their bindings.
    pub fn deploy(&mut self, schedules: &[Value]) -> Result<()> {
        let verify = json!({"hmac_sha256": {"env": "HOOK_SECRET"}});
        let webhook = json!({"flow": "transfer", "webhook": "orders", "verify": verify, "id_header": "X-Delivery"});
        let triggers: Vec<_> = schedules.iter().chain([&webhook]).collect();
        let bindings = json!({
            "network": {"allow": [self.api.origin]},
            "headers": {"X-Key": {"env": "API_KEY", "origins": [self.api.origin]}},
            "rules": [{"when": "has(args.url) && args.url.endsWith('/guarded')", "then": "ask"}],
            "triggers": triggers,
        });
        fs_err::write(self.bench.path("bindings.json"), bindings.to_string())?;
        (0..REPLICAS).try_for_each(|replica| {
            self.stop(replica)?;
            self.restart(replica)
        })
    }

    /// The program, as on a machine that has only the database and its key in common with the others.
    pub fn greentic(&self, machine: &str) -> Command {
        self.on_machine(Command::new(&self.program), machine)
    }

    pub fn on_machine(&self, command: Command, machine: &str) -> Command {
        let mut command = self.bench.inside(command);
        command.env("GREENTIC_HOME", self.bench.path(machine)).env("GREENTIC_STORE_KEY", "07".repeat(32));
        command.env("GREENTIC_DATABASE", "env:DATABASE_URL").env("DATABASE_URL", &self.database);
        command.env("HOOK_SECRET", HOOK_SECRET).env("API_KEY", format!("{PRIVATE}-api-key"));
        command
    }

    /// The operator's command, which knows nothing of Temporal.
    pub fn operate(&self, words: &[&str]) -> Result<Value> {
        let printed = shell::output(self.on_machine(Command::new(self.bench.program()), "operator").args(words))?;
        Ok(serde_json::from_str(&printed).unwrap_or_default())
    }

    pub fn runs(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.operate(&["runs", "list", "--all", "--json"])?["runs"].take())?)
    }

    /// Kills the replica if it is running.
    pub fn restart(&mut self, replica: usize) -> Result<()> {
        self.kill(replica);
        let (port, log) = (self.ports[replica], self.bench.path(&format!("replica-{replica}.log")));
        let mut serve = self.greentic(&format!("machine-{replica}"));
        serve.args(["serve", "shop", "--bindings", "bindings.json", "--no-watch", "--http", &port.to_string()]);
        serve.args(["--temporal", &self.temporal.address(), "--temporal-takeover", "3"]);
        serve.stderr(std::fs::OpenOptions::new().create(true).append(true).open(log)?);
        self.replicas[replica] = Some(Daemon::on_port(&mut serve, port)?);
        Ok(())
    }

    pub fn kill(&mut self, replica: usize) {
        self.replicas[replica] = None;
    }

    /// With SIGTERM.
    pub fn stop(&mut self, replica: usize) -> Result<()> {
        let Some(mut running) = self.replicas[replica].take() else { return Ok(()) };
        let status = running.terminate()?;
        ensure!(status.success(), "replica {replica} ended with {status}");
        Ok(())
    }

    pub fn signal(&self, replica: usize, signal: &str) -> Result<()> {
        self.replicas[replica].as_ref().context("the replica is not running")?.signal(signal)
    }

    pub fn send(&self, replica: usize, request: &str, headers: &[&str], body: &Value) -> Result<(u16, Value)> {
        api::read(api::open(self.ports[replica], request, headers, body)?)
    }

    /// The report that a request is answered with, which must have this `status`.
    pub fn expect(&self, replica: usize, request: &str, body: &Value, status: &str) -> Result<Value> {
        let (_, report) = self.send(replica, request, &[], body)?;
        ensure!(report["status"] == status, "{request} did not give a run that is {status}: {report}");
        Ok(report)
    }

    /// Starts `transfer` with a client that listens to its events, so that this replica gets the run. It returns once the
    /// API holds the request of the node `held`.
    pub fn transfer_until(&self, replica: usize, name: &str, held: &str) -> Result<String> {
        let path = format!("/{held}/{name}");
        self.api.hold(&path);
        let (port, input) = (self.ports[replica], json!({"name": name, "note": PRIVATE}));
        let stream = api::open(port, "POST /flows/transfer", &["accept: text/event-stream"], &input)?;
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        let mut events =
            lines.by_ref().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
        let id = events
            .next()
            .and_then(|event| Some(event["run_id"].as_str()?.to_owned()))
            .context("no run was accepted")?;
        ensure!(
            events.any(|event| event["type"] == "tool_call"),
            "replica {replica} did not get the run that it streams"
        );
        wait_until(&format!("the API is asked for {path}"), || Ok(self.api.count(&path) > 0))?;
        Ok(id)
    }

    /// The run's report at this replica, once the run has ended or waits.
    pub fn stopped(&self, replica: usize, id: &str) -> Result<Value> {
        let mut report = Value::Null;
        wait_until(&format!("the run {id} stops"), || {
            report = self.send(replica, &format!("GET /runs/{id}"), &[], &Value::Null)?.1;
            Ok(has_stopped(&report))
        })?;
        Ok(report)
    }

    pub fn log(&self, replica: usize) -> String {
        fs_err::read_to_string(self.bench.path(&format!("replica-{replica}.log"))).unwrap_or_default()
    }

    pub fn last_lines(&self) -> String {
        let of = |replica| {
            let log = self.log(replica);
            let lines: Vec<_> = log.lines().collect();
            format!("\nreplica {replica} said:\n{}", lines[lines.len().saturating_sub(12)..].join("\n"))
        };
        (0..REPLICAS).map(of).collect()
    }
}

pub fn id_of(report: &Value) -> Result<String> {
    report["session_id"].as_str().map(str::to_owned).with_context(|| format!("this is no report: {report}"))
}

pub fn has_stopped(report: &Value) -> bool {
    report["status"].as_str().is_some_and(|status| !["Queued", "Running"].contains(&status))
}

pub fn wait_until(what: &str, mut is_true: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_true()? {
        ensure!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
