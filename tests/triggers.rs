//! Schedules and webhooks.

mod checking;
mod schedules;
mod webhooks;

use serde_json::Value;

use crate::serve::client::{Served, eventually};
use crate::support::Project;

const SECRET: &str = "whsec_c2VjcmV0";

/// A pack whose one flow is `main`, with these triggers in `bindings.yaml`.
fn with_triggers(flow: &str, triggers: &str) -> Project {
    let project = crate::flows::pack(&[("main", flow)]).env("HOOK_SECRET", SECRET);
    project.write("bindings.yaml", format!("triggers: {triggers}"));
    project
}

fn serve(project: &Project, flags: &[&str]) -> Served {
    Served::http(project, &[&[".", "--bindings", "bindings.yaml"], flags].concat())
}

/// The reports of all stored runs, oldest first.
fn runs(project: &Project) -> Vec<Value> {
    project.greentic(&["runs", "list", "--all", "--json"]).ok().json()["runs"].as_array().unwrap().clone()
}

/// As [`runs`], once there are at least `count` and the first `count` have stopped.
#[track_caller]
fn stopped_runs(project: &Project, count: usize) -> Vec<Value> {
    let has_stopped = |run: &Value| run["status"] != "Queued" && run["status"] != "Running";
    eventually("the runs stopped", || runs(project).get(..count).is_some_and(|runs| runs.iter().all(has_stopped)));
    runs(project)
}
