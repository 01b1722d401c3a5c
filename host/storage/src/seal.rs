//! Encrypting what is stored, for crates that know nothing of keys.

/// Both methods may block, on the disk and on the keyring. A text opens only under the `label` that it was sealed with.
pub trait Seal: Send + Sync {
    /// Gives the text as it is if the user has no key.
    fn seal(&self, label: &str, text: &str) -> anyhow::Result<String>;

    /// Also takes a text that was stored before there was a key.
    fn open(&self, label: &str, stored: String) -> anyhow::Result<String>;
}
