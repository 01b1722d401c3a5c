//! The built commands against other people's implementations, all on loopback.

mod clients;
mod confined;
mod conformance;
mod console;
mod everything;
mod gitea;
mod guides;
mod http2;
mod jupyter;
mod kinto;
mod manifest;
mod nginx;
mod packages;
mod peers;
mod postgres;
mod proxy;
mod registry;
mod replicas;
mod s3;
mod team;
mod template;
mod temporal;
mod tunnel;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell;

type Suite = fn(&Bench) -> Result<()>;

const SUITES: &[(&str, Suite)] = &[
    ("scripts", peers::check_scripts),
    ("clients", clients::run),
    ("everything", everything::run),
    ("confined", confined::run),
    ("conformance", conformance::run),
    ("conformance-client", conformance::run_as_client),
    ("replicas", replicas::run),
    ("postgres", postgres::run),
    ("proxy", proxy::run),
    ("tunnel", tunnel::run),
    ("http2", http2::run),
    ("s3", s3::run),
    ("registry", registry::run),
    ("gitea", gitea::run),
    ("triggers", gitea::run_triggers),
    ("kinto", kinto::run),
    ("jupyter", jupyter::run),
    ("console", console::run),
    ("manifest", manifest::run),
    ("template", template::run),
    ("guides", guides::run),
    ("packages", packages::run),
    ("training", packages::run_training),
    ("temporal", temporal::run),
    ("team", team::run),
];

#[derive(clap::Args)]
pub struct Args {
    /// Only these suites
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(SUITES.iter().map(|(name, _)| *name)))]
    suites: Vec<String>,
}

/// The built commands, and an empty folder of one suite's own.
pub struct Bench {
    commands: PathBuf,
    folder: tempfile::TempDir,
}

impl Bench {
    pub fn program(&self) -> PathBuf {
        self.commands.join("greentic")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Has `command` start in the suite's folder, with a `GREENTIC_HOME` there.
    pub fn inside(&self, mut command: Command) -> Command {
        command.current_dir(self.path("")).env("GREENTIC_HOME", self.path("home"));
        command
    }

    pub fn greentic(&self) -> Command {
        self.inside(Command::new(self.program()))
    }

    /// All that `greentic call` prints, whether the call succeeds or fails.
    fn call(
        &self,
        source: &Path,
        tool: &str,
        arguments: &Value,
        bindings: &Value,
        variables: &[(&str, &str)],
    ) -> Result<String> {
        fs_err::write(self.path("call.json"), bindings.to_string())?;
        let mut call = self.greentic();
        call.arg("call").arg(source).args([tool, "--args", &arguments.to_string(), "--bindings", "call.json"]);
        let output = call.envs(variables.iter().copied()).output()?;
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }

    /// A guest of `tests/guests`, compiled now so that no peer has to wait for that.
    fn guest(&self, name: &str) -> Result<PathBuf> {
        let guest = shell::root().join(format!("tests/guests/{name}.wasm"));
        shell::output(self.greentic().arg("tools").arg(&guest))?;
        Ok(guest)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let commands = shell::build_commands()?;
    let mut failed = Vec::new();
    for (name, suite) in
        SUITES.iter().filter(|(name, _)| args.suites.is_empty() || args.suites.iter().any(|it| it == name))
    {
        println!("{name}");
        let folder = tempfile::tempdir().context("cannot make a folder for the suite")?;
        if let Err(error) = suite(&Bench { commands: commands.clone(), folder }) {
            eprintln!("error: {error:#}");
            failed.push(*name);
        }
    }
    ensure!(failed.is_empty(), "these suites failed: {}", failed.join(", "));
    Ok(())
}
