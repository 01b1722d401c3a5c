//! A real PostgreSQL on loopback.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::conda::install_from_conda_forge;
use crate::daemon::free_ports;
use crate::shell;

const VERSION: &str = "17";
pub const PASSWORD: &str = "password-of-the-database";

/// It stops when it is dropped.
pub struct Server {
    programs: PathBuf,
    folder: tempfile::TempDir,
    port: u16,
}

impl Server {
    pub fn start() -> Result<Self> {
        let (programs, folder, [port]) = (install()?, tempfile::tempdir()?, free_ports()?);
        let server = Self { programs, folder, port };
        let password = server.give("password", PASSWORD)?;
        // A collation that differs from the order of bytes, as most servers have. A login is made cheap, since the
        // tests are unoptimised and open many connections at once.
        let options = "--username=greentic --auth=scram-sha-256 --encoding=UTF8 --no-locale --locale-provider=icu \
                       --icu-locale=en-US --no-sync --set=scram_iterations=16 --pwfile";
        server.run("initdb", options.split(' ').map(OsStr::new).chain([password.as_os_str()]))?;
        server.configure(&format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\nmax_connections = 300\nfsync = off"
        ))?;
        server.restart()?;
        Ok(server)
    }

    /// Makes an empty database, and gives its URL.
    pub fn new_database(&self, name: &str) -> Result<String> {
        self.query("postgres", &format!("CREATE DATABASE {name}"))?;
        Ok(self.url(name))
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://greentic:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// What `psql` prints, without headings.
    pub fn query(&self, database: &str, sql: &str) -> Result<String> {
        self.run("psql", ["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql, &self.url(database)])
    }

    /// Stops it as a crash would. It recovers when it is started again.
    pub fn stop(&self) -> Result<()> {
        self.run("pg_ctl", ["stop", "--mode=immediate"]).map(drop)
    }

    /// Also starts a server that is stopped.
    pub fn restart(&self) -> Result<()> {
        self.stop().ok();
        let log = || fs_err::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        self.run("pg_ctl", ["start", "--log=log"]).map(drop).with_context(log)
    }

    /// Adds lines to `postgresql.conf`, for the next start.
    pub fn configure(&self, lines: &str) -> Result<()> {
        let file = self.folder.path().join("data/postgresql.conf");
        Ok(fs_err::write(&file, format!("{}\n{lines}\n", fs_err::read_to_string(&file)?))?)
    }

    /// Writes a file that only the server can read, and gives its path.
    pub fn give(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let file = self.folder.path().join(name);
        fs_err::write(&file, contents)?;
        shell::run(Command::new("chmod").arg("600").arg(&file))?;
        if is_root()? {
            shell::run(Command::new("chown").arg("nobody").args([self.folder.path(), &file]))?;
        }
        Ok(file)
    }

    fn run(&self, program: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String> {
        // PostgreSQL refuses to run as root, which CI containers do.
        let as_nobody = if is_root()? { "setpriv --reuid=nobody --regid=nogroup --clear-groups" } else { "" };
        let mut command = Command::new("env");
        command.args(as_nobody.split_whitespace()).arg(self.programs.join(program)).args(arguments);
        let output = command.current_dir(self.folder.path()).env("PGDATA", self.folder.path().join("data")).output()?;
        ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop().ok();
    }
}

fn is_root() -> Result<bool> {
    Ok(shell::output(Command::new("id").arg("-u"))?.trim() == "0")
}

/// Gives the folder of its programs.
fn install() -> Result<PathBuf> {
    // `nobody` must be able to run them, and root's `target/` may be in root's home folder.
    let parent = if is_root()? { Path::new("/var/cache/greentic-tests").to_owned() } else { shell::target_dir() };
    fs_err::create_dir_all(&parent)?;
    let (prefix, lock) = (parent.join(format!("postgresql-{VERSION}")), parent.join("postgresql.lock"));
    let lock = std::fs::File::create(lock)?;
    lock.lock()?;
    if !prefix.join("bin/pg_ctl").exists() {
        install_from_conda_forge(&format!("postgresql={VERSION}"), &prefix).context("cannot install PostgreSQL")?;
    }
    Ok(prefix.join("bin"))
}
