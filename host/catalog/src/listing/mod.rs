//! Tools as MCP clients and model providers accept them.
//!
//! A provider refuses every request of a session over one schema that it dislikes. So a listing shows a cleaned copy of
//! each schema, which may let more values through, and calls are still validated against the original.

mod clean;
mod meta;
mod pattern;
mod root;
mod size;

use std::collections::HashSet;
use std::sync::OnceLock;

use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(crate) use self::clean::with_nulls_admitted;
pub use self::meta::ListedMeta;
pub use self::size::ListingSize;
use crate::{Schema, Tool};

/// The cleaned forms of one schema, each made on first use.
#[derive(Debug, Default)]
pub(crate) struct Cleaned {
    is_sound_as_generated: OnceLock<bool>,
    input: OnceLock<ListedForm>,
    sound: OnceLock<Option<Schema>>,
}

/// How an input schema is listed.
#[derive(Debug)]
struct ListedForm {
    /// Absent if the original needs no change.
    cleaned: Option<Schema>,
    /// The listed name and the real name of each argument whose name providers refuse.
    renamed: Vec<(String, String)>,
}

impl ListedForm {
    fn of_input(schema: &Schema) -> Self {
        let mut cleaned = sound(schema).unwrap_or_else(|| json!({}));
        root::flatten(&mut cleaned);
        let renamed = root::rename_arguments(&mut cleaned);
        Self { cleaned: (cleaned != *schema.value()).then(|| cleaned.into()), renamed }
    }
}

/// `schema` as JSON Schema 2020-12 whose references all resolve, unless it is beyond repair.
fn sound(schema: &Schema) -> Option<Value> {
    clean::clean(schema.value()).filter(jsonschema::draft202012::meta::is_valid)
}

impl Schema {
    fn listed_form(&self) -> &ListedForm {
        self.cleaned().input.get_or_init(|| ListedForm::of_input(self))
    }

    fn sound(&self) -> Option<&Self> {
        self.cleaned().sound.get_or_init(|| sound(self).map(Self::from)).as_ref()
    }

    pub(crate) fn renamed_arguments(&self) -> &[(String, String)] {
        &self.listed_form().renamed
    }

    /// What can still be checked of a schema that has a [`Self::fault`].
    pub fn repaired(&self) -> Self {
        self.sound().filter(|sound| sound.fault().is_none()).cloned().unwrap_or_else(Self::open)
    }
}

impl Tool {
    /// The input schema for a client or a model.
    pub fn listed_input(&self) -> &Schema {
        let schema = &self.input_schema;
        let is_sound = || *schema.cleaned().is_sound_as_generated.get_or_init(|| needs_no_cleaning(schema.text()));
        if self.operation.is_some() && is_sound() {
            schema
        } else {
            schema.listed_form().cleaned.as_ref().unwrap_or(schema)
        }
    }

    /// The output schema for a client, unless it is beyond repair.
    pub fn listed_output(&self) -> Option<&Schema> {
        self.output_schema.as_ref()?.sound()
    }
}

/// The generator writes sound schemas, but for the patterns and choices that it copies from a description. Looking at
/// those in the text spares a listing of a thousand tools from parsing any schema.
fn needs_no_cleaning(text: &str) -> bool {
    let after = |key: &'static str| {
        memmem::find_iter(text.as_bytes(), key)
            .map(move |at| serde_json::Deserializer::from_str(&text[at + key.len() - 1..]))
    };
    let is_portable = |given: String| pattern::portable(&given).is_some_and(|listed| listed == given);
    // Two numbers can be equal and spelt differently, so any but plain integers take the long way.
    let is_plain = |choice: &str| choice.starts_with('"') || !choice.contains(['.', '+', '-', '{']);
    let are_distinct = |choices: Vec<&RawValue>| {
        let mut seen = HashSet::with_capacity(choices.len());
        choices.iter().all(|choice| is_plain(choice.get()) && seen.insert(choice.get()))
    };
    text.starts_with(r#"{"type":"object","properties":{"#)
        && after(r#""pattern":""#).all(|mut reader| String::deserialize(&mut reader).is_ok_and(is_portable))
        && after(r#""enum":["#).all(|mut reader| Vec::deserialize(&mut reader).is_ok_and(are_distinct))
}

#[cfg(test)]
mod tests;
