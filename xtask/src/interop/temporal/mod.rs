//! Three replicas on PostgreSQL as workers of Temporal's development server, while they and Temporal fail.

mod access;
mod api;
mod failures;
mod fleet;
mod history;
mod schedules;
mod services;

use std::time::Instant;

use anyhow::{Context, Result};
use xtask::{postgres, temporal};

use super::Bench;
use fleet::Fleet;

type Part = fn(&mut Fleet<'_>) -> Result<()>;

/// Each part leaves three replicas running. The last reads what the others have left in Temporal.
const PARTS: &[(&str, Part)] = &[
    ("questions, approvals, cancelling, events and webhooks work at any replica", services::run),
    ("a run outlives a replica that is killed, frozen or stopped in its middle", failures::at_known_points),
    ("no run is lost and no write repeated under load", failures::under_load),
    ("schedules fire once, and follow the bindings", schedules::run),
    ("runs are queued while Temporal is down", failures::without_temporal),
    ("TLS, an API key and mistakes in the flags", access::run),
    ("Temporal holds no payload and no secret", history::run),
];

pub fn run(bench: &Bench) -> Result<()> {
    let Some(temporal) = temporal::Server::start()? else {
        println!("  skipped: Temporal is installed with micromamba, which is not on the PATH");
        return Ok(());
    };
    let (program, database) = (temporal::build_command()?, postgres::Server::start()?);
    let mut fleet = Fleet::start(bench, program, temporal, database.new_database("runs")?)?;
    for (name, part) in PARTS {
        let began = Instant::now();
        part(&mut fleet).with_context(|| format!("{}\nit is not so that {name}", fleet.last_lines()))?;
        println!("  {name} ({:.0?})", began.elapsed());
    }
    Ok(())
}
