//! A node's configuration, compiled: constants, references and templates in any structure.

use greentic_catalog::Failure;
use greentic_document::closest;
use serde_json::Value;

use crate::data::Data;
use crate::reader::{Reader, Setting, Spot};
use crate::reference::{Reference, split_path};
use crate::state::Scope;
use crate::template::Template;

pub(crate) enum Mapping {
    Constant(Data),
    Reference(Reference),
    Template(Template),
    Map(Vec<(String, Mapping)>),
    List(Vec<Mapping>),
}

impl Mapping {
    pub(crate) fn empty() -> Self {
        Self::Constant(Data::default())
    }

    pub(crate) fn read(reader: &mut Reader<'_>, at: &Spot<'_>) -> Option<Self> {
        match at.value {
            Value::String(text) => Self::read_text(reader, at, text),
            Value::Object(map) if map.len() == 1 && map.contains_key("$literal") => {
                Some(Self::Constant(Data::of(map["$literal"].clone())))
            }
            Value::Object(_) => Self::read_entries(reader, at.entries()),
            Value::Array(_) => {
                let items: Vec<_> = at.items().map(|item| Self::read(reader, &item)).collect();
                Some(Self::List(items.into_iter().collect::<Option<_>>()?).folded())
            }
            scalar => Some(Self::Constant(Data::of(scalar.clone()))),
        }
    }

    pub(crate) fn read_entries<'s>(
        reader: &mut Reader<'_>,
        entries: impl Iterator<Item = (&'s str, Spot<'s>)>,
    ) -> Option<Self> {
        // Collected first, so that a fault does not hide those after it.
        let entries: Vec<_> = entries.map(|(key, spot)| Some((key.to_owned(), Self::read(reader, &spot)?))).collect();
        Some(Self::Map(entries.into_iter().collect::<Option<_>>()?).folded())
    }

    fn read_text(reader: &mut Reader<'_>, at: &Spot<'_>, text: &str) -> Option<Self> {
        if text.contains("{{") {
            return Template::read(reader, at, text, Setting::Plain).map(Self::Template);
        }
        let steps = split_path(text).filter(|steps| steps.len() > 1 && text.starts_with(&format!("{}.", steps[0])));
        let Some(steps) = steps else { return Some(Self::Constant(Data::of(text))) };
        let (first, into_payload) = (steps[0].as_str(), steps[1] == "payload");
        if ["in", "parameters"].contains(&first) || into_payload && reader.positions.contains_key(first) {
            return reader.reference(at, steps, Setting::Plain, true).map(Self::Reference);
        }
        // These would be sent as they are, which is hardly ever what was meant.
        let meant = match closest(first, reader.node_ids().filter(|_| into_payload)) {
            Some(node) => format!("{node}{}", &text[first.len()..]),
            None if reader.item == Some(first) => format!("\"{{{{{text}}}}}\""),
            None => return Some(Self::Constant(Data::of(text))),
        };
        let fix = format!("did you mean `{meant}`? For that very text, write `{{$literal: {text}}}`");
        reader.fail("dangling-reference", at, format!("`{text}` looks like a reference, but is not one"), fix)
    }

    /// A structure of constants is built once, not at each run.
    fn folded(self) -> Self {
        let value = |part: &Self| part.constant().cloned();
        let whole: Option<Value> = match &self {
            Self::Map(entries) => entries.iter().map(|(key, part)| Some((key.clone(), value(part)?))).collect(),
            Self::List(items) => items.iter().map(value).collect(),
            _ => None,
        };
        whole.map_or(self, |whole| Self::Constant(Data::of(whole)))
    }

    pub(crate) fn constant(&self) -> Option<&Value> {
        match self {
            Self::Constant(data) => data.json(),
            _ => None,
        }
    }

    /// The value, where it is a constant or a parameter and so known before the flow runs.
    pub(crate) fn known(&self, parameters: &Data) -> Option<Data> {
        let reference = match self {
            Self::Constant(data) => return Some(data.clone()),
            Self::Reference(reference) => reference,
            Self::Template(template) => template.lone_reference()?,
            Self::Map(_) | Self::List(_) => return None,
        };
        parameters
            .at(&reference.steps[1..])
            .filter(|_| reference.steps[0] == "parameters" && reference.namesake.is_none())
    }

    /// Its keys, if it is written as a map, each with its value where that is known.
    pub(crate) fn known_entries(&self, parameters: &Data) -> Option<Vec<(String, Option<Data>)>> {
        match self {
            Self::Map(entries) => {
                Some(entries.iter().map(|(key, part)| (key.clone(), part.known(parameters))).collect())
            }
            _ => Some(
                self.known(parameters).filter(Data::is_map)?.entries().map(|(key, value)| (key, Some(value))).collect(),
            ),
        }
    }

    /// What is at `path` within it, where that is known.
    pub(crate) fn known_at(&self, path: &[&str], parameters: &Data) -> Option<Data> {
        match (self, path) {
            (Self::Map(entries), [first, rest @ ..]) => {
                entries.iter().find(|(key, _)| key == first)?.1.known_at(rest, parameters)
            }
            _ => self.known(parameters)?.at(path),
        }
    }

    /// Its entries, if it is written as a map.
    pub(crate) fn into_entries(self) -> Result<Vec<(String, Self)>, Self> {
        match self {
            Self::Map(entries) => Ok(entries),
            Self::Constant(data) if data.is_map() => {
                Ok(data.entries().map(|(key, value)| (key, Self::Constant(value))).collect())
            }
            other => Err(other),
        }
    }

    pub(crate) fn evaluate(&self, scope: Scope<'_>) -> Result<Data, Failure> {
        match self {
            Self::Constant(data) => Ok(data.clone()),
            Self::Reference(reference) => reference.require(scope, None),
            Self::Template(template) => template.evaluate(scope),
            Self::Map(entries) => {
                let entries = entries.iter().map(|(key, part)| Ok((key.clone(), part.evaluate(scope)?)));
                entries.collect::<Result<Vec<_>, _>>().map(Data::map)
            }
            Self::List(items) => {
                items.iter().map(|item| item.evaluate(scope)).collect::<Result<Vec<_>, _>>().map(Data::list)
            }
        }
    }
}
