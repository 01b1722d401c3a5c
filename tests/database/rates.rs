//! `limits.calls_per_minute` across replicas.

use serde_json::json;

use super::{on_database, replica, start_database, web};
use crate::serve::client::{Served, call, eventually};
use crate::support::Tracker;

const LIMIT: usize = 400;

/// How many calls the replica takes before it refuses one.
fn takes(replica: &Served) -> usize {
    let mut taken = 0;
    eventually("a call was refused", || {
        let is_refused = replica.post(&call(1, "api__list_issues", web()), &[]).status == 429;
        taken += usize::from(!is_refused);
        is_refused
    });
    taken
}

/// Sends calls that count, and cost the server nothing more. Returns how many it took.
fn flood(replica: &Served, count: usize) -> usize {
    (0..count).filter(|_| replica.post(&call(1, "absent", json!({})), &[]).status != 429).count()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_share_a_callers_count_and_each_has_its_own_while_the_database_is_down() {
    let (database, url) = start_database();
    let tracker = on_database(Tracker::new(&format!("limits: {{calls_per_minute: {LIMIT}}}")), &url);
    let [a, b, c] = ["a", "b", "c"].map(|name| replica(&tracker, name, &["api.json"]));
    assert_eq!(flood(&a, LIMIT + 1), LIMIT);
    assert!((1..LIMIT).contains(&takes(&b)));

    database.stop().unwrap();
    assert_eq!(flood(&c, 1), 1);
    c.says("counts only this replica's calls");
    assert_eq!(flood(&c, LIMIT), LIMIT - 1);
    database.restart().unwrap();
    c.says("counts the calls of all replicas again");
}
