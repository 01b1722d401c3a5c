//! The parts in which one generated component differs from another.
//!
//! Every generated component is the same guest with its own plan. So a host that runs a description needs no component.
//! It reads the tool list from the plan, compiles one build of the guest that has no plan, and hands that one operation
//! with each call.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use greentic_catalog::{Annotations, Replies, Schema, Tool};
use greentic_plan::{Listing, Plan};

use crate::api::OPERATION_KEY;
use crate::stamp::stamp;

pub const SHARED_GUEST: &[u8] = include_bytes!("../guest.shared.wasm");

/// The parts of a component that this release generated. Another release may lay out its plan differently.
pub struct Parts {
    pub(crate) plan: Vec<u8>,
    pub(crate) hints: String,
    pub(crate) replies: Vec<u8>,
}

impl Parts {
    /// Builds the component, which runs in any host.
    pub fn component(&self) -> Vec<u8> {
        stamp(&self.plan, &self.hints, &self.replies)
    }

    /// Returns the access that the tools ask for, as JSON.
    pub fn hints(&self) -> &str {
        &self.hints
    }

    /// Returns a hash of all three parts. It is of another kind than a component's, so no wasm can have the same one.
    pub fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new_derive_key("greentic generated parts");
        for part in [&self.plan, self.hints.as_bytes(), &self.replies] {
            hasher.update(&part.len().to_le_bytes()).update(part);
        }
        hasher.finalize()
    }

    /// Moves the reply schemas out, which saves copying them. Call [`Self::component`] and [`Self::digest`] before this.
    pub fn take_replies(&mut self) -> Replies {
        Replies::new(std::mem::take(&mut self.replies))
    }

    /// Returns the tools that the component would list, without the meta that is meant for other hosts. This host reads
    /// the secrets from the hints, and parsing that meta would slow every listing.
    pub fn tools(&self) -> Vec<Tool> {
        Plan(&self.plan).listings().iter().map(tool).collect()
    }

    /// Returns one of [`Self::tools`], and copies none of the others.
    pub fn tool(&self, name: &str) -> Option<Tool> {
        Plan(&self.plan).listings::<&str>().iter().find(|listing| listing.name == name).map(tool)
    }

    /// Returns the tool's encoded operation, which [`SHARED_GUEST`] takes in place of a tool's name.
    pub fn encoded_operation(&self, tool: &str) -> Option<String> {
        Plan(&self.plan).encoded_operation(tool).map(|bytes| STANDARD.encode(bytes))
    }
}

fn tool(listing: &Listing<&str>) -> Tool {
    let operation = listing.meta.iter().find(|(key, _)| *key == OPERATION_KEY);
    let schema = Schema::parse(listing.input_schema.to_owned()).expect("a generated schema is JSON");
    Tool {
        annotations: Annotations {
            read_only_hint: Some(listing.read_only),
            destructive_hint: listing.destructive,
            ..Annotations::default()
        },
        operation: operation.map(|(_, json)| Arc::new(serde_json::from_str(json).expect("an operation is JSON"))),
        ..Tool::new(listing.name, listing.description, schema)
    }
}
