//! Reads all that Temporal has kept of the other parts' runs and schedules.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::api;
use super::fleet::{Fleet, PRIVATE, id_of};

pub fn run(fleet: &mut Fleet<'_>) -> Result<()> {
    // This API shows payloads as JSON, where the command would show base64.
    let get = |path: &str| -> Result<Value> {
        let request = format!("GET /api/v1/namespaces/default/workflows{path}");
        let (status, body) = api::read(api::open(fleet.temporal.http_port, &request, &[], &Value::Null)?)?;
        ensure!(status == 200 && body["nextPageToken"].is_null(), "{request} did not give all at once: {body}");
        Ok(body)
    };
    let listed = get("?pageSize=1000")?;
    let workflows = listed["executions"].as_array().context("Temporal lists no workflows")?;
    let mut told = listed.to_string();
    for execution in workflows.iter().map(|workflow| &workflow["execution"]) {
        let [id, run] = ["workflowId", "runId"].map(|name| execution[name].as_str().unwrap_or_default());
        told += &get(&format!("/{id}/history?execution.runId={run}&maximumPageSize=1000"))?.to_string();
    }
    let stored = String::from_utf8_lossy(&fleet.temporal.stored_bytes()?).into_owned();

    // What must be there shows that the payloads can be read, and that the suite's word did pass through the runs.
    let runs = fleet.runs()?;
    ensure!(runs.iter().any(|run| run["result"].to_string().contains(PRIVATE)), "no run holds the private word");
    let folder = fleet.bench.path("").display().to_string();
    for (place, text) in [("histories", &told), ("database", &stored)] {
        ensure!(text.contains(&format!("\"run\":\"{}\"", id_of(&runs[0])?)), "Temporal's {place} cannot be read");
        ensure!(text.contains("has left this replica"), "Temporal's {place} holds no failure");
        for private in [PRIVATE, &fleet.api.origin, &folder, "guarded"] {
            ensure!(!text.contains(private), "`{private}` is in Temporal's {place}");
        }
    }
    println!("  {} histories were read", workflows.len());
    Ok(())
}
