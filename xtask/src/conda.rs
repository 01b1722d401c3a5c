//! Programs from conda-forge, installed under `target/`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::shell;

/// The folder of a package's programs, or `None` if `program` is not installed there and micromamba is absent.
pub fn programs_from_conda_forge(package: &str, version: &str, program: &str) -> Result<Option<PathBuf>> {
    let prefix = shell::target_dir().join(format!("{package}-{version}"));
    if !prefix.join("bin").join(program).exists() {
        if Command::new("micromamba").arg("--version").output().is_err() {
            return Ok(None);
        }
        install_from_conda_forge(&format!("{package}={version}"), &prefix)?;
    }
    Ok(Some(prefix.join("bin")))
}

pub fn install_from_conda_forge(package: &str, prefix: &Path) -> Result<()> {
    let mut create = Command::new("micromamba");
    shell::run(create.args(["create", "--yes", "--quiet", "--channel", "conda-forge", package, "--prefix"]).arg(prefix))
}
