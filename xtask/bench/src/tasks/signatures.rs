//! Checks that a script uses only what its model was shown.

use anyhow::{Result, ensure};

/// Each tool whose reply a script reads, and the fields that it reads, as `Type.field Type.field`.
pub type Reads = &'static [(&'static str, &'static str)];

const CALL: &str = "tools.gitea.";

pub fn check_calls(script: &str, shown: &str) -> Result<()> {
    for tool in script.split(CALL).skip(1).filter_map(|rest| rest.split('(').next()) {
        ensure!(shown.contains(&format!("{CALL}{tool}(args")), "no search showed the signature of {tool}");
    }
    Ok(())
}

/// The tools that have to be described, because a field that the script reads is not in `shown`.
pub fn lacking(reads: Reads, shown: &str) -> Vec<&'static str> {
    let is_shown = |path: &str| path.split_once('.').is_some_and(|(name, field)| has_field(shown, name, field));
    reads.iter().filter(|(_, fields)| !fields.split(' ').all(is_shown)).map(|(tool, _)| *tool).collect()
}

fn has_field(shown: &str, name: &str, field: &str) -> bool {
    let start = format!("type {name} = ");
    let mut words = shown.lines().filter_map(|line| line.strip_prefix(&start)).flat_map(|it| it.split([' ', '{']));
    words.any(|word| word.strip_suffix(':').is_some_and(|key| key.trim_end_matches('?') == field))
}
