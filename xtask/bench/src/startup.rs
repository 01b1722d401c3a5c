//! Which functions run between a command's start and its first result, for the linker to put together.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use crate::setup::{Setup, checked, repo};
use crate::stdio::call_once;
use crate::upstream::LAST_WORD;

const VALGRIND: [&str; 4] =
    ["--tool=callgrind", "--demangle=no", "--compress-strings=no", "--callgrind-out-file=calls"];

pub fn write_list(setup: &Setup) -> Result<()> {
    let origin = &setup.upstream.origin;
    let grants = ["--allow-net", origin, "--secret", "key=env:API_KEY"];
    let fetch = json!({"authority": origin.trim_start_matches("http://")});
    let mut names = BTreeSet::new();
    for (source, tool, arguments) in
        [("probe.wasm", "fetch", fetch), ("small.json", "get_data", json!({"size": 1_000}))]
    {
        let watched = |args: &[&str]| -> Result<Command> {
            let mut command = setup.command("valgrind", &VALGRIND);
            command.arg(setup.greentic(&[])?.get_program()).args(args).args(grants);
            Ok(command)
        };
        let call = ["call", source, tool, "--args", &arguments.to_string()];
        // The first fills the cache, so that the compiler is not listed.
        for _ in 0..2 {
            checked(&mut watched(&call)?, LAST_WORD)?;
        }
        names.extend(functions(setup)?);
        call_once(watched(&["serve", source, "--no-prefix"])?, tool, arguments)?;
        names.extend(functions(setup)?);
    }
    Ok(fs_err::write(repo("host/cli/startup.symbols"), names.into_iter().map(|name| name + "\n").collect::<String>())?)
}

/// Without their hashes, which change with every build.
fn functions(setup: &Setup) -> Result<Vec<String>> {
    let profile = fs_err::read_to_string(setup.path("calls"))?;
    let names = profile.lines().filter_map(|line| line.strip_prefix("fn=")?.rsplit_once("17h"));
    Ok(names.map(|(name, _)| name.to_owned()).filter(|name| name.starts_with("_ZN")).collect())
}
