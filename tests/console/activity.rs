//! The calls of other processes, the audit log, and approvals.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::Console;
use crate::serve::client::{Held, Served, eventually, text};
use crate::support::{KEY, Project, Tracker, guest};

fn column(rows: &Value, name: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[name].as_str().unwrap_or_default().to_owned()).collect()
}

#[test]
fn a_servers_calls_are_listed_with_their_traces_and_found_by_tool_caller_and_outcome() {
    let tracker = Tracker::new("rules: [{when: \"args.repo == 'vault'\", then: deny}]");
    let console = Console::start(&tracker.project, &[guest("lab")]);
    let mut server = Served::stdio(&tracker.project, &[&["api.json"], &Tracker::FLAGS[..]].concat());
    server.tool_names();
    server.call("api__list_issues", json!({"repo": "web"}));
    server.call("api__open_issue", json!({"repo": "web", "title": "Hello", "pin": "open sesame"}));
    server.call("api__drop_issues", json!({"repo": "vault"}));
    let live = console.once("activity", json!({}), |live| column(&live["calls"], "outcome") == ["denied", "ok", "ok"]);
    assert_eq!(column(&live["calls"], "tool"), ["api__drop_issues", "api__open_issue", "api__list_issues"]);
    assert_eq!(column(&live["servers"], "command"), ["serve api.json"]);

    let write = console.act("activity/call", json!({"name": live["calls"][1]["id"]})).unwrap();
    let started: Vec<_> =
        write["events"].as_array().unwrap().iter().filter_map(|it| it["start"]["type"].as_str()).collect();
    assert_eq!(started, ["request", "call", "attempt", "http"]);
    assert!(write.to_string().contains("Hello") && !write.to_string().contains("sesame"), "{write}");
    assert!(tracker.api.requests()[1].header("authorization").unwrap().contains(KEY));

    // The log has no reads, and each entry names its live call.
    let log = console.once("audit", json!({}), |log| column(&log["entries"], "outcome") == ["denied", "ok"]);
    assert_eq!(column(&log["entries"], "watched_as"), column(&live["calls"], "id")[..2]);
    for (search, live, logged) in [
        (json!({"tool": "n_iss"}), 1, 1),
        (json!({"tool": "api__*_issues"}), 2, 1),
        (json!({"tool": "[list"}), 0, 0),
        (json!({"caller": "local"}), 3, 2),
        (json!({"caller": "ann"}), 0, 0),
        (json!({"outcome": "failed"}), 1, 1),
        (json!({"outcome": "ok", "tool": "list"}), 1, 0),
    ] {
        let count = |action, list: &str| column(&console.act(action, search.clone()).unwrap()[list], "id").len();
        assert_eq!((count("activity", "calls"), count("audit", "entries")), (live, logged), "{search}");
    }
}

#[test]
fn a_server_that_is_running_already_is_heard_and_its_death_leaves_no_call_running() {
    // This is deeper than a socket's path may be.
    let project = Project::new();
    let home = project.path(&"deep/".repeat(if cfg!(target_os = "linux") { 30 } else { 1 }));
    std::fs::create_dir_all(&home).unwrap();
    std::os::unix::fs::symlink(project.home().join("cache"), home.join("cache")).unwrap();
    let (project, held) = (project.env("GREENTIC_HOME", home.display().to_string()), Held::start());
    let mut server = Served::stdio(&project, &[&guest("lab"), "--allow-net", &held.api.origin]);
    server.call("lab__text", json!({"text": "unwatched"}));
    assert!(!home.join("data/consoles").exists());

    let console = Console::start(&project, &[guest("lab")]);
    assert_eq!(home.join("data/consoles").metadata().unwrap().permissions().mode() & 0o077, 0);
    eventually("the server found the console", || {
        server.call("lab__text", json!({"text": "watched"}));
        console.act("activity", json!({})).unwrap()["calls"] != json!([])
    });
    server.send(held.call(1000));
    console.once("activity", json!({"outcome": "running", "tool": "http"}), |live| live["calls"] != json!([]));
    server.signal(Signal::KILL);
    let live = console.once("activity", json!({}), |live| live["servers"] == json!([]));
    assert_eq!(live["calls"][0]["outcome"], "unknown");
}

#[test]
fn a_console_that_stalls_or_dies_holds_up_no_call() {
    let (project, long) = (Project::new(), "word ".repeat(1500));
    let mut console = Console::start(&project, &[guest("lab")]);
    let mut server = Served::stdio(&project, &[&guest("lab")]);
    console.process.signal(Signal::STOP);
    // Far more than the socket and the server's own queue hold.
    (0..150).for_each(|_| assert_eq!(text(&server.call("lab__text", json!({"text": long}))), long));
    console.process.signal(Signal::CONT);
    eventually("the console was told what it missed", || {
        server.call("lab__text", json!({"text": "hi"}));
        console.act("activity", json!({})).unwrap()["missed"] != 0
    });

    console.process.signal(Signal::KILL);
    console.process.finish();
    (0..3).for_each(|_| assert_eq!(text(&server.call("lab__text", json!({"text": "hi"}))), "hi"));
    let mut next = Console::start(&project, &[guest("lab")]);
    let sockets = || project.home().join("data/consoles").read_dir().unwrap().count();
    assert_eq!(sockets(), 1);
    next.process.signal(Signal::TERM);
    assert_eq!((next.process.finish().0, sockets()), (Some(0), 0));
}

#[test]
fn an_approval_has_its_exact_arguments_with_nothing_invisible() {
    let tracker = Tracker::new("rules: [{when: '!tool.read_only', then: ask, reason: It writes.}]");
    let title = "safe\u{202e}txt.exe\u{200b}\u{e0041}\nArguments: {}";
    tracker.call("open_issue", json!({"repo": "web", "title": title})).exits(1);
    let console = Console::start(&tracker.project, &[guest("lab")]);
    let waiting = console.act("approvals", json!({})).unwrap()[0].take();
    let arguments = waiting["arguments"].as_str().unwrap();
    assert!(arguments.contains(r#""safe\u202etxt.exe\u200b\udb40\udc41\nArguments: {}""#), "{arguments}");
    assert_eq!(serde_json::from_str::<Value>(arguments).unwrap(), json!({"repo": "web", "title": title}));
    let about = ["tool", "caller", "origin", "reason"].map(|part| waiting[part].as_str().unwrap());
    assert_eq!(about, ["api__open_issue", "local", &tracker.api.origin, "It writes."]);
    assert_eq!(console.act("approvals/ids", json!({})).unwrap(), json!([waiting["id"]]));
}
