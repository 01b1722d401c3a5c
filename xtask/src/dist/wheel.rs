//! The wheel. It holds no Python: installers copy the programs from its `scripts` folder onto the PATH.

use std::env::consts::{ARCH, OS};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Member, Release, SUMMARY, VERSION};
use crate::shell;

impl Release<'_> {
    pub fn wheel(&self) -> Result<PathBuf> {
        let (name, tag) = (format!("greentic-{VERSION}"), format!("py3-none-{}", platform_tag()?));
        let about = |file: &str| format!("{name}.dist-info/{file}");
        let mut members = self.programs_under(&format!("{name}.data/scripts"))?;
        members.extend([
            Member::document("LICENSE", about("licenses/LICENSE"))?,
            Member::text(about("METADATA"), metadata()?),
            Member::text(
                about("WHEEL"),
                format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n"),
            ),
        ]);
        let record: String = members.iter().map(record_line).chain([format!("{},,\n", about("RECORD"))]).collect();
        members.push(Member::text(about("RECORD"), record));

        let path = self.folder.join(format!("{name}-{tag}.whl"));
        let method = if self.is_compressed { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        let mut wheel = ZipWriter::new(fs_err::File::create(&path)?);
        for member in members {
            let options = SimpleFileOptions::default().compression_method(method).unix_permissions(member.mode);
            wheel.start_file(member.path, options)?;
            wheel.write_all(&member.bytes)?;
        }
        wheel.finish()?;
        Ok(path)
    }
}

fn metadata() -> Result<String> {
    let (licence, readme) = (env!("CARGO_PKG_LICENSE"), fs_err::read_to_string(shell::root().join("README.md"))?);
    Ok(format!(
        "Metadata-Version: 2.4\nName: greentic\nVersion: {VERSION}\nSummary: {SUMMARY}\nLicense-Expression: {licence}\n\
         License-File: LICENSE\nDescription-Content-Type: text/markdown\n\n{readme}"
    ))
}

fn record_line(member: &Member) -> String {
    let digest = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&member.bytes));
    format!("{},sha256={digest},{}\n", member.path, member.bytes.len())
}

/// The oldest system that the programs run on. On Linux that is one with the builder's glibc, and on macOS it is Rust's minimum.
fn platform_tag() -> Result<String> {
    Ok(match (OS, ARCH) {
        ("linux", _) => {
            let answer = shell::output(Command::new("getconf").arg("GNU_LIBC_VERSION"))?;
            let version = answer.trim().strip_prefix("glibc ").context("a Linux wheel must be built with glibc")?;
            format!("manylinux_{}_{ARCH}", version.replace('.', "_"))
        }
        ("macos", "aarch64") => "macosx_11_0_arm64".to_owned(),
        ("macos", "x86_64") => "macosx_10_12_x86_64".to_owned(),
        ("windows", "x86_64") => "win_amd64".to_owned(),
        ("windows", "aarch64") => "win_arm64".to_owned(),
        _ => bail!("there is no wheel for {OS} on {ARCH}"),
    })
}
