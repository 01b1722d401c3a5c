//! The kinds of caller on the network, and what is known of each.

use serde_json::{Map, Value};

use crate::Caller;

/// Everybody who needs no token, or who has the one shared token.
const SHARED: &str = "http";
/// Enough for any user name and most mail addresses.
const MAX_ID_LENGTH: usize = 64;

impl Caller {
    /// Everybody who needs no token, or who has the one shared token.
    pub fn shared() -> Self {
        Self::remote(SHARED, &[], Map::new())
    }

    pub fn is_shared(&self) -> bool {
        self.id() == SHARED
    }

    /// Whether `callers` may have this id. Every other kind of caller is `local`, `http`, or has a `:` in its id. With
    /// no capitals, slashes or leading dot, no two ids are the same to a file system or a careless reader either.
    pub fn is_id_for_listing(id: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        id.len() <= MAX_ID_LENGTH
            && id.bytes().next().is_some_and(is_plain)
            && id.bytes().all(|byte| is_plain(byte) || b"._@-".contains(&byte))
            && !["local", SHARED].contains(&id)
    }

    /// Whether it is an entry of `callers`.
    pub fn is_listed(&self) -> bool {
        Self::is_id_for_listing(self.id())
    }

    /// Whether it has a token of its own, from `callers` or from an issuer of JWTs.
    pub fn is_individual(&self) -> bool {
        self.is_listed() || self.id().starts_with("jwt:")
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.facts()["groups"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    pub fn claims(&self) -> &Value {
        &self.facts()["claims"]
    }
}
