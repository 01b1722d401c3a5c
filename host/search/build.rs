//! Takes only the English stop words from their crate. Linking all its languages would slow the start of every command.

use std::path::Path;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets it");
    std::fs::write(Path::new(&folder).join("stop_words.txt"), stop_words::get("en").join("\n"))
}
