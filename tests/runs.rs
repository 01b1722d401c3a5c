//! Journalled runs: `POST /flows/NAME`, `/runs/ID` and `greentic runs`.

mod access;
mod console;
mod crashes;
mod database;
mod over_http;
mod saved;

use std::collections::HashSet;
use std::sync::{Arc, Condvar, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::flows::pack;
use crate::serve::client::{Response, Served, eventually};
use crate::support::{Api, Project, Run, json_reply, reply};

/// A pack whose flows call an API at `API`. It answers with the path that was asked for, and 503 while the path is down.
struct Shop {
    project: Project,
    api: Api,
    paths: Arc<(Mutex<Paths>, Condvar)>,
}

#[derive(Default)]
struct Paths {
    /// Requests for these get no answer until they are released.
    held: HashSet<String>,
    down: HashSet<String>,
}

impl Shop {
    fn new(flows: &[(&str, &str)]) -> Self {
        let paths = Arc::<(Mutex<Paths>, Condvar)>::default();
        let shared = paths.clone();
        let api = Api::start(move |request| {
            let paths = shared.1.wait_while(shared.0.lock().unwrap(), |paths| paths.held.contains(&request.target));
            match paths.unwrap().down.contains(&request.target) {
                true => reply(503, &[], "down"),
                false => json_reply(json!({"path": request.target})),
            }
        });
        let shop = Self { project: pack(&[]), api, paths };
        flows.iter().for_each(|(id, text)| shop.write_flow(id, text));
        shop
    }

    fn with_key(self) -> Self {
        Self { project: self.project.env("GREENTIC_STORE_KEY", "07".repeat(32)), ..self }
    }

    fn write_flow(&self, id: &str, text: &str) {
        self.project.write(&format!("flows/{id}.ygtc"), text.replace("API", &self.api.origin));
    }

    fn serve(&self, flags: &[&str]) -> Served {
        Served::http(&self.project, &[&[".", "--allow-net", &self.api.origin], flags].concat())
    }

    fn hold(&self, paths: &[&str]) {
        self.paths.0.lock().unwrap().held = paths.iter().map(|path| (*path).to_owned()).collect();
        self.paths.1.notify_all();
    }

    fn take_down(&self, paths: &[&str]) {
        self.paths.0.lock().unwrap().down = paths.iter().map(|path| (*path).to_owned()).collect();
    }

    /// The paths that the API has been asked for, in order.
    fn seen(&self) -> Vec<String> {
        self.api.requests().into_iter().map(|request| request.target).collect()
    }

    #[track_caller]
    fn wait_for(&self, path: &str) {
        eventually(&format!("the API got {path}"), || self.seen().iter().any(|seen| seen == path));
    }

    fn runs(&self, args: &[&str]) -> Run {
        self.project.greentic(&[&["runs"], args].concat())
    }

    #[track_caller]
    fn show(&self, id: &str) -> Value {
        self.runs(&["show", id, "--json"]).ok().json()
    }

    /// The operator's report, once the run has ended or waits.
    #[track_caller]
    fn stopped(&self, id: &str) -> Value {
        let mut report = Value::Null;
        eventually("the run stopped", || {
            report = self.show(id);
            report["status"] != "Queued" && report["status"] != "Running"
        });
        report
    }

    /// `kill -9` at a known point: the API holds a request for each of `paths`, and the run is stored as running.
    #[track_caller]
    fn kill_during(&self, mut served: Served, id: &str, paths: &[&str]) {
        paths.iter().for_each(|path| self.wait_for(path));
        assert_eq!(self.show(id)["status"], "Running");
        served.signal(Signal::KILL);
        assert_eq!(served.finish().0, None, "the server ended by itself");
        assert_eq!(self.show(id)["status"], "Running");
        self.hold(&[]);
    }
}

const JSON: (&str, &str) = ("accept", "application/json");

fn send(served: &Served, request: &str, headers: &[(&str, &str)], body: &Value) -> Response {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    served.open(request, &[&[JSON], headers].concat(), &body).into()
}

#[track_caller]
fn report(served: &Served, request: &str, body: Value) -> Value {
    let mut response = send(served, request, &[], &body);
    let report = response.message();
    assert_eq!(response.status, 200, "{report}");
    report
}

/// Starts `main`, and gives the run's id without waiting for it.
#[track_caller]
fn begin(served: &Served, input: Value) -> String {
    id_of(&send(served, "POST /flows/main", &[("prefer", "respond-async")], &input).message())
}

#[track_caller]
fn id_of(report: &Value) -> String {
    report["session_id"].as_str().unwrap_or_else(|| panic!("no id in {report}")).to_owned()
}

/// A write, a read and a write.
const TRANSFER: &str = "
nodes:
  debit: {http.request: {url: API/debit, method: POST, json: {at: '{{now.epoch_ms}}'}}, routing: look}
  look: {http.request: {url: API/look}, routing: credit}
  credit: {http.request: {url: API/credit, method: POST, json: {after: debit.payload}}, out_map: [debit.payload, look.payload.path]}";

/// A write, a question, a read and a write.
const ORDER: &str = "
nodes:
  reserve: {http.request: {url: API/reserve, method: POST}, routing: ask}
  ask: {qa.process: {questions: [{id: size, prompt: 'Size?'}]}, routing: look}
  look: {http.request: {url: API/look}, routing: order}
  order: {http.request: {url: API/order, method: POST}, out_map: [in.size, reserve.payload.path]}";
