//! Checks the dependencies' licences, sources, duplicates and advisories with cargo-deny, by `deny.toml`.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use xtask::conda::programs_from_conda_forge;

use crate::shell;

const VERSION: &str = "0.19.0";

pub fn run() -> Result<()> {
    let program = if Command::new("cargo-deny").arg("--version").output().is_ok() {
        PathBuf::from("cargo-deny")
    } else {
        let programs = programs_from_conda_forge("cargo-deny", VERSION, "cargo-deny")?;
        programs.context("install cargo-deny, or micromamba")?.join("cargo-deny")
    };
    let deny = |words: &[&str]| {
        let mut command = Command::new(&program);
        command.current_dir(shell::root()).arg("--locked").args(words);
        command
    };
    shell::run(&mut deny(&["check", "licenses", "sources", "bans"]))?;
    if !deny(&["fetch", "db"]).stderr(Stdio::null()).status()?.success() {
        println!("advisories were not checked, since their database cannot be fetched here");
        return Ok(());
    }
    shell::run(&mut deny(&["check", "advisories"]))
}
