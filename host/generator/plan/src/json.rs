//! JSON that is read one level at a time, so that numbers keep their digits and a body is copied as it came.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Json<'a>(#[serde(borrow)] &'a RawValue);

pub(crate) type Members<'a> = Vec<(String, Json<'a>)>;

impl<'a> Json<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub(crate) fn raw(self) -> &'a str {
        self.0.get()
    }

    pub(crate) fn is_null(self) -> bool {
        self.raw() == "null"
    }

    pub(crate) fn is_nested(self) -> bool {
        self.raw().starts_with(['{', '['])
    }

    pub(crate) fn items(self) -> Option<Vec<Self>> {
        self.raw().starts_with('[').then(|| serde_json::from_str(self.raw()).ok())?
    }

    pub(crate) fn members(self) -> Option<Members<'a>> {
        let read = || serde_json::Deserializer::from_str(self.raw()).deserialize_map(InOrder).ok();
        self.raw().starts_with('{').then(read)?
    }

    /// A string's characters, and anything else as JSON.
    pub(crate) fn text(self) -> Cow<'a, str> {
        let raw = self.raw();
        match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(inside) if !inside.contains('\\') => inside.into(),
            Some(inside) => serde_json::from_str::<String>(raw).map_or(inside.into(), Cow::Owned),
            // JSON Schema counts 3.0 as an integer, and servers do not.
            None => raw.strip_suffix(".0").unwrap_or(raw).into(),
        }
    }
}

pub(crate) fn member<'a>(members: &Members<'a>, name: &str) -> Option<Json<'a>> {
    members.iter().find(|(key, _)| key == name).map(|(_, value)| *value)
}

struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Members<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        core::iter::from_fn(|| entries.next_entry().transpose()).collect()
    }
}
