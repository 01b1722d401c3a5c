//! A real Gitea on loopback.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::conda::programs_from_conda_forge;
use crate::daemon::{Daemon, free_ports};

const VERSION: &str = "1.25";

pub struct Gitea {
    programs: PathBuf,
    folder: PathBuf,
    port: u16,
}

impl Gitea {
    /// Makes an empty Gitea in the new folder `folder`. Gives `None` if Gitea and micromamba are both absent.
    pub fn create(folder: PathBuf) -> Result<Option<Self>> {
        let Some(programs) = programs_from_conda_forge("gitea", VERSION, "gitea")? else { return Ok(None) };
        let [port] = free_ports()?;
        fs_err::create_dir(&folder)?;
        fs_err::write(folder.join("app.ini"), configuration(&folder, port))?;
        let gitea = Self { programs, folder, port };
        gitea.quietly("migrate")?;
        Ok(Some(gitea))
    }

    /// Adds an account, and gives the value of its `Authorization` header.
    pub fn add_user(&self, name: &str) -> Result<String> {
        let account = format!("--username {name} --email {name}@example.invalid");
        self.quietly(&format!("admin user create {account} --random-password --must-change-password=false"))?;
        let said = self.quietly(&format!("admin user generate-access-token --username {name} --scopes all --raw"))?;
        // Warnings may come before the token.
        Ok(format!("token {}", said.lines().last().context("Gitea made no token")?))
    }

    pub fn start(&self) -> Result<Daemon> {
        Daemon::on_port(self.command("web")?.stdout(Stdio::null()), self.port)
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    fn command(&self, words: &str) -> Result<Command> {
        // Gitea needs the Git that was installed with it, and writes to its home folder.
        let path = std::env::join_paths([self.programs.as_path(), Path::new("/usr/bin"), Path::new("/bin")])?;
        let mut command = Command::new(self.programs.join("gitea"));
        command.env("PATH", path).env("HOME", &self.folder).current_dir(&self.folder);
        command.arg("--config").arg(self.folder.join("app.ini")).args(words.split(' '));
        Ok(command)
    }

    fn quietly(&self, words: &str) -> Result<String> {
        let output = self.command(words)?.output()?;
        ensure!(output.status.success(), "gitea {words} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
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
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
"
    )
}
