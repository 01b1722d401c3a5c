//! Lays an optimised program out so that a start reads less of it.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_for_this_linux = variable("TARGET") == "x86_64-unknown-linux-gnu" && variable("HOST") == variable("TARGET");
    // Only the toolchain's own linker is known to take the options.
    let is_about_linking = |flag: &str| flag.trim_start_matches("-C").starts_with("link");
    let has_own_linker =
        !variable("RUSTC_LINKER").is_empty() || variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').any(is_about_linking);
    if !is_for_this_linux || variable("PROFILE") != "release" || has_own_linker {
        return;
    }
    // Code that the compiler marks as rarely run is kept apart, so its pages are usually never mapped.
    println!("cargo::rustc-link-arg-bins=-Wl,-z,keep-text-section-prefix");
    // Packing takes the relocations that every start reads from 2 MB to 20 KB.
    if loader_reads_packed_relocations() {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// glibc reads them from 2.36 on.
fn loader_reads_packed_relocations() -> bool {
    let version = || {
        let answer = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
        answer.trim().strip_prefix("glibc 2.")?.parse::<u32>().ok()
    };
    version().is_some_and(|minor| minor >= 36)
}
