//! Encrypting what is stored, for crates that know nothing of keys.

/// The methods may block, on the disk and on the keyring. A text opens only under the `label` that it was sealed with.
pub trait Seal: Send + Sync {
    /// Gives the text as it is if the user has no key.
    fn seal(&self, label: &str, text: &str) -> anyhow::Result<String>;

    /// Also takes a text that was stored before there was a key.
    fn open(&self, label: &str, stored: String) -> anyhow::Result<String>;

    /// A key for `purpose` that follows from the user's, and reveals nothing of it. `None` if the user has no key.
    fn derive_key(&self, purpose: &str) -> anyhow::Result<Option<[u8; 32]>>;
}
