//! Generated tools, rules, approvals, the audit log and triggers against a real Gitea, which the scripts in `interop/` use.

use anyhow::Result;
use xtask::daemon::free_ports;
use xtask::gitea::Gitea;

use super::Bench;
use super::peers::Peers;
use crate::shell;

pub fn run(bench: &Bench) -> Result<()> {
    run_scripts(bench, &[("resources.py", &["gitea"]), ("add.py", &[]), ("gitea.py", &[])])
}

/// The sample pack that comments on new issues, while its host is killed again and again.
pub fn run_triggers(bench: &Bench) -> Result<()> {
    let (pack, [port]) = (shell::root().join("packs/issue-greeter"), free_ports()?);
    run_scripts(bench, &[("triggers.py", &[&pack.to_string_lossy(), &port.to_string()])])
}

/// Starts a Gitea with the user `acme`. Each script gets our program, then its own arguments, then Gitea's origin.
fn run_scripts(bench: &Bench, scripts: &[(&str, &[&str])]) -> Result<()> {
    let Some(gitea) = Gitea::create(bench.path("gitea"))? else {
        println!("  skipped: Gitea is installed with micromamba, which is not on the PATH");
        return Ok(());
    };
    let (peers, authorization) = (Peers::install()?, gitea.add_user("acme")?);
    let _running = gitea.start()?;
    scripts.iter().try_for_each(|(name, arguments)| {
        let mut python = bench.inside(peers.python());
        python.arg(peers.folder.join(name)).arg(bench.program()).args(*arguments).arg(gitea.origin());
        shell::run(python.env("GITEA_AUTHORIZATION", &authorization))
    })
}
