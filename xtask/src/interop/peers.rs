//! The official SDKs and tools, at the versions that `interop/` pins, installed under `target/`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use xtask::conda::install_from_conda_forge;

use super::Bench;
use crate::shell;

/// The conformance suite does not start on an older one.
const NODE: u32 = 22;
const PYTHON_SCRIPTS: [&str; 9] = [
    "add.py",
    "client.py",
    "conformance_client.py",
    "gitea.py",
    "gitea_api.py",
    "resources.py",
    "team.py",
    "team_people.py",
    "triggers.py",
];

/// A copy of `interop/`, since Node looks for packages beside the script that imports them.
pub struct Peers {
    pub folder: PathBuf,
    /// With a Node that is new enough first.
    path: std::ffi::OsString,
}

impl Peers {
    pub fn install() -> Result<Self> {
        let folder = shell::target_dir().join("interop");
        fs_err::create_dir_all(&folder)?;
        for entry in fs_err::read_dir(shell::root().join("interop"))? {
            let file = entry?.path();
            if let Some(name) = file.file_name().filter(|_| file.is_file()) {
                fs_err::copy(&file, folder.join(name))?;
            }
        }
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths([folder.join("node/bin")].into_iter().chain(std::env::split_paths(&inherited)))?;
        let peers = Self { folder, path };
        if peers.node_version().is_none_or(|version| version < NODE) {
            install_from_conda_forge(&format!("nodejs={NODE}"), &peers.folder.join("node"))
                .with_context(|| format!("install Node {NODE}, or micromamba"))?;
        }
        peers.once_for("package-lock.json", || {
            shell::run(peers.command("npm").args(["ci", "--silent", "--ignore-scripts"]))
        })?;
        peers.once_for("requirements.txt", || {
            shell::run(peers.command("python3").args(["-m", "venv", "--clear", "python"]))?;
            shell::run(peers.python().args([
                "-m",
                "pip",
                "install",
                "--quiet",
                "--disable-pip-version-check",
                "-r",
                "requirements.txt",
            ]))
        })?;
        Ok(peers)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).env("PATH", &self.path);
        command
    }

    pub fn python(&self) -> Command {
        self.command(self.folder.join("python/bin/python"))
    }

    /// The main script of one of the protocol's npm packages.
    pub fn script(&self, package: &str) -> PathBuf {
        self.folder.join(format!("node_modules/@modelcontextprotocol/{package}/dist/index.js"))
    }

    /// The folder of an npm package's programs, in an installation that holds only that package.
    pub fn programs_from_npm(&self, package: &str, version: &str) -> Result<PathBuf> {
        let prefix = shell::target_dir().join(format!("{}-{version}", package.rsplit('/').next().unwrap_or(package)));
        let programs = prefix.join("node_modules/.bin");
        if !programs.exists() {
            let mut npm = self.command("npm");
            npm.args(["install", "--silent", "--ignore-scripts", &format!("{package}@{version}"), "--prefix"]);
            shell::run(npm.arg(&prefix))?;
        }
        Ok(programs)
    }

    fn node_version(&self) -> Option<u32> {
        let version = shell::output(self.command("node").arg("--version")).ok()?;
        version.trim_start_matches('v').split('.').next()?.parse().ok()
    }

    fn once_for(&self, pins: &str, install: impl FnOnce() -> Result<()>) -> Result<()> {
        let (pinned, stamp) = (fs_err::read(self.folder.join(pins))?, self.folder.join(format!("{pins}.installed")));
        if fs_err::read(&stamp).is_ok_and(|installed| installed == pinned) {
            return Ok(());
        }
        install()?;
        Ok(fs_err::write(stamp, pinned)?)
    }
}

/// The folder of a Python package's programs. The package must have a program of its own name.
pub fn programs_from_pip(package: &str, version: &str) -> Result<PathBuf> {
    let prefix = shell::target_dir().join(format!("{package}-{version}"));
    if !prefix.join("bin").join(package).exists() {
        shell::run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&prefix))?;
        let mut pip = Command::new(prefix.join("bin/pip"));
        shell::run(pip.args(["install", "--quiet", "--disable-pip-version-check", &format!("{package}=={version}")]))?;
    }
    Ok(prefix.join("bin"))
}

/// Lints and type-checks the scripts that drive the official clients.
pub fn check_scripts(_: &Bench) -> Result<()> {
    let peers = Peers::install()?;
    shell::run(peers.command("npm").args(["run", "--silent", "check"]))?;
    shell::run(peers.python().args(["-m", "ruff", "check", "--quiet", "--line-length", "120"]).args(PYTHON_SCRIPTS))?;
    shell::run(peers.python().args(["-m", "mypy", "--strict", "--no-error-summary"]).args(PYTHON_SCRIPTS))
}
