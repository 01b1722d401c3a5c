//! The first start of a server with many descriptions.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;

use crate::report::{Report, Unit, alternate};
use crate::setup::{Setup, description};
use crate::stdio::{Client, call, list};

const SOURCES: usize = 20;
const OPERATIONS: usize = 40;

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let origin = &setup.upstream.origin;
    let names: Vec<_> = (0..SOURCES).map(|n| format!("api{n}")).collect();
    for (n, name) in names.iter().enumerate() {
        // No two are alike, so that no cache can serve one for another.
        let mut api = description(origin, OPERATIONS + n);
        api["security"] = json!([]);
        setup.write(&format!("cold/{name}.json"), api.to_string())?;
    }
    let [many, one] = alternate(9, |side| {
        let (names, home) = (&names[..if side == 0 { SOURCES } else { 1 }], tempfile::tempdir()?);
        let mut command = setup.greentic(&["serve", "--allow-net", origin])?;
        command.args(names.iter().map(|name| format!("cold/{name}.json"))).env("GREENTIC_HOME", home.path());
        let start = Instant::now();
        let mut client = Client::start(command, &list("get_data"))?;
        let listed = start.elapsed().as_secs_f64();
        names
            .iter()
            .try_for_each(|name| client.exchange(&call(&format!("{name}__get_data"), json!({"size": 1_000}))))?;
        Ok([listed, start.elapsed().as_secs_f64()])
    })?;
    for (at, what) in ["First listing", "First listing and a call to each"].into_iter().enumerate() {
        report.beside_baseline(
            &format!("{what}, {SOURCES} descriptions, cold cache"),
            Unit::Seconds,
            many[at],
            "one",
            one[at],
        );
    }
    Ok(())
}
