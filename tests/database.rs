//! `--database`. The tests that need PostgreSQL are ignored, and `cargo xtask interop postgres` runs them.

mod connecting;
mod outages;
mod paging;
mod rates;
mod sharing;

use std::process::Command;

use serde_json::{Value, json};
use xtask::postgres::Server;

use crate::serve::client::{Served, call};
use crate::support::{Project, Tracker};

/// Gives every command of `project` the database at `url`, and a key.
pub(crate) fn sharing(project: Project, url: &str) -> Project {
    project.env("GREENTIC_DATABASE", url).env("GREENTIC_STORE_KEY", "07".repeat(32))
}

fn on_database(tracker: Tracker, url: &str) -> Tracker {
    Tracker { project: sharing(tracker.project, url), ..tracker }
}

fn start_database() -> (Server, String) {
    let server = Server::start().unwrap();
    let url = server.new_database("team").unwrap();
    (server, url)
}

/// `greentic serve`, with a data folder of its own as on another machine.
fn replica_command(tracker: &Tracker, name: &str, args: &[&str]) -> Command {
    let (home, mut command) = (tracker.project.path(name), tracker.project.command("greentic"));
    std::fs::create_dir_all(&home).unwrap();
    std::os::unix::fs::symlink(tracker.project.home().join("cache"), home.join("cache")).ok();
    command.env("GREENTIC_HOME", home).args(["serve", "--http", "127.0.0.1:0"]).args(Tracker::FLAGS).args(args);
    command
}

fn listening(mut served: Served) -> Served {
    served.address = served.says("listening on").split('/').nth(2).unwrap().to_owned();
    served
}

fn replica(tracker: &Tracker, name: &str, args: &[&str]) -> Served {
    listening(Served::of(&mut replica_command(tracker, name, args)))
}

fn ask(replica: &Served, tool: &str, arguments: Value) -> Value {
    replica.post(&call(1, tool, arguments), &[]).message()
}

fn succeeds(reply: &Value) -> bool {
    reply["result"].is_object() && reply["result"]["isError"] != true
}

fn issue(title: &str) -> Value {
    json!({"repo": "web", "title": title})
}

fn web() -> Value {
    json!({"repo": "web"})
}
