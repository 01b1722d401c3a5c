//! The release archive.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::shell;

const PROGRAMS: [&str; 3] = ["greentic", "greentic-dev", "greentic-mcp-gen"];
const DOCUMENTS: [&str; 2] = ["LICENSE", "README.md"];

#[derive(clap::Args)]
pub struct Args {
    /// Pack the debug build, to try the archive's layout quickly
    #[arg(long)]
    debug: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (commands, staged) = (shell::build_commands(!args.debug)?, tempfile::tempdir()?);
    let suffix = if args.debug { "-debug" } else { "" };
    let name = format!("greentic-{}-{}{suffix}", env!("CARGO_PKG_VERSION"), shell::host_triple()?);
    stage(&commands, staged.path())?;

    let compression = if args.debug { Compression::none() } else { Compression::best() };
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), compression));
    // No builder's name, clock or umask gets in.
    archive.mode(tar::HeaderMode::Deterministic);
    for entry in walkdir::WalkDir::new(staged.path()).sort_by_file_name() {
        let path = entry?.into_path();
        archive.append_path_with_name(&path, Path::new(&name).join(path.strip_prefix(staged.path())?))?;
    }
    let folder = shell::target_dir().join("dist");
    let path = folder.join(format!("{name}.tar.gz"));
    fs_err::create_dir_all(folder)?;
    fs_err::write(&path, archive.into_inner()?.finish()?)?;
    println!("{}", path.display());
    Ok(())
}

/// Lays files out as under `/usr/local`, where each shell looks for its completions.
fn stage(commands: &Path, root: &Path) -> Result<()> {
    let place = |path: &str| -> Result<_> {
        let path = root.join(path);
        fs_err::create_dir_all(path.parent().unwrap_or(root))?;
        Ok(path)
    };
    for document in DOCUMENTS {
        fs_err::copy(shell::root().join(document), place(document)?)?;
    }
    for program in PROGRAMS {
        fs_err::copy(commands.join(program), place(&format!("bin/{program}"))?)?;
        for (kind, path) in [
            ("bash", format!("share/bash-completion/completions/{program}")),
            ("fish", format!("share/fish/vendor_completions.d/{program}.fish")),
            ("zsh", format!("share/zsh/site-functions/_{program}")),
        ] {
            let script = shell::output(Command::new(commands.join("greentic")).args(["completions", kind, program]))?;
            fs_err::write(place(&path)?, script)?;
        }
    }
    Ok(())
}
