//! Schedules on three replicas: their times, their zones, and deploys that change them.

use std::time::{Instant, SystemTime};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::fleet::{Fleet, PRIVATE, REPLICAS, wait_until};

const SCHEDULES: &str = "WorkflowType = 'greentic.schedule.v1' AND ExecutionStatus = 'Running'";
/// Nepal's clocks are this far ahead of UTC all year.
const KATHMANDU_SECONDS: u64 = (5 * 60 + 45) * 60;

pub fn run(fleet: &mut Fleet<'_>) -> Result<()> {
    let hour = (SystemTime::UNIX_EPOCH.elapsed()?.as_secs() + KATHMANDU_SECONDS) / 3600;
    let these_hours = format!("*/2 * {},{} * * *", hour % 24, (hour + 1) % 24);
    let schedule = |name: &str, flow: &str, times: &str, zone: &str| {
        let input = json!({"name": name, "note": PRIVATE});
        json!({"name": name, "flow": flow, "schedule": times, "timezone": zone, "input": input})
    };
    let (kept, began) = (schedule("kept", "ping", "0 0 1 1 *", "UTC"), Instant::now());
    fleet.deploy(&[
        schedule("nepal", "ping", &these_hours, "Asia/Kathmandu"),
        schedule("changed", "ping", &these_hours, "UTC"),
        schedule("asking", "order", "*/2 * * * * *", "UTC"),
        kept.clone(),
    ])?;
    let ticks = |fleet: &Fleet<'_>, name: &str| fleet.api.count(&format!("/ping/{name}"));
    wait_until("the schedule fires", || Ok(ticks(fleet, "nepal") >= 2))?;
    for replica in 0..REPLICAS {
        let before = ticks(fleet, "nepal");
        fleet.kill(replica);
        wait_until(&format!("it fires without replica {replica}"), || Ok(ticks(fleet, "nepal") > before))?;
        fleet.restart(replica)?;
    }
    let runs = fleet.runs()?;
    let count = |name: &str| runs.iter().filter(|run| run["caller"] == format!("trigger:{name}")).count() as u64;
    let times = began.elapsed().as_secs() / 2 + 1;
    ensure!(count("nepal") <= times, "{} runs for {times} times", count("nepal"));
    ensure!(count("changed") == 0, "a schedule fired in hours that are not its zone's");
    ensure!(count("asking") == 1, "{} runs of a schedule overlap", count("asking"));
    ensure!((0..REPLICAS).any(|replica| fleet.log(replica).contains("has not ended")), "no skipped time was told of");

    let before = running(fleet)?;
    ensure!(before.len() == 4, "Temporal has the schedules {before:?}");
    fleet.deploy(&[schedule("changed", "ping", "*/2 * * * * *", "UTC"), kept])?;
    wait_until("the changed schedule fires", || Ok(ticks(fleet, "changed") > 0))?;
    wait_until("Temporal has only the new schedules", || Ok(running(fleet)?.len() == 2))?;
    let same: Vec<_> = running(fleet)?.into_iter().filter(|id| before.contains(id)).collect();
    ensure!(matches!(&same[..], [id] if id.contains(":kept:")), "these schedules have outlived the deploy: {same:?}");
    fleet.deploy(&[])?;
    wait_until("Temporal has no schedule", || Ok(running(fleet)?.is_empty()))
}

fn running(fleet: &Fleet<'_>) -> Result<Vec<String>> {
    let listed = fleet.temporal.cli(&["workflow", "list", "--query", SCHEDULES])?;
    let id = |workflow: &Value| Some(workflow["execution"]["workflowId"].as_str()?.to_owned());
    Ok(listed.as_array().into_iter().flatten().filter_map(id).collect())
}
