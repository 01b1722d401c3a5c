//! The only files that the page can write: the `.ygtc` files that are flows of the sources which the console was given.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use greentic_catalog::fingerprint;
use greentic_document::Problem;
use greentic_pack::{FlowFile, Source};
use greentic_runtime::Home;
use serde::Serialize;

use super::line_endings;

/// The whole text is checked each time that the typing pauses.
pub(super) const MAX_FLOW_BYTES: usize = 512 << 10;
const EXTENSION: &str = "ygtc";

pub(super) struct Editable<'a> {
    pub(super) flow: &'a FlowFile,
    /// Its path within its pack.
    pub(super) name: String,
    /// With every symbolic link resolved.
    pub(super) path: PathBuf,
}

/// A file as the page has it.
#[derive(Serialize)]
pub(super) struct Stored {
    /// With `\n` for each line ending, as a text box has it.
    text: String,
    pub(super) revision: String,
}

pub(super) enum Saved {
    Written(Stored),
    ChangedElsewhere,
}

impl<'a> Editable<'a> {
    /// Links are resolved now, and not when the source was loaded, so one that has appeared since leads nowhere else.
    pub(super) fn all(source: &'a Source, home: &Home) -> impl Iterator<Item = Self> {
        let root = Path::new(&source.identity);
        source.flows.iter().filter_map(move |flow| {
            let path = flow.path.as_ref()?.canonicalize().ok()?;
            // A lone flow is its own root.
            let within = path.strip_prefix(root).ok()?;
            let name = if path == root { path.file_name()?.to_str()? } else { within.to_str()? }.replace('\\', "/");
            (path.extension()? == EXTENSION && !is_ours(&path, home)).then_some(Self { flow, name, path })
        })
    }

    pub(super) fn find(source: &'a Source, name: &str, home: &Home) -> Result<Self> {
        let found = Self::all(source, home).find(|editable| editable.name == name);
        found.with_context(|| format!("`{}` has no flow in a file `{name}` that can be edited", source.name))
    }

    pub(super) fn read(&self) -> Result<Stored> {
        Ok(Stored::of(&self.contents()?))
    }

    /// Replaces the file whole, and only if it is still the one of `revision`.
    pub(super) fn save(&self, text: &str, revision: &str) -> Result<Saved> {
        // Two tabs may save at once.
        static SAVING: Mutex<()> = Mutex::new(());
        let _turn = SAVING.lock().unwrap_or_else(PoisonError::into_inner);
        let (old, permissions) = (self.contents()?, fs_err::metadata(&self.path)?.permissions());
        ensure!(!permissions.readonly(), "{} is read-only", self.path.display());
        let new = line_endings::restore(&old, text);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(self.path.with_file_name(""))?;
            file.write_all(new.as_bytes())?;
            file.as_file().set_permissions(permissions)?;
            file.as_file().sync_all()?;
            // Compared last of all, since waiting for the disk takes long enough for another editor to save.
            if Stored::of(&old).revision != revision || self.contents()? != old {
                return Ok(Saved::ChangedElsewhere);
            }
            file.persist(&self.path)?;
            anyhow::Ok(Saved::Written(Stored::of(&new)))
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn contents(&self) -> Result<String> {
        let (mut bytes, shown) = (Vec::new(), self.path.display());
        ensure!(self.path.is_file(), "{shown} is not an ordinary file");
        fs_err::File::open(&self.path)?.take(2 * MAX_FLOW_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        // Line endings of two bytes can double a text that the editor took.
        ensure!(bytes.len() <= 2 * MAX_FLOW_BYTES, "{shown} is too large for the editor");
        String::from_utf8(bytes).ok().with_context(|| format!("{shown} is not UTF-8, so the editor would damage it"))
    }
}

impl Stored {
    fn of(contents: &str) -> Self {
        Self { text: line_endings::plain(contents), revision: fingerprint(&[contents]) }
    }
}

/// Whether it is a copy that we have pinned or unpacked, which nobody should edit.
fn is_ours(path: &Path, home: &Home) -> bool {
    [&home.data, &home.cache].into_iter().filter_map(|it| it.canonicalize().ok()).any(|it| path.starts_with(it))
}

/// Where a new file becomes one of the source's flows, with no change to its `pack.yaml`.
pub(super) fn folder_for_new(source: &Source, home: &Home) -> Option<PathBuf> {
    source.folder_of_flows().filter(|folder| !folder.is_symlink() && !is_ours(folder, home))
}

/// Writes a flow of one node, and returns its file's name within the pack.
pub(super) fn create(source: &Source, id: &str, home: &Home) -> Result<String> {
    let lists_them = Problem::new(format!("`{}` cannot be given a flow from here", source.name));
    let folder = folder_for_new(source, home).ok_or_else(|| lists_them.fix("add its file to `flows` in pack.yaml"))?;
    let is_id = id.len() <= 64
        && id.starts_with(|c: char| c.is_ascii_alphabetic())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(is_id, "a flow's name is up to 64 letters, digits, `-` and `_`, and starts with a letter");
    ensure!(source.flows.iter().all(|flow| flow.id != id), "`{}` has a flow `{id}` already", source.name);
    let path = folder.join(id).with_extension(EXTENSION);
    let text = format!("id: \"{id}\"\ntype: messaging\nnodes:\n  greet:\n    template: Hello\n    routing: out\n");
    fs_err::create_dir_all(&folder)?;
    fs_err::File::create_new(&path)?.write_all(text.as_bytes())?;
    Ok(path.strip_prefix(&source.identity)?.to_string_lossy().replace('\\', "/"))
}
