use greentic_document::Diagnostic;
use greentic_plan::{About, BASE_URL_VARIABLE, Listing, Operation, Plan};
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Parts;
use crate::files::Input;
use crate::lower::origin;
use crate::stamp::stamp;

/// The entry of a tool's meta that the host reads for its rules, and does not list to clients.
pub(crate) const OPERATION_KEY: &str = greentic_catalog::Operation::META_KEY;

/// A description's tools, ready to become a component.
pub struct Api {
    pub about: About,
    pub tools: Vec<GeneratedTool>,
    pub secrets: Vec<Secret>,
    /// A diagnostic for each operation that is too flawed to become a tool.
    pub left_out: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// The text of [`greentic_catalog::Replies`].
    pub(crate) replies: String,
    pub(crate) neighbours: Vec<Input>,
}

pub struct GeneratedTool {
    pub listing: Listing,
    pub operation: Operation,
    /// Whether the schema says less than the description does, in order to fit its budget.
    pub shortened: bool,
    /// The operation's key under `paths`.
    pub path: String,
    pub tags: Vec<String>,
    pub scopes: Vec<String>,
    pub(crate) needs_credential: bool,
}

/// A secret that some tool sends. It serialises as an item of the hints' `secrets.required`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Secret {
    pub key: String,
    /// Whether every call that needs a credential needs this one.
    pub required: bool,
    pub description: String,
    #[serde(rename = "in")]
    pub places: IndexSet<String>,
}

impl GeneratedTool {
    /// Estimates how many bytes the tool adds to MCP's `tools/list`.
    pub fn listing_bytes(&self) -> usize {
        const KEYS_AND_ANNOTATIONS: usize = 100;
        let Listing { name, description, input_schema, .. } = &self.listing;
        KEYS_AND_ANNOTATIONS + name.len() + description.len() + input_schema.len()
    }
}

impl Api {
    pub fn component(&self) -> Vec<u8> {
        stamp(&self.plan(), &self.hints().to_string(), self.replies.as_bytes())
    }

    /// Returns the parts, and the other files that they were made from.
    pub(crate) fn into_parts(self) -> (Parts, Vec<Input>) {
        let (plan, hints) = (self.plan(), self.hints().to_string());
        (Parts { plan, hints, replies: self.replies.into() }, self.neighbours)
    }

    fn plan(&self) -> Vec<u8> {
        let (operations, listings): (Vec<_>, Vec<_>) =
            self.tools.iter().map(|tool| (&tool.operation, &tool.listing)).unzip();
        Plan::encode(&self.about, &operations, &listings)
    }

    /// Returns the other files that the description's `$ref`s lead to.
    pub fn other_files(&self) -> impl Iterator<Item = &std::path::Path> {
        self.neighbours.iter().map(|input| input.path.as_path())
    }

    /// Whether some tool has no host until the operator sets a base URL.
    pub fn lacks_host(&self) -> bool {
        self.tools.iter().any(|tool| origin(&tool.operation.base_url).is_none())
    }

    pub fn origins(&self) -> IndexSet<&str> {
        self.tools.iter().filter_map(|tool| origin(&tool.operation.base_url)).collect()
    }

    /// The content of `<stem>.component-meta.json`.
    pub fn metadata(&self) -> Value {
        let servers = self.tools.iter().map(|tool| &tool.operation.base_url).filter(|url| !url.is_empty());
        json!({
            "version": 1,
            "name": self.about.name,
            "title": self.about.title,
            "protocol": "25.06.18",
            "servers": servers.collect::<IndexSet<_>>(),
            "secret_requirements": self.secrets,
            "oauth_scopes": self.tools.iter().flat_map(|tool| &tool.scopes).collect::<IndexSet<_>>(),
            "tools": self.tools.iter().map(|tool| &tool.listing.name).collect::<Vec<_>>(),
        })
    }

    fn hints(&self) -> Value {
        let mut hints =
            json!({"version": 1, "network": {"allow": self.origins()}, "secrets": {"required": self.secrets}});
        if self.lacks_host() {
            hints["env"] = json!({"passthrough": [BASE_URL_VARIABLE]});
        }
        hints
    }
}
