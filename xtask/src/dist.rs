//! The release files: an archive, a wheel and an npm package of the same programs.

mod npm;
mod wheel;

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::{optimised, shell};

/// The first is the product. The others are small, and start it under their names.
const PROGRAMS: [&str; 3] = ["greentic", "greentic-dev", "greentic-mcp-gen"];
const DOCUMENTS: [&str; 2] = ["LICENSE", "README.md"];
const VERSION: &str = env!("CARGO_PKG_VERSION");
const SUMMARY: &str = "Sandboxed MCP tools from API descriptions, for flows, the shell and any MCP client";

#[derive(clap::Args)]
pub struct Args {
    /// Pack the debug build, to try the files' layout quickly
    #[arg(long)]
    debug: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let commands = if args.debug { shell::build_commands()? } else { optimised::build()? };
    let folder = shell::target_dir().join(if args.debug { "packages-debug" } else { "packages" });
    fs_err::create_dir_all(&folder)?;
    let release = Release { commands: &commands, folder: &folder, is_compressed: !args.debug };
    for path in [release.archive()?, release.wheel()?, release.npm_package()?] {
        println!("{}", path.display());
    }
    Ok(())
}

pub struct Release<'a> {
    /// Holds the built programs.
    pub commands: &'a Path,
    /// Where the files are written.
    pub folder: &'a Path,
    pub is_compressed: bool,
}

/// A file in an archive or a package.
struct Member {
    path: String,
    bytes: Vec<u8>,
    mode: u32,
}

impl Member {
    fn text(path: impl Into<String>, text: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), bytes: text.into(), mode: 0o644 }
    }

    fn document(name: &str, path: impl Into<String>) -> Result<Self> {
        Ok(Self::text(path, fs_err::read(shell::root().join(name))?))
    }
}

impl Release<'_> {
    /// Lays files out as under `/usr/local`, where each shell looks for its completions.
    pub fn archive(&self) -> Result<PathBuf> {
        let mut members = self.programs_under("bin")?;
        for name in DOCUMENTS {
            members.push(Member::document(name, name)?);
        }
        for program in PROGRAMS {
            for (kind, path) in [
                ("bash", format!("share/bash-completion/completions/{program}")),
                ("fish", format!("share/fish/vendor_completions.d/{program}.fish")),
                ("zsh", format!("share/zsh/site-functions/_{program}")),
            ] {
                let mut greentic = Command::new(self.commands.join("greentic"));
                members.push(Member::text(path, shell::output(greentic.args(["completions", kind, program]))?));
            }
        }
        let name = format!("greentic-{VERSION}-{}", shell::host_triple()?);
        self.write_tar(&format!("{name}.tar.gz"), &name, &members)
    }

    fn programs_under(&self, folder: &str) -> Result<Vec<Member>> {
        let read = |program| {
            let file = format!("{program}{EXE_SUFFIX}");
            Ok(Member {
                bytes: fs_err::read(self.commands.join(&file))?,
                path: format!("{folder}/{file}"),
                mode: 0o755,
            })
        };
        PROGRAMS.into_iter().map(read).collect()
    }

    /// The headers hold no builder's name, clock or umask, so the same programs give the same file.
    fn write_tar(&self, file: &str, top_folder: &str, members: &[Member]) -> Result<PathBuf> {
        let path = self.folder.join(file);
        let compression = if self.is_compressed { Compression::best() } else { Compression::none() };
        let mut archive = tar::Builder::new(GzEncoder::new(fs_err::File::create(&path)?, compression));
        for member in members {
            let mut header = tar::Header::new_gnu();
            header.set_size(member.bytes.len() as u64);
            header.set_mode(member.mode);
            archive.append_data(&mut header, format!("{top_folder}/{}", member.path), member.bytes.as_slice())?;
        }
        archive.into_inner()?.finish()?;
        Ok(path)
    }
}
