//! `greentic cache`: where the cache is, and emptying it.

use greentic_storage::{Cached, Home};
use indicatif::HumanBytes;
use walkdir::WalkDir;

use crate::{Exit, output};

const EXAMPLE: &str = "Example:\n  greentic cache clean";

/// Find or empty the cache of compiled code and downloads
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Delete everything that can be compiled or downloaded again. Grants, secrets, state and runs are kept
    #[command(after_help = EXAMPLE)]
    Clean,
    /// Print the cache's folder
    #[command(after_help = "Example:\n  greentic cache dir")]
    Dir,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Exit> {
    let home = Home::from_env()?;
    match args.action {
        Action::Clean => clean(&home)?,
        Action::Dir => output::line(home.cache.to_string_lossy()),
    }
    Ok(Exit::Success)
}

/// Deletes only our own folders, since `GREENTIC_HOME` may name a place whose `cache` holds other things too.
fn clean(home: &Home) -> anyhow::Result<()> {
    let mut sizes = Vec::new();
    for folder in Cached::ALL.map(|kind| home.cached(kind)).iter().filter(|folder| folder.exists()) {
        let entries = WalkDir::new(folder).follow_root_links(false).into_iter().flatten();
        sizes.extend(entries.flat_map(|entry| entry.metadata()).filter(|it| it.is_file()).map(|file| file.len()));
        fs_err::remove_dir_all(folder)?;
    }
    let (count, size) = (output::counted(sizes.len(), "file"), HumanBytes(sizes.iter().sum()));
    output::note(format_args!("Deleted {count} ({size}) from {}", home.cache.display()));
    Ok(())
}
