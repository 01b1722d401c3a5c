//! Caches what is generated from descriptions that are run directly. Each description has one entry, which holds a hash
//! of the rest of the entry, a header as a line of JSON, the reply schemas and the plan.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use greentic_document::Document;
use greentic_storage::{Cached, Home, write_cache};
use serde::{Deserialize, Serialize};

use crate::description::real_path;
use crate::files::Input;
use crate::{Description, Options, Parts};

/// More warnings would bury a command's own output. `greentic gen` shows them all.
const MAX_WARNINGS_SHOWN: usize = 5;

#[derive(Serialize, Deserialize)]
struct Header {
    /// A fingerprint of this crate. It serves as the format version, since any change to the crate changes it.
    generator: String,
    inputs: Vec<Input>,
    warnings: Vec<String>,
    hints: String,
    replies_length: usize,
}

/// Returns what a description generates with the default options, and warnings about operations that are left out.
/// It is regenerated only when the description or a file that it refers to changes.
pub fn parts_and_warnings(description: &Path, home: &Home) -> anyhow::Result<(Parts, Vec<String>)> {
    if let Some(found) = cached(description, home) {
        return Ok(found);
    }
    let bytes = Document::read_bytes(description)?;
    let own = real_path(description).map(|path| Input::new(path, Some(&bytes)));
    let api = Description::of_file(description, bytes)?.lower(&Options::default())?;

    let mut warnings: Vec<_> = api.left_out.iter().take(MAX_WARNINGS_SHOWN).map(ToString::to_string).collect();
    if let Some(more @ 1..) = api.left_out.len().checked_sub(MAX_WARNINGS_SHOWN) {
        warnings.push(format!(
            "{more} more operations are left out; see them with `greentic gen --spec FILE --list-tools`"
        ));
    }
    let (parts, neighbours) = api.into_parts();
    let inputs = own.into_iter().chain(neighbours).collect();
    let (hints, replies_length) = (parts.hints.clone(), parts.replies.len());
    let header =
        Header { generator: env!("GENERATOR_FINGERPRINT").to_owned(), inputs, warnings, hints, replies_length };
    // A cache that cannot be written costs only time.
    store(description, home, &header, &parts).ok();
    Ok((parts, header.warnings))
}

/// Returns the files that the description's cache entry was made from, or nothing if it has no entry.
pub fn inputs_of(description: &Path, home: &Home) -> Vec<PathBuf> {
    let header = || {
        let mut entry = BufReader::new(File::open(entry_path(description, home)?).ok()?);
        entry.seek_relative(blake3::OUT_LEN as i64).ok()?;
        Header::deserialize(&mut serde_json::Deserializer::from_reader(entry)).ok()
    };
    header().into_iter().flat_map(|header| header.inputs).map(|input| input.path).collect()
}

fn cached(description: &Path, home: &Home) -> Option<(Parts, Vec<String>)> {
    let mut entry = std::fs::read(entry_path(description, home)?).ok()?;
    let (hash, rest) = entry.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    let line = &rest[..rest.iter().position(|byte| *byte == b'\n')?];
    let header: Header = serde_json::from_slice(line).ok()?;
    if header.generator != env!("GENERATOR_FINGERPRINT")
        || blake3::hash(rest) != *hash
        || !header.inputs.iter().all(Input::is_unchanged)
    {
        return None;
    }
    let replies = rest[line.len() + 1..].get(..header.replies_length)?.to_vec();
    entry.drain(..hash.len() + line.len() + 1 + replies.len());
    Some((Parts { plan: entry, hints: header.hints, replies }, header.warnings))
}

fn store(description: &Path, home: &Home, header: &Header, parts: &Parts) -> anyhow::Result<()> {
    let mut entry =
        [&[0; blake3::OUT_LEN][..], &serde_json::to_vec(header)?, b"\n", &parts.replies, &parts.plan].concat();
    let (hash, rest) = entry.split_at_mut(blake3::OUT_LEN);
    hash.copy_from_slice(blake3::hash(rest).as_bytes());
    entry_path(description, home).map_or(Ok(()), |path| write_cache(&path, &entry))
}

fn entry_path(description: &Path, home: &Home) -> Option<PathBuf> {
    let key = blake3::hash(real_path(description)?.as_os_str().as_encoded_bytes());
    Some(home.cached(Cached::GeneratedComponents).join(&key.to_hex()[..32]))
}
