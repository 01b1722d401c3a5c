//! The archive, the wheel and the npm package, each installed from its file outside the checkout.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::guides::Library;
use super::{Bench, peers};
use crate::dist::Release;
use crate::shell;

const UV_VERSION: &str = "0.14.0";
const FIRST_GUIDE: &str = "docs/guides/api-for-a-client.md";

pub fn run(bench: &Bench) -> Result<()> {
    let release = Release { commands: &bench.commands, folder: &bench.path(""), is_compressed: false };
    let installed = [
        ("archive", unpack(bench, &release.archive()?)?),
        ("wheel", install_wheel(bench, &release.wheel()?)?),
        ("npm", install_npm_package(bench, &release.npm_package()?)?),
    ];
    let library = Library::open(bench)?;
    for (kind, programs) in installed {
        println!(" {kind}");
        for name in ["greentic", "greentic-dev", "greentic-mcp-gen"] {
            check_version(&mut Command::new(programs.join(name)), name)?;
        }
        library
            .iter()
            .try_for_each(|library| library.follow(FIRST_GUIDE, &programs, &bench.path(&format!("{kind}-home"))))?;
    }
    Ok(())
}

fn unpack(bench: &Bench, archive: &Path) -> Result<PathBuf> {
    let prefix = bench.path("unpacked");
    fs_err::create_dir(&prefix)?;
    shell::run(Command::new("tar").args(["--strip-components=1", "-xzf"]).arg(archive).current_dir(&prefix))?;
    Ok(prefix.join("bin"))
}

fn install_wheel(bench: &Bench, wheel: &Path) -> Result<PathBuf> {
    let (uv, programs) = (peers::programs_from_pip("uv", UV_VERSION)?, bench.path("uv-bin"));
    let command = |program| {
        let mut command = bench.inside(Command::new(uv.join(program)));
        command.env("UV_CACHE_DIR", bench.path("uv-cache")).env("UV_TOOL_DIR", bench.path("uv-tools"));
        command.env("UV_TOOL_BIN_DIR", &programs).args(["--offline", "--quiet"]);
        command
    };
    check_version(command("uvx").arg("--from").arg(wheel).arg("greentic"), "greentic")?;
    shell::run(command("uv").args(["tool", "install"]).arg(wheel))?;
    Ok(programs)
}

fn install_npm_package(bench: &Bench, package: &Path) -> Result<PathBuf> {
    let (peers, prefix) = (peers::Peers::install()?, bench.path("npm-prefix"));
    let command = |program| {
        let mut command = bench.inside(peers.command(program));
        command.env("npm_config_cache", bench.path("npm-cache")).args(["--offline", "--silent"]);
        command
    };
    check_version(command("npx").args(["--yes", "--package"]).arg(package).arg("greentic"), "greentic")?;
    shell::run(command("npm").args(["install", "--global", "--prefix"]).arg(&prefix).arg(package))?;
    Ok(prefix.join("bin"))
}

fn check_version(command: &mut Command, name: &str) -> Result<()> {
    let printed = shell::output(command.arg("--version"))?;
    ensure!(printed == format!("{name} {}\n", env!("CARGO_PKG_VERSION")), "{command:?} printed {printed:?}");
    Ok(())
}

/// Runs one round of the training that guides the packages' build, so that a change which breaks it is noticed.
pub fn run_training(bench: &Bench) -> Result<()> {
    shell::run(Command::new(bench.commands.join("greentic-bench")).args(["--train", "1"]))
}
