//! What a run's clients and its operator can do, each step at another replica.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::fleet::{Fleet, HOOK_SECRET, ORDER, PRIVATE, REPLICAS, id_of, wait_until};
use crate::shell;

pub fn run(fleet: &mut Fleet<'_>) -> Result<()> {
    events_are_streamed(fleet)?;
    an_approval_lets_a_run_go_on(fleet)?;
    a_cancelled_run_writes_no_more(fleet)?;
    a_delivery_runs_once(fleet)?;
    fleet.expect(0, "POST /flows/broken", &json!({}), "Failure")?;
    a_run_keeps_its_flow(fleet)
}

fn events_are_streamed(fleet: &Fleet<'_>) -> Result<()> {
    (0..REPLICAS).try_for_each(|replica| {
        let input = json!({"name": format!("{PRIVATE}-streamed-{replica}")});
        let (_, stream) = fleet.send(replica, "POST /flows/transfer", &["accept: text/event-stream"], &input)?;
        let count = |kind: &str| stream.as_str().unwrap_or_default().matches(&format!("event: {kind}\n")).count();
        ensure!(["accepted", "tool_result", "result"].map(count) == [1, 3, 1], "replica {replica} streamed {stream}");
        Ok(())
    })
}

fn an_approval_lets_a_run_go_on(fleet: &Fleet<'_>) -> Result<()> {
    let waiting = fleet.expect(0, "POST /flows/guarded", &json!({}), "Waiting")?;
    let approval = waiting["waiting"]["approval"]["id"].as_str().context("the run waits for no approval")?;
    ensure!(fleet.api.count("/guarded") == 0, "the call did not wait for its approval");
    // The command reads its yes from a terminal, which `script` gives it.
    let mut approve = fleet.on_machine(Command::new("script"), "operator");
    approve.env("GREENTIC", fleet.bench.program()).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut typing =
        approve.args(["-qec", &format!("\"$GREENTIC\" approvals approve {approval}"), "/dev/null"]).spawn()?;
    typing.stdin.as_ref().context("no stdin")?.write_all(b"y\n")?;
    ensure!(typing.wait()?.success(), "the approval was not recorded");
    let id = id_of(&waiting)?;
    wait_until("the approved run succeeds", || Ok(fleet.stopped(1, &id)?["status"] == "Success"))?;
    ensure!(fleet.api.count("/guarded") == 1, "the approved call was not made once");
    Ok(())
}

fn a_cancelled_run_writes_no_more(fleet: &Fleet<'_>) -> Result<()> {
    let id = fleet.transfer_until(0, "cancelled", "look")?;
    fleet.expect(1, &format!("DELETE /runs/{id}"), &Value::Null, "Cancelled")?;
    fleet.api.release("/look/cancelled");
    let running = "WorkflowType = 'greentic.run.v1' AND ExecutionStatus = 'Running'";
    wait_until(
        "its workflow ends",
        || Ok(fleet.temporal.cli(&["workflow", "list", "--query", running])?[0].is_null()),
    )?;
    ensure!(fleet.api.writes("cancelled") == [1, 0], "a cancelled run went on");
    Ok(())
}

fn a_delivery_runs_once(fleet: &Fleet<'_>) -> Result<()> {
    let body = json!({"name": "delivered", "note": PRIVATE});
    fs_err::write(fleet.bench.path("delivery.json"), body.to_string())?;
    let mut sign = fleet.bench.inside(Command::new("openssl"));
    let digest = shell::output(sign.args(["dgst", "-sha256", "-r", "-hmac", HOOK_SECRET, "delivery.json"]))?;
    let headers = [format!("x-hub-signature-256: {}", &digest[..64]), format!("x-delivery: {PRIVATE}-delivery")];
    let deliver = |replica| Ok(fleet.send(replica, "POST /hooks/orders", &[&headers[0], &headers[1]], &body)?.1);
    let answers = (0..REPLICAS).map(deliver).collect::<Result<Vec<_>>>()?;
    let repeat = json!({"run_id": answers[0]["run_id"], "repeated": true});
    ensure!(answers[0]["repeated"] == false && answers[1..] == [repeat.clone(), repeat], "the answers are {answers:?}");
    let id = answers[0]["run_id"].as_str().unwrap_or_default();
    wait_until("the delivery's run ends", || {
        Ok(fleet.operate(&["runs", "show", id, "--json"])?["status"] == "Success")
    })?;
    ensure!(fleet.api.writes("delivered") == [1, 1], "the delivery did not run once");
    Ok(())
}

fn a_run_keeps_its_flow(fleet: &mut Fleet<'_>) -> Result<()> {
    let ask = |fleet: &Fleet<'_>| id_of(&fleet.expect(0, "POST /flows/order", &json!({}), "Waiting")?);
    let (over_http, by_command) = (ask(fleet)?, ask(fleet)?);
    fleet.write_flow("order", &ORDER.replace("first", "second"))?;
    fleet.deploy(&[])?;
    for (id, path) in [(over_http, "first"), (ask(fleet)?, "second")] {
        let ended = fleet.expect(1, &format!("POST /runs/{id}"), &json!({"size": PRIVATE}), "Success")?;
        ensure!(ended["result"]["path"] == format!("/{path}/{PRIVATE}"), "it ran on another version: {ended}");
    }
    fleet.operate(&["runs", "resume", &by_command, "--input", r#"{"size": "small"}"#])?;
    let ended = fleet.stopped(2, &by_command)?;
    ensure!(ended["result"]["path"] == "/first/small", "the operator's answer led to {ended}");
    Ok(())
}
