//! A database that stops, or hangs.

use std::sync::{Arc, Once};

use serde_json::json;
use xtask::postgres::PASSWORD;
use xtask::relay::Relay;

use super::{ask, issue, listening, on_database, replica, replica_command, start_database, succeeds, web};
use crate::serve::client::{Served, eventually, text};
use crate::support::{Api, Tracker, json_reply};

fn tracker(url: &str) -> Tracker {
    let tracker = on_database(Tracker::new("rules: [{when: \"args.repo == 'vault'\", then: deny}]"), url);
    tracker
        .pack(&[("look", "{look: {api.list_issues: {repo: web}}}"), ("open", "{open: {api.open_issue: {repo: web}}}")]);
    tracker
}

/// Checks a replica before, during and after an outage, which `set_down` begins and ends.
fn lives_through(tracker: &Tracker, set_down: impl Fn(bool)) {
    let served = replica(tracker, "a", &["pack"]);
    assert!(succeeds(&ask(&served, "pack__open_issue", issue("before"))));
    set_down(true);
    let late = Served::of(&mut replica_command(tracker, "b", &["pack"]));
    assert!(!late.says("cannot use the database").contains(PASSWORD));
    let late = listening(late);
    for replica in [&served, &late] {
        for (tool, arguments) in [("pack__open_issue", issue("during")), ("pack__open", json!({}))] {
            let refusal = text(&ask(replica, tool, arguments));
            assert!(refusal.contains("the call was not sent") && !refusal.contains("127.0.0.1"), "{refusal}");
        }
        for (tool, arguments) in [("pack__list_issues", web()), ("pack__look", json!({}))] {
            let reply = ask(replica, tool, arguments);
            assert!(succeeds(&reply), "{reply}");
        }
        assert_eq!(replica.get("/healthz", &[]).status, 200);
    }
    assert!(text(&ask(&served, "pack__open_issue", json!({"repo": "vault"}))).contains("denied"));
    assert!(!served.says("cannot use the database").contains(PASSWORD));

    set_down(false);
    for replica in [&served, &late] {
        eventually("the replica writes again", || succeeds(&ask(replica, "pack__open_issue", issue("after"))));
    }
    assert_eq!(tracker.sent().iter().filter(|request| request.starts_with("POST")).count(), 3);
    eventually("the log has all that happened", || {
        let outcomes = tracker.audit(&[]).into_iter().map(|mut entry| entry["outcome"].take());
        outcomes.filter(|outcome| outcome != "unavailable").eq(["ok", "denied", "ok", "ok"])
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn while_the_database_is_stopped_reads_go_on_and_writes_are_refused() {
    let (server, url) = start_database();
    lives_through(&tracker(&url), |is_down| if is_down { server.stop() } else { server.restart() }.unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn while_the_database_hangs_reads_go_on_and_writes_are_refused() {
    let (server, url) = start_database();
    let relay = Relay::to(server.port()).unwrap();
    let url = url.replace(&format!(":{}/", server.port()), &format!(":{}/", relay.port()));
    lives_through(&tracker(&url), |is_down| relay.stall(is_down));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tables_of_a_later_release_are_an_outage_for_a_replica_that_runs() {
    let (server, url) = start_database();
    let tracker = tracker(&url);
    let served = replica(&tracker, "a", &["pack"]);
    server.query("team", "UPDATE greentic.format SET version = version + 1").unwrap();
    assert!(succeeds(&ask(&served, "pack__look", json!({}))));
    assert!(text(&ask(&served, "pack__open_issue", issue("during"))).contains("the call was not sent"));
    served.says("format version");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_approved_flow_that_an_outage_stops_goes_on_afterwards_without_repeating_a_write() {
    let (server, url) = start_database();
    let server = Arc::new(server);
    let (database, has_stopped) = (Arc::downgrade(&server), Once::new());
    let api = Api::start(move |request| {
        if request.method == "GET" {
            has_stopped.call_once(|| database.upgrade().unwrap().stop().unwrap());
        }
        json_reply(json!({}))
    });
    let tracker = on_database(Tracker::at(api, ""), &url);
    tracker.pack(&[(
        "main",
        "{open: {api.open_issue: {repo: web}, routing: sure}, sure: {confirm: 'Go on?', routing: look}, \
          look: {api.list_issues: {repo: web}, routing: drop}, drop: {api.drop_issues: {repo: web}}}",
    )]);
    let served = replica(&tracker, "a", &["pack"]);
    let call = || ask(&served, "pack__main", json!({}));
    let approve = || {
        let yes = "UPDATE greentic.approvals SET is_approved = 1, ruled_by = 'ann'";
        server.query("team", yes).unwrap()
    };
    assert!(text(&call()).contains("needs a person"));
    approve();
    assert!(text(&call()).contains("the call was not sent"));
    server.restart().unwrap();
    let is_free = "SELECT underway_until IS NULL FROM greentic.stopped_runs";
    eventually("the flow is put back", || server.query("team", is_free).unwrap() == "t");
    // The first yes was used up.
    assert!(text(&call()).contains("needs a person"));
    approve();
    assert!(succeeds(&call()));
    assert_eq!(tracker.sent(), ["POST /web/issues", "GET /web/issues", "GET /web/issues", "DELETE /web/issues"]);
}
