//! Replicas that are killed, frozen and stopped, and a Temporal that is down.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::api;
use super::fleet::{Fleet, PRIVATE, REPLICAS, has_stopped, id_of, wait_until};

const CLIENTS: usize = 6;
const RUNS: usize = 90;

pub fn at_known_points(fleet: &mut Fleet<'_>) -> Result<()> {
    let (killed_reading, killed_writing) =
        (fleet.transfer_until(0, "kr", "look")?, fleet.transfer_until(0, "kw", "debit")?);
    let (frozen_reading, frozen_writing) =
        (fleet.transfer_until(1, "fr", "look")?, fleet.transfer_until(1, "fw", "debit")?);
    fleet.kill(0);
    fleet.signal(1, "STOP")?;
    for id in [&killed_reading, &frozen_reading] {
        let report = fleet.stopped(2, id)?;
        ensure!(report["status"] == "Success", "a run that was in a read did not go on: {report}");
    }
    for id in [&killed_writing, &frozen_writing] {
        let report = fleet.stopped(2, id)?;
        ensure!(report["in_doubt"].is_array(), "a run that was in a write does not wait for a person: {report}");
    }

    // The frozen replica wakes with the replies that it waited for, and believes that it still has both runs.
    ["/look/fr", "/debit/fw"].iter().for_each(|path| fleet.api.release(path));
    fleet.signal(1, "CONT")?;
    let stopped_reading = fleet.transfer_until(1, "sr", "look")?;
    // It ends only when its runs have ended or left it.
    fleet.stop(1)?;
    ensure!(
        fleet.stopped(2, &stopped_reading)?["status"] == "Success",
        "a run was lost with a replica that was stopped"
    );
    let writes = ["kr", "fr", "sr", "kw", "fw"].map(|name| fleet.api.writes(name));
    ensure!(writes == [[1, 1], [1, 1], [1, 1], [1, 0], [1, 0]], "the runs' writes are {writes:?}");

    for (id, name) in [(&killed_writing, "kw"), (&frozen_writing, "fw")] {
        fleet.operate(&["runs", "resume", id, "--done"])?;
        let report = fleet.stopped(2, id)?;
        ensure!(report["status"] == "Success" && fleet.api.writes(name) == [1, 1], "a settled run came to {report}");
    }
    [0, 1].into_iter().try_for_each(|replica| fleet.restart(replica))
}

pub fn under_load(fleet: &mut Fleet<'_>) -> Result<()> {
    let (next, accepted, ports) = (AtomicUsize::new(0), Mutex::new(Vec::new()), fleet.ports);
    // A client that gets no answer asks the next replica under the same key, as one behind a balancer would.
    let client = || -> Result<()> {
        std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|number| *number < RUNS).try_for_each(
            |number| {
                let (name, key) = (format!("load-{number}"), format!("idempotency-key: {PRIVATE}-{number}"));
                let mut ports = ports.iter().cycle().skip(number % REPLICAS);
                let mut id = None;
                wait_until("a replica accepts the run", || {
                    let (port, input) = (*ports.next().unwrap_or(&0), json!({"name": name}));
                    let answer = api::open(port, "POST /flows/transfer", &[&key], &input).and_then(|stream| {
                        stream.set_read_timeout(Some(std::time::Duration::from_secs(2)))?;
                        api::read(stream)
                    });
                    id = answer.ok().and_then(|(_, report)| id_of(&report).ok());
                    Ok(id.is_some())
                })?;
                accepted.lock().expect("a client does not panic").extend(id.map(|id| (id, number)));
                Ok(())
            },
        )
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(client)).collect();
        let reach = |count| wait_until("the load goes on", || Ok(next.load(SeqCst) >= count));
        reach(RUNS / 4)?;
        fleet.kill(0);
        fleet.restart(0)?;
        reach(RUNS / 2)?;
        fleet.signal(1, "STOP")?;
        // A client is answered when its run stops, so the replica stays frozen until its runs have been taken over.
        let begun = next.load(SeqCst).min(RUNS);
        let waited = wait_until("the runs that had begun stop", || {
            Ok(accepted.lock().expect("a client does not panic").iter().filter(|(_, number)| *number < begun).count()
                == begun)
        });
        fleet.signal(1, "CONT")?;
        waited?;
        clients.into_iter().try_for_each(|client| client.join().expect("a client does not panic"))
    })?;

    let mut in_doubt = 0;
    for (id, number) in accepted.into_inner()? {
        let name = format!("load-{number}");
        let (report, writes) = (fleet.stopped(1, &id)?, fleet.api.writes(&name));
        let is_right = match report["in_doubt"].is_array() {
            true => writes.iter().all(|count| *count <= 1),
            false => report["status"] == "Success" && writes == [1, 1],
        };
        ensure!(is_right, "the run of {name} made the writes {writes:?}, and came to {report}");
        in_doubt += usize::from(report["in_doubt"].is_array());
    }
    // Only what was in flight at the two failures can be in doubt.
    ensure!(in_doubt <= 2 * CLIENTS, "{in_doubt} runs wait for a person");
    ensure!(fleet.runs()?.iter().all(has_stopped), "a run that no client knows of is stuck");
    println!("  {RUNS} runs through a kill and a freeze, of which {in_doubt} wait with a write in doubt");
    Ok(())
}

pub fn without_temporal(fleet: &mut Fleet<'_>) -> Result<()> {
    let (ending, lasting) = (fleet.transfer_until(0, "ending", "look")?, fleet.transfer_until(0, "lasting", "look")?);
    fleet.temporal.stop();
    fleet.restart(2)?;
    let queued = id_of(&fleet.expect(2, "POST /flows/transfer", &json!({"name": "queued"}), "Queued")?)?;
    ensure!(fleet.log(2).contains("cannot reach Temporal"), "the replica did not say that Temporal is down");
    // Another replica has to find the run.
    fleet.restart(2)?;

    fleet.api.release("/look/ending");
    ensure!(fleet.stopped(1, &ending)?["status"] == "Success", "a run that was underway did not finish");
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "shop__ping", "arguments": {"name": "tool"}}});
    let (_, reply) = fleet.send(2, "POST /mcp", &[], &call)?;
    ensure!(fleet.api.count("/ping/tool") == 1, "a tool is not served without Temporal: {reply}");
    fleet.expect(1, &format!("GET /runs/{queued}"), &Value::Null, "Queued")?;
    ensure!(fleet.api.writes("queued") == [0, 0], "a run was started without Temporal");

    fleet.temporal.restart()?;
    ensure!(fleet.stopped(1, &queued)?["status"] == "Success", "the queued run did not succeed");
    // By now Temporal has missed the heartbeats of this one, and hands it out again while its replica still has it.
    fleet.api.release("/look/lasting");
    ensure!(fleet.stopped(1, &lasting)?["status"] == "Success", "a run that lasted through the outage did not succeed");
    let writes = ["ending", "queued", "lasting"].map(|name| fleet.api.writes(name));
    ensure!(writes == [[1, 1]; 3], "the runs' writes are {writes:?}");
    Ok(())
}
