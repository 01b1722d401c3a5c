use std::path::{Path, PathBuf};

use greentic_market::{Added, AddedSources, ClientFile};
use greentic_policy::StoredGrants;
use greentic_runtime::Host;
use greentic_store::{StateFilter, Store};

use crate::grants::{GrantArgs, Workload};
use crate::sign_in::login_name;
use crate::{Exit, output};

/// Remove an added source, with its copy, its grant, its keys, its state and its entries in clients
#[derive(clap::Args)]
#[command(after_help = "Example:\n  greentic remove gitea")]
pub(crate) struct Args {
    name: String,
}

pub(crate) async fn run(Args { name }: &Args) -> anyhow::Result<Exit> {
    let host = Host::new(GrantArgs::default().options(Workload::OneCall)?);
    let sources = AddedSources::read(host.home())?;
    // `greentic list` shows the servers of `greentic server add` too.
    let own_files = match sources.get(name).is_none() && host.registry().get(name).is_ok() {
        true => host.registry().remove(name)?,
        false => {
            let added = sources.find(name)?;
            // Another source that is added under this name gets the same path, and must not inherit the state.
            if let Some(copy) = &added.copy {
                let own = StateFilter { source: Some(identity_of(&host, copy)), ..StateFilter::default() };
                Store::new(host.home()).delete_state(own).await?;
            }
            forget(&host, name, added)?
        }
    };
    output::line(format!("Removed `{name}`"));
    own_files.inspect(|folder| note_kept_files(folder));
    Ok(Exit::Success)
}

pub(super) fn note_kept_files(folder: &Path) {
    output::note(format_args!("The files that the server wrote are now in {}.", folder.display()));
}

fn identity_of(host: &Host, copy: &Path) -> String {
    let copies = AddedSources::copies(host.home());
    copies.canonicalize().unwrap_or(copies).join(copy).display().to_string()
}

/// Removes whichever parts of a source exist. Its record goes last, so a failure leaves it under its rules, and removable.
/// Returns where a confined server's own files now are.
pub(super) fn forget(host: &Host, name: &str, added: &Added) -> anyhow::Result<Option<PathBuf>> {
    let (home, copies) = (host.home(), AddedSources::copies(host.home()));
    let (grants, store) = (StoredGrants::new(home), host.secrets().store());
    let mut own_files = None;
    let folder = match &added.copy {
        Some(copy) => {
            let identity = identity_of(host, copy);
            if grants.read()?.sources().any(|source| source == identity) {
                grants.remove(&identity)?;
            }
            copy.iter().next().map(|first| copies.join(first))
        }
        None => {
            if host.registry().get(name).is_ok() {
                own_files = host.registry().remove(name)?;
            }
            Some(copies.join(name))
        }
    };
    for stored in
        store.list()?.iter().filter(|stored| added.secrets.contains(&stored.name) || stored.name == login_name(name))
    {
        store.remove(&stored.name)?;
    }
    for entry in &added.clients {
        // A client's file that is broken must not keep a key from being removed.
        if let Err(error) = ClientFile::open(entry.client, &entry.file).and_then(|file| file.remove(name)) {
            output::warning(format_args!("`{name}` is still in {}: {error:#}", entry.file.display()));
        }
    }
    // The record can be edited by hand, and nothing outside the folder of copies is ever deleted.
    let is_a_copy =
        |folder: &PathBuf| folder.parent() == Some(&copies) && folder.file_name().is_some() && folder.exists();
    folder.filter(is_a_copy).map(fs_err::remove_dir_all).transpose()?;
    AddedSources::set(home, name, None)?;
    Ok(own_files)
}
