//! The store's tests again, on a real PostgreSQL, and then the commands as replicas that share one.

use anyhow::Result;
use xtask::postgres::Server;

use super::Bench;
use crate::shell;

pub fn run(_: &Bench) -> Result<()> {
    let server = Server::start()?;
    let mut tests = shell::cargo();
    tests.args(["test", "--quiet", "--workspace", "--test", "store", "--", "--include-ignored"]);
    shell::run(tests.env("GREENTIC_TEST_DATABASE", server.url("postgres")))?;
    // These start servers of their own, since they stop them.
    shell::run(shell::cargo().args([
        "test",
        "--quiet",
        "--workspace",
        "--test",
        "e2e",
        "--",
        "--ignored",
        "database::",
    ]))
}
