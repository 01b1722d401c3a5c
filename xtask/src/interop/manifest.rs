//! `deploy/kubernetes.yaml` against Kubernetes' published schemas, which PyPI's `kubernetes-validate` carries.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Bench, peers};
use crate::shell;

/// The first release whose `preStop` can sleep, and the newest that the validator knows.
const RELEASES: [&str; 2] = ["1.30", "1.37"];

pub fn run(bench: &Bench) -> Result<()> {
    let validator = peers::programs_from_pip("kubernetes-validate", "1.37.0")?.join("kubernetes-validate");
    let manifest = shell::root().join("deploy/kubernetes.yaml");
    let text = fs_err::read_to_string(&manifest)?;
    let objects = text.lines().filter(|line| line.starts_with("kind: ")).count();
    // The validator only warns of a kind that it has no schema for, so its successes are counted.
    let check = |file: &Path, release: &str| -> Result<(bool, String)> {
        let output = Command::new(&validator).args(["--strict", "-k", release]).arg(file).output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Ok((output.status.success() && said.matches(" passed for ").count() == objects, said))
    };
    for release in RELEASES {
        let (is_valid, said) = check(&manifest, release)?;
        ensure!(is_valid, "the manifest does not fit Kubernetes {release}:\n{said}");
    }
    let misspelt = bench.path("misspelt.yaml");
    fs_err::write(&misspelt, text.replace("livenessProbe", "livelinessProbe"))?;
    ensure!(!check(&misspelt, RELEASES[1])?.0, "the validator accepts a key that does not exist");
    println!(" {objects} objects fit Kubernetes {}", RELEASES.join(" and "));
    Ok(())
}
