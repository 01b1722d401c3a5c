//! Where a refresh token's replacement is kept, for providers that make each token good once.
//!
//! The operator's own token may come from a variable or a read-only file, so it is never overwritten. It is the key
//! to its latest replacement instead. That needs no keyring, and a new token from the operator starts afresh.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Context;
use greentic_storage::{check_version, lock, read_if_present, write_private};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::cipher::Cipher;

const FORMAT_VERSION: u64 = 1;
const LABEL: &str = "refresh token";

/// The sole right to use one line of refresh tokens, across processes, until it is dropped.
pub(super) struct Rotation {
    path: PathBuf,
    cipher: Cipher,
    _lock: Option<File>,
}

impl Rotation {
    /// Blocks while another holds it.
    pub(super) fn take(folder: &Path, original: &str) -> Self {
        let name = blake3::derive_key("greentic refresh token file name, version 1", original.as_bytes());
        let key = blake3::derive_key("greentic refresh token key, version 1", original.as_bytes());
        let path = folder.join(hex::encode(&name[..16])).with_extension("json");
        // A read-only home will do for a provider that never replaces a token.
        Self { _lock: lock(&path).ok(), path, cipher: Cipher::new(key) }
    }

    pub(super) fn latest(&self) -> anyhow::Result<Option<String>> {
        let Some(bytes) = read_if_present(&self.path)? else { return Ok(None) };
        let damaged = || format!("{} is damaged\nhint: sign in again for a new refresh token", self.path.display());
        let file: Value = serde_json::from_slice(&bytes).ok().with_context(damaged)?;
        check_version(&self.path, file["version"].as_u64(), FORMAT_VERSION)?;
        let token = file["sealed"].as_str().and_then(|sealed| self.cipher.open(LABEL, sealed)).with_context(damaged)?;
        Ok(Some(token.expose_secret().to_owned()))
    }

    pub(super) fn save(&self, token: &str) -> anyhow::Result<()> {
        let file = json!({"version": FORMAT_VERSION, "sealed": self.cipher.seal(LABEL, token)});
        write_private(&self.path, file.to_string().as_bytes())
    }
}
