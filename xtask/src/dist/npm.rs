//! The npm package. Its `bin` entries are the programs themselves, so no Node process stands between a client and the server.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{DOCUMENTS, Member, PROGRAMS, Release, SUMMARY, VERSION};

impl Release<'_> {
    pub fn npm_package(&self) -> Result<PathBuf> {
        let (system, processor) = platform()?;
        let entry = |name: &str| (name.to_owned(), Value::from(format!("bin/{name}{EXE_SUFFIX}")));
        let manifest = json!({
            "name": "greentic",
            "version": VERSION,
            "description": SUMMARY,
            "license": env!("CARGO_PKG_LICENSE"),
            "bin": Map::from_iter(PROGRAMS.map(entry)),
            "os": [system],
            "cpu": [processor],
        });
        let mut members = vec![Member::text("package.json", format!("{manifest:#}\n"))];
        members.extend(self.programs_under("bin")?);
        for name in DOCUMENTS {
            members.push(Member::document(name, name)?);
        }
        self.write_tar(&format!("greentic-{VERSION}-{system}-{processor}.tgz"), "package", &members)
    }
}

/// This machine, in the words of Node's `process.platform` and `process.arch`.
fn platform() -> Result<(&'static str, &'static str)> {
    let system = match OS {
        "macos" => "darwin",
        "windows" => "win32",
        other => other,
    };
    match ARCH {
        "x86_64" => Ok((system, "x64")),
        "aarch64" => Ok((system, "arm64")),
        other => bail!("there is no npm package for the processor {other}"),
    }
}
