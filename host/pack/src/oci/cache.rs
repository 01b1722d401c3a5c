//! Manifests and layers by digest, and the digest that each pulled tag is pinned to.

use std::path::PathBuf;

use greentic_document::{Diagnostic, Document};
use greentic_storage::{Home, check_version, read_if_present, write_cache, write_private};
use serde_json::{Value, json};

use super::{Artifact, Reference};
use crate::archive::MAX_ARCHIVE_BYTES;
use crate::manifest::items;
use crate::root::{MAX_FILE_BYTES, unreadable};
use crate::{Kind, Result, Sha256};

const PIN_VERSION: u64 = 1;

/// The layer of a manifest that holds the pack or component.
pub(super) struct Layer {
    pub(super) kind: Kind,
    pub(super) digest: Sha256,
    pub(super) size: u64,
}

impl Layer {
    pub(super) fn of(manifest: &[u8], reference: &Reference) -> Result<Self> {
        let refuse = |message: &str| Diagnostic::new("bad-artifact", reference, message);
        let manifest: Value = serde_json::from_slice(manifest).map_err(|_| refuse("its manifest is not JSON"))?;
        let layers = items(&manifest["layers"]);
        if layers.iter().any(|layer| !items(&layer["urls"]).is_empty()) {
            return Err(refuse("a layer of it points to another server with `urls`, which is never followed"));
        }
        let of_kind = |kind, marks: [&str; 2]| {
            let is_marked = |layer: &&Value| {
                let title = layer["annotations"]["org.opencontainers.image.title"].as_str().unwrap_or_default();
                layer["mediaType"].as_str().unwrap_or_default().contains(marks[0]) || title.ends_with(marks[1])
            };
            layers.iter().find(is_marked).map(|layer| (kind, layer))
        };
        let found =
            of_kind(Kind::Archive, ["gtpack", ".gtpack"]).or_else(|| of_kind(Kind::Component, ["wasm", ".wasm"]));
        let (kind, layer) = found.ok_or_else(|| {
            refuse("it has no layer that is a pack or a component").fix("container images cannot be run here")
        })?;
        let digest = layer["digest"].as_str().and_then(Sha256::parse);
        let (digest, size) =
            digest.zip(layer["size"].as_u64()).ok_or_else(|| refuse("its layer has no SHA-256 or size"))?;
        let limit = if kind == Kind::Archive { MAX_ARCHIVE_BYTES } else { MAX_FILE_BYTES };
        if size > limit {
            return Err(Diagnostic::new(
                "too-large",
                reference,
                format!("it is over the limit of {} MiB", limit >> 20),
            ));
        }
        Ok(Self { kind, digest, size })
    }
}

/// `None` unless both the manifest and its layer are there and whole.
pub(super) fn find(reference: &Reference, home: &Home) -> Result<Option<Artifact>> {
    let Some(pinned) = pin(reference, home)? else { return Ok(None) };
    let Some(manifest) = read_blob(pinned, home) else { return Ok(None) };
    let Layer { kind, digest, .. } = Layer::of(&manifest, reference)?;
    let artifact = Artifact { pinned: reference.at(pinned), kind, path: blob_path(digest, home), digest };
    Ok(read_blob(digest, home).map(|_| artifact))
}

/// The digest that a reference names, or that its tag had when it was last pulled.
pub(super) fn pin(reference: &Reference, home: &Home) -> Result<Option<Sha256>> {
    if let Some(digest) = reference.digest() {
        return Ok(Some(digest));
    }
    let path = pin_path(reference, home);
    let Some(bytes) = read_if_present(&path).map_err(|error| unreadable(&path, &error))? else { return Ok(None) };
    let record = Document::from_bytes(path.display(), bytes)?.value;
    check_version(&path, record["version"].as_u64(), PIN_VERSION).map_err(|error| unreadable(&path, &error))?;
    Ok(record["digest"].as_str().and_then(Sha256::parse))
}

pub(super) fn set_pin(reference: &Reference, digest: Sha256, home: &Home) -> anyhow::Result<()> {
    let record = json!({"version": PIN_VERSION, "reference": reference.to_string(), "digest": digest.to_string()});
    write_private(&pin_path(reference, home), record.to_string().as_bytes())
}

pub(super) fn read_blob(digest: Sha256, home: &Home) -> Option<Vec<u8>> {
    std::fs::read(blob_path(digest, home)).ok().filter(|bytes| Sha256::of(bytes) == digest)
}

pub(super) fn write_blob(digest: Sha256, bytes: &[u8], home: &Home) -> anyhow::Result<()> {
    write_cache(&blob_path(digest, home), bytes)
}

pub(super) fn blob_path(digest: Sha256, home: &Home) -> PathBuf {
    home.cache.join("oci").join(digest.hex())
}

fn pin_path(reference: &Reference, home: &Home) -> PathBuf {
    home.data.join("oci-pins").join(Sha256::of(reference.to_string().as_bytes()).hex()).with_extension("json")
}
