use std::process::Command;

use anyhow::Result;

use crate::{optimised, shell};

#[derive(clap::Args)]
pub struct Args {
    /// Groups to run, `--spec FILE` for each real description to generate, or `--chart FILE`
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let peers = shell::target_dir().join("peers");
    shell::run(Command::new(shell::root().join("xtask/bench/install-peers")).arg(&peers))?;
    let program = optimised::build()?.join("greentic-bench");
    shell::run(Command::new(program).arg("--peers").arg(peers).args(&args.arguments))
}
