//! Generated tools, rules, approvals and the audit log against a real Gitea, which the scripts in `interop/` use.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::daemon::{Daemon, free_ports};
use super::peers::{Peers, programs_from_conda_forge};
use crate::shell;

const VERSION: &str = "1.25";

pub fn run(bench: &Bench) -> Result<()> {
    let Some(programs) = programs_from_conda_forge("gitea", VERSION, "gitea")? else {
        println!("  skipped: Gitea is installed with micromamba, which is not on the PATH");
        return Ok(());
    };
    let (peers, [port]) = (Peers::install()?, free_ports()?);
    let folder = bench.path("gitea");
    fs_err::create_dir(&folder)?;
    fs_err::write(folder.join("app.ini"), configuration(&folder, port))?;
    // Gitea needs the Git that was installed with it, and writes to its home folder.
    let path = std::env::join_paths([programs.as_path(), Path::new("/usr/bin"), Path::new("/bin")])?;
    let gitea = |words: &str| {
        let mut command = Command::new(programs.join("gitea"));
        command.env("PATH", &path).env("HOME", &folder).current_dir(&folder);
        command.arg("--config").arg(folder.join("app.ini")).args(words.split(' '));
        command
    };
    let quietly = |words: &str| {
        let output = gitea(words).output()?;
        ensure!(output.status.success(), "gitea {words} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    quietly("migrate")?;
    quietly(
        "admin user create --username acme --email acme@example.invalid --random-password --must-change-password=false",
    )?;
    // Warnings may come before the token.
    let said = quietly("admin user generate-access-token --username acme --scopes all --raw")?;
    let token = said.lines().last().context("Gitea made no token")?;

    let _gitea = Daemon::on_port(gitea("web").stdout(Stdio::null()), port)?;
    let script = |name: &str, server: &[&str]| {
        let mut python = bench.inside(peers.python());
        python.arg(peers.folder.join(name)).arg(bench.program()).args(server).arg(format!("http://127.0.0.1:{port}"));
        shell::run(python.env("GITEA_AUTHORIZATION", format!("token {token}")))
    };
    script("resources.py", &["gitea"])?;
    script("add.py", &[])?;
    script("gitea.py", &[])
}

/// Gitea listens only on loopback, and contacts nobody.
fn configuration(folder: &Path, port: u16) -> String {
    let folder = folder.display();
    format!(
        "WORK_PATH = {folder}
# CI containers run as root.
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"
    )
}
