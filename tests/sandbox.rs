//! Limits, folders, and isolation between calls.

mod cache;
mod proposals;

use std::time::Duration;

use futures::future::join_all;
use greentic_catalog::{CallContext, Catalog, FailureKind, Outcome};
use greentic_runtime::{Home, Host, HostOptions};
use serde_json::{Value, json};

use crate::support::{Project, Run, guest};

fn limited(limits: &str, tool: &str, n: usize) -> Run {
    Project::new().write("b.yaml", format!("limits: {{{limits}}}")).call(
        &guest("lab"),
        tool,
        json!({"n": n}),
        &["--bindings", "b.yaml"],
    )
}

async fn catalog(project: &Project, slots: u32) -> Catalog {
    let host = Host::new(HostOptions { slots, ..HostOptions::new(Home::under(project.home())) });
    host.load_references(&[guest("lab"), guest("typed")]).await.unwrap().catalog
}

async fn payload(catalog: &Catalog, tool: &str, arguments: Value) -> Value {
    catalog.call(tool, &arguments, &CallContext::default()).await.map(Outcome::into_payload).unwrap()
}

#[test]
fn the_deadline_stops_a_spinning_and_a_waiting_guest() {
    limited("timeout_ms: 200", "spin", 0).exits(1).says("`lab` timed out after 200 ms in `spin`").says("--timeout-ms");
    limited("timeout_ms: 200", "sleep", 3_600_000).exits(1).says("timed out after 200 ms");
    limited("", "spin", 50).ok();
}

#[test]
fn memory_and_results_are_limited() {
    limited("", "hog", 200).exits(1).says("`lab` ran out of memory at its limit of 128 MiB").says("memory_mb");
    limited("memory_mb: 256", "hog", 200).ok();
    limited("message_mb: 1", "big", 1_100_000).exits(1).says("more than the limit of 1 MiB");
    assert_eq!(limited("message_mb: 1", "big", 1_000_000).ok().stdout.len(), 1_000_001);
}

#[test]
fn guest_output_is_cut_and_cannot_redraw_the_terminal() {
    let run = limited("", "noise", 20_000).ok().says("line 0\n").says("[output cut at 64 KiB]").never_shows("\x1b");
    assert_eq!(run.stdout, "20000\n");
    assert!(run.stderr.len() < 128 << 10);
}

#[tokio::test]
async fn no_state_passes_between_calls() {
    let project = Project::new();
    let catalog = catalog(&project, 2).await;
    for _ in 0..5 {
        assert_eq!(payload(&catalog, "lab__count", json!({})).await, 1);
    }
}

#[tokio::test]
async fn endless_guests_hold_up_no_other_component_and_free_their_slots_when_cancelled() {
    let project = Project::new();
    let catalog = catalog(&project, 4).await;
    payload(&catalog, "lab__count", json!({})).await;
    let endless = join_all((0..300).map(|_| payload(&catalog, "lab__spin", json!({"n": 0}))));
    let healthy = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        join_all((0..50).map(|_| payload(&catalog, "typed__divide", json!({"a": 6, "b": 2})))).await
    };
    tokio::select! {
        _ = endless => unreachable!("an endless loop ended"),
        answers = healthy => assert_eq!(answers, [3; 50]),
    }
    assert_eq!(payload(&catalog, "lab__count", json!({})).await, 1);
}

#[tokio::test]
async fn calls_past_the_first_pool_are_as_isolated_and_as_interruptible() {
    let project = Project::new();
    let catalog = catalog(&project, 2).await;
    let many = join_all((0..1_500).map(|n| payload(&catalog, "lab__sleep", json!({"n": 300 + n % 3})))).await;
    assert!(many.iter().enumerate().all(|(n, answer)| *answer == 300 + n % 3));

    let brief = CallContext { timeout: Some(Duration::from_millis(200)), ..CallContext::default() };
    let further = async {
        assert_eq!(join_all((0..50).map(|_| payload(&catalog, "lab__count", json!({})))).await, [1; 50]);
        catalog.call("lab__spin", &json!({"n": 0}), &brief).await
    };
    tokio::select! {
        biased;
        _ = payload(&catalog, "lab__sleep", json!({"n": 3_600_000})) => unreachable!("the first pool's call ended"),
        ended = further => assert_eq!(ended.unwrap_err().kind, FailureKind::Timeout),
    }
}

#[test]
fn a_folder_cannot_be_left_by_dots_or_links_nor_written_unless_granted() {
    let project = Project::new();
    project.write("data/in.txt", "inside").write("out/.keep", "").write("private.txt", "outside");
    std::os::unix::fs::symlink("../private.txt", project.path("data/relative")).unwrap();
    std::os::unix::fs::symlink(project.path("private.txt"), project.path("data/absolute")).unwrap();
    project.write("b.yaml", "dirs: [{host: ./data, guest: /data}, {host: out, guest: /out, write: true}]");
    let file = |tool, path: &str| {
        project.call(&guest("lab"), tool, json!({"path": path, "text": "new"}), &["--bindings", "b.yaml"])
    };

    file("read", "/data/in.txt").ok().prints("inside");
    for path in
        ["/data/../private.txt", "/data/relative", "/data/absolute", project.path("private.txt").to_str().unwrap()]
    {
        file("read", path).exits(1).never_shows("outside");
    }
    project.call(&guest("lab"), "read", json!({"path": "data/in.txt"}), &[]).exits(1);
    file("write", "/data/in.txt").exits(1);
    file("write", "/out/../private.txt").exits(1);
    file("write", "/out/a.txt").ok();
    assert_eq!(
        ["data/in.txt", "private.txt", "out/a.txt"].map(|path| project.read(path)),
        ["inside", "outside", "new"]
    );
}

#[test]
fn calls_work_without_room_for_the_pool() {
    let project = Project::with_cold_cache();
    let script = "ulimit -v 3000000 && exec \"$0\" call \"$1\" greet --args '{\"name\":\"Ada\"}'";
    Run::of(project.command("/bin/sh").args(["-c", script, env!("CARGO_BIN_EXE_greentic"), &guest("typed")]))
        .ok()
        .prints("Hello, Ada");
}
