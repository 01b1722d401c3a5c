//! The flags that confine a stdio server.

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use greentic_policy::{AllowRule, Sandbox, SandboxDir};

#[derive(clap::Args)]
pub(crate) struct SandboxArgs {
    /// Confine the command to its own installation, a home of its own, and the folders and hosts that you allow
    #[arg(long)]
    sandbox: bool,
    /// Let the confined command read this folder
    #[arg(long, value_name = "FOLDER", requires = "sandbox")]
    allow_read: Vec<PathBuf>,
    /// Let the confined command read and write this folder
    #[arg(long, value_name = "FOLDER", requires = "sandbox")]
    allow_write: Vec<PathBuf>,
}

impl SandboxArgs {
    /// The sandbox of a command that is to reach `allow_net`.
    pub(crate) fn to_sandbox(&self, allow_net: &[AllowRule]) -> anyhow::Result<Option<Sandbox>> {
        if !self.sandbox {
            ensure!(
                allow_net.is_empty(),
                "--allow-net cannot limit a command that is not confined\nhint: add --sandbox"
            );
            return Ok(None);
        }
        sandbox_with(&self.allow_read, &self.allow_write, allow_net).map(Some)
    }
}

/// The sandbox that `--allow-read`, `--allow-write` and `--allow-net` describe.
pub(crate) fn sandbox_with(read: &[PathBuf], write: &[PathBuf], allow_net: &[AllowRule]) -> anyhow::Result<Sandbox> {
    Sandbox::check_allowlist(allow_net).map_err(|cause| anyhow!("--allow-net: {cause}"))?;
    let listed = read.iter().map(|it| (it, false)).chain(write.iter().map(|it| (it, true)));
    let dirs = listed.map(|(folder, write)| Ok(SandboxDir { host: std::path::absolute(folder)?, write }));
    Ok(Sandbox { dirs: dirs.collect::<anyhow::Result<_>>()? })
}
