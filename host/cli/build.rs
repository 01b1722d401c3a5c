//! Has the linker put the functions that a first call runs next to each other. They are a tenth of the code, and spread
//! over all of it they cost a page fault each. A stale list only loses some of the gain.

use std::process::Command;
use std::{env, fs, io};

/// Written by `cargo xtask bench --startup-list`.
const LIST: &str = "startup.symbols";

/// The list is made under Valgrind, which has no room for wasmtime's pool, and holds no names of these two libraries.
const UNLISTED: &str = "*(.text._ZN8wasmtime7runtime2vm*) *libstd-*(.text .text.*) *mimalloc*(.text .text.*)";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    let variable = |name| env::var(name).unwrap_or_default();
    // Other linkers than the default, such as mold, cannot read such a script.
    let has_own_linker = !variable("RUSTC_LINKER").is_empty() || variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("TARGET") != "x86_64-unknown-linux-gnu" || variable("PROFILE") != "release" || has_own_linker {
        return Ok(());
    }
    if variable("HOST") == variable("TARGET") && loader_reads_packed_relocations() {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    let list = fs::read_to_string(LIST)?;
    let sections: String = list.lines().map(|name| format!(".text.{name}17h* .text.unlikely.{name}17h*\n")).collect();
    let script = format!("{}/startup.ld", variable("OUT_DIR"));
    fs::write(
        &script,
        format!("SECTIONS {{ .text.startup : {{ *({sections}) {UNLISTED} }} }} INSERT BEFORE .text;\n"),
    )?;
    println!("cargo::rustc-link-arg-bins=-T{script}");
    Ok(())
}

/// Packed, the relocations that every start reads take 20 KB and not 2 MB. glibc understands them from 2.36 on.
fn loader_reads_packed_relocations() -> bool {
    let version = || {
        let answer = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
        answer.trim().strip_prefix("glibc 2.")?.parse::<u32>().ok()
    };
    version().is_some_and(|minor| minor >= 36)
}
