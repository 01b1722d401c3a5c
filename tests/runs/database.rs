//! Runs among replicas that share PostgreSQL.

use serde_json::json;
use xtask::postgres::Server;

use super::{Shop, TRANSFER, begin, report};
use crate::database::sharing;
use crate::serve::client::eventually;

fn shop(server: &Server, flow: &str) -> Shop {
    let shop = Shop::new(&[("main", flow)]);
    Shop { project: sharing(shop.project, &server.new_database("shop").unwrap()), ..shop }
}

/// A read, and then a write.
const LOOK_AND_PAY: &str = "
nodes:
  look: {http.request: {url: API/look}, routing: pay}
  pay: {http.request: {url: API/pay, method: POST}}";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_killed_replicas_write_is_held_and_not_repeated() {
    let server = Server::start().unwrap();
    let shop = shop(&server, TRANSFER);
    shop.hold(&["/debit"]);
    let served = shop.serve(&[]);
    let id = begin(&served, json!({}));
    shop.kill_during(served, &id, &["/debit"]);
    let heir = shop.serve(&[]);
    assert_eq!(shop.stopped(&id)["status"], "Waiting");
    shop.runs(&["resume", &id, "--done"]).ok();
    assert_eq!(shop.stopped(&id)["status"], "Success");
    assert_eq!(report(&heir, &format!("GET /runs/{id}"), json!(null))["status"], "Success");
    assert_eq!(shop.seen(), ["/debit", "/look", "/credit"]);
    assert!(!shop.project.home().join("data/store.sqlite").exists());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_run_that_two_carry_after_a_lost_connection_writes_once() {
    let server = Server::start().unwrap();
    let shop = shop(&server, LOOK_AND_PAY);
    shop.hold(&["/look"]);
    let replicas = [shop.serve(&[]), shop.serve(&[])];
    let id = begin(&replicas[0], json!({}));
    shop.wait_for("/look");
    server.restart().unwrap();
    eventually("the run is taken over, while its first worker still reads", || shop.seen() == ["/look", "/look"]);
    shop.hold(&[]);
    assert_eq!(shop.stopped(&id)["status"], "Success");
    for mut replica in replicas {
        // A server lets its runs end before it does.
        replica.signal(rustix::process::Signal::TERM);
        assert_eq!(replica.finish().0, Some(0));
    }
    assert_eq!(shop.seen(), ["/look", "/look", "/pay"]);
}
