//! The fastest build, for the packages and the benchmark. The compiler is guided by a profile of the program at work.
//!
//! The profile is made afresh whenever the program changes, so none is committed that could go stale.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use xtask::conda::programs_from_conda_forge;

use crate::shell;

/// With far fewer, code that runs once in each call would count as rare beside the compiler's own loops.
const TRAINING_ROUNDS: &str = "40";

/// Builds the three commands and the benchmark, and returns their folder.
pub fn build() -> Result<PathBuf> {
    // This is found first, since the first build takes a long time.
    let merger = llvm_profdata()?;
    let folder = shell::target_dir().join("profiles");
    let (raw, merged, stamp) = (folder.join("raw"), folder.join("greentic.profdata"), folder.join("greentic.programs"));

    let instrumented = build_with(&format!("-Cprofile-generate={}", raw.display()))?;
    let [product, trainer] =
        ["greentic", "greentic-bench"].map(|name| instrumented.join(format!("{name}{EXE_SUFFIX}")));
    let programs = format!("{} {}", blake3::hash(&fs_err::read(product)?), blake3::hash(&fs_err::read(&trainer)?));
    // Training again would give slightly different counts, and so rebuild everything.
    if !merged.exists() || fs_err::read_to_string(&stamp).ok().as_ref() != Some(&programs) {
        fs_err::remove_dir_all(&raw).ok();
        fs_err::create_dir_all(&raw)?;
        let mut training = Command::new(trainer);
        // The trainer is instrumented too, and its own counts must stay out of the profile.
        training.env("LLVM_PROFILE_FILE", folder.join("trainer.profraw"));
        shell::run(training.args(["--train", TRAINING_ROUNDS]))?;
        shell::run(Command::new(merger).arg("merge").arg(&raw).arg("--output").arg(&merged))?;
        fs_err::write(stamp, programs)?;
    }
    build_with(&format!("-Cprofile-use={}", merged.display()))
}

fn build_with(flag: &str) -> Result<PathBuf> {
    let given = std::env::var("RUSTFLAGS").unwrap_or_default();
    let flags = given.split_whitespace().chain([flag]).collect::<Vec<_>>().join("\x1f");
    // Naming the target keeps the flag away from build scripts and macros.
    let (target, mut cargo) = (shell::host_triple()?, shell::cargo());
    cargo.args(["build", "--locked", "--profile", "dist", "--target", &target]).env("CARGO_ENCODED_RUSTFLAGS", flags);
    shell::run(cargo.args(["-p", "greentic", "-p", "greentic-bench", "--bins"]))?;
    Ok(shell::target_dir().join(target).join("dist"))
}

/// Finds the program that merges profiles. It must be of the same LLVM release as the compiler.
fn llvm_profdata() -> Result<PathBuf> {
    let rustc = |args: &[&str]| shell::output(Command::new("rustc").args(args));
    let name = format!("llvm-profdata{EXE_SUFFIX}");
    let own = Path::new(rustc(&["--print", "target-libdir"])?.trim()).with_file_name("bin").join(&name);
    if own.exists() {
        return Ok(own);
    }
    let about = rustc(&["--version", "--verbose"])?;
    let version = about.lines().find_map(|line| line.strip_prefix("LLVM version: ")).context("rustc names no LLVM")?;
    let folder = programs_from_conda_forge("llvm-tools", version, &name)?;
    Ok(folder.context("llvm-profdata is missing: run `rustup component add llvm-tools`")?.join(name))
}
