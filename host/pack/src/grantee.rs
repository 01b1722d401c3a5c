//! What recorded grants need to know about a source: the key that they are stored under, and who vouches for its code.

use std::path::{Path, PathBuf};

use crate::component::Origin;
use crate::{Archive, Component, Reference, Result, Source, archive, folder, lookup, toolmap};

/// The most symbolic links that are followed in one path. Linux has the same limit.
const MAX_LINKS: usize = 40;

impl Source {
    /// Returns the keys that signed the source's archive.
    pub fn signers(&self) -> Vec<String> {
        self.archive.as_deref().map(signers_of).unwrap_or_default()
    }

    /// Returns the identities that `reference` may have, even if its files have been deleted. There is one list for
    /// each searched folder, in search order. Nothing is read or downloaded.
    pub fn possible_identities(reference: &str) -> Result<Vec<Vec<String>>> {
        if let Some(remote) = Reference::detect(reference)? {
            return Ok(vec![vec![remote.repository()]]);
        }
        let places =
            lookup::SEARCHED.iter().filter_map(|folder| std::path::absolute(Path::new(folder).join(reference)).ok());
        let identities = |path: PathBuf| {
            let is_manifest =
                folder::FILE_NAMES.iter().chain(&archive::MANIFEST_NAMES).any(|name| path.ends_with(name));
            let own = if is_manifest { path.parent().unwrap_or(&path) } else { &path };
            let paths = [own.to_owned()].into_iter().chain(toolmap::FILE_NAMES.map(|name| own.join(name)));
            paths.map(|path| canonical_as_far_as_it_exists(&path, MAX_LINKS).to_string_lossy().into_owned()).collect()
        };
        Ok(places.map(identities).collect())
    }
}

impl Component {
    /// Returns the keys whose signatures cover the component's bytes. An archive's signature does not cover a component
    /// that the archive only refers to.
    pub fn signers(&self) -> Vec<String> {
        match &self.origin {
            Origin::Archived { archive, .. } => signers_of(archive),
            _ => Vec::new(),
        }
    }
}

fn signers_of(archive: &Archive) -> Vec<String> {
    archive.signers().iter().map(ToString::to_string).collect()
}

fn canonical_as_far_as_it_exists(path: &Path, links_left: usize) -> PathBuf {
    if let Ok(canonical) = path.canonicalize() {
        return canonical;
    }
    let Some(parent) = path.parent() else { return path.to_owned() };
    let parent = canonical_as_far_as_it_exists(parent, links_left);
    match (path.read_link(), path.file_name()) {
        (Ok(target), _) if links_left > 0 => canonical_as_far_as_it_exists(&parent.join(target), links_left - 1),
        (_, Some(name)) => parent.join(name),
        (_, None) => parent.parent().unwrap_or(&parent).to_owned(),
    }
}
