//! Generated tools, rules, approvals and the audit log against a real Gitea, which the scripts in `interop/` use.

use anyhow::Result;
use xtask::gitea::Gitea;

use super::Bench;
use super::peers::Peers;
use crate::shell;

pub fn run(bench: &Bench) -> Result<()> {
    let Some(gitea) = Gitea::create(bench.path("gitea"))? else {
        println!("  skipped: Gitea is installed with micromamba, which is not on the PATH");
        return Ok(());
    };
    let (peers, authorization) = (Peers::install()?, gitea.add_user("acme")?);
    let _running = gitea.start()?;
    let script = |name: &str, server: &[&str]| {
        let mut python = bench.inside(peers.python());
        python.arg(peers.folder.join(name)).arg(bench.program()).args(server).arg(gitea.origin());
        shell::run(python.env("GITEA_AUTHORIZATION", &authorization))
    };
    script("resources.py", &["gitea"])?;
    script("add.py", &[])?;
    script("gitea.py", &[])
}
