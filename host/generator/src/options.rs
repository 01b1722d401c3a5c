use std::path::PathBuf;

use url::Url;

use crate::Profile;

/// In bytes, which is about 4,000 tokens. Nearly every real operation fits whole.
pub const DEFAULT_SCHEMA_BUDGET: usize = 16 << 10;

/// Gets a document that a `$ref` names by its URL, or says why it will not.
pub type Fetch = Box<dyn Fn(&Url) -> Result<Vec<u8>, String> + Send>;

#[derive(Default)]
pub struct Options {
    /// An operation becomes a tool if every one of these selects it.
    pub profiles: Vec<Profile>,
    /// The most bytes that a tool's input schema should take.
    pub schema_budget: Option<usize>,
    /// In place of the description's servers.
    pub base_url: Option<Url>,
    /// Folders besides the description's own that a `$ref` may lead into.
    pub reference_folders: Vec<PathBuf>,
    /// With none, no `$ref` reaches the network.
    pub fetch: Option<Fetch>,
}
