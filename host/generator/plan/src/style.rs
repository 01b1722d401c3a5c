//! OpenAPI's table of `style` and `explode`.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::json::Json;
use crate::{Fault, Parameter, Style};

/// Each level of a `deepObject` reads its text again and takes some of the guest's stack.
const MAX_DEEP_OBJECT_DEPTH: usize = 32;

const STRICT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const SLASHES_KEPT: &AsciiSet = &STRICT.remove(b'/');
/// `#`, `&` and `+` would still change what the query says, and brackets may not stand in one.
const RESERVED_KEPT: &AsciiSet = &SLASHES_KEPT
    .remove(b':')
    .remove(b'?')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',')
    .remove(b';')
    .remove(b'=');

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Escape {
    Nothing,
    Strict,
    SlashesKept,
    ReservedKept,
}

impl Escape {
    pub(crate) fn apply(self, text: &str) -> String {
        let set = match self {
            Self::Nothing => return text.to_owned(),
            Self::Strict => STRICT,
            Self::SlashesKept => SLASHES_KEPT,
            Self::ReservedKept => RESERVED_KEPT,
        };
        utf8_percent_encode(text, set).collect()
    }

    fn for_names(self) -> Self {
        if self == Self::Nothing { self } else { Self::Strict }
    }
}

pub(crate) type Pairs = Vec<(String, String)>;

#[derive(Clone, Copy)]
pub(crate) struct Styling {
    pub(crate) style: Style,
    pub(crate) explode: bool,
    pub(crate) escape: Escape,
    /// Whether an empty list, and a null within a `deepObject`, are sent as `name=`, which is how a form clears a field.
    pub(crate) keeps_empty: bool,
}

impl Styling {
    pub(crate) fn of(parameter: &Parameter, escape: Escape) -> Self {
        Self { style: parameter.style, explode: parameter.explode, escape, keeps_empty: parameter.keeps_empty }
    }

    /// A value as one piece of text, for a path or a header.
    pub(crate) fn inline(self, name: &str, value: Json<'_>) -> String {
        let pieces = self.pieces(value);
        let assigned = |name: &str, text: &str| match text {
            "" => format!(";{name}"),
            _ => format!(";{name}={text}"),
        };
        match self.style {
            Style::Matrix if self.explode => {
                let name = self.escape.apply(name);
                pieces.iter().map(|(key, text)| assigned(key.as_ref().unwrap_or(&name), text)).collect()
            }
            Style::Matrix => assigned(&self.escape.apply(name), &join(&pieces, ",", ",")),
            Style::Label if self.explode => format!(".{}", join(&pieces, "=", ".")),
            Style::Label => format!(".{}", join(&pieces, ",", ",")),
            _ if self.explode => join(&pieces, "=", &self.delimiter()),
            _ => join(&pieces, &self.delimiter(), &self.delimiter()),
        }
    }

    /// A value as names and values, for a query, cookies or a form.
    pub(crate) fn pairs(self, name: &str, value: Json<'_>, pairs: &mut Pairs) -> Result<(), Fault> {
        if self.style == Style::DeepObject {
            return self.deep(name, value, 0, pairs);
        }
        // The table stops at one level. Spring, which describes paging this way, reads a list as a repeated name.
        if let Some(members) =
            value.members().filter(|_| self.explode && !matches!(self.style, Style::Repeated | Style::Json))
        {
            let repeated = Self { style: Style::Repeated, ..self };
            return members.into_iter().try_for_each(|(key, member)| repeated.pairs(&key, member, pairs));
        }
        let (name, pieces) = (self.escape.for_names().apply(name), self.pieces(value));
        if self.keeps_empty && pieces.is_empty() && value.is_list() {
            pairs.push((name, String::new()));
        } else if self.explode || self.style == Style::Repeated {
            pairs.extend(pieces.into_iter().map(|(_, text)| (name.clone(), text)));
        } else if !pieces.is_empty() {
            pairs.push((name, join(&pieces, &self.delimiter(), &self.delimiter())));
        }
        Ok(())
    }

    /// The table stops at one level. Below it, this follows the brackets that Rails, PHP and Stripe read.
    fn deep(self, name: &str, value: Json<'_>, depth: usize, pairs: &mut Pairs) -> Result<(), Fault> {
        if depth > MAX_DEEP_OBJECT_DEPTH {
            return Err(Fault::Arguments(format!("`{name}` nests more than {MAX_DEEP_OBJECT_DEPTH} deep")));
        }
        let items = value.items();
        if value.is_null() || items.as_ref().is_some_and(Vec::is_empty) {
            let is_kept = self.keeps_empty && (depth > 0 || !value.is_null());
            pairs.extend(is_kept.then(|| (self.escape.for_names().apply(name), String::new())));
        } else if let Some(members) = value.members() {
            for (key, member) in members {
                self.deep(&format!("{name}[{key}]"), member, depth + 1, pairs)?;
            }
        } else if let Some(items) = items {
            let numbered = items.iter().any(|item| item.is_nested());
            for (position, item) in items.into_iter().enumerate().filter(|(_, item)| !item.is_null()) {
                let name = if numbered { format!("{name}[{position}]") } else { format!("{name}[]") };
                self.deep(&name, item, depth + 1, pairs)?;
            }
        } else {
            pairs.push((self.escape.for_names().apply(name), self.escape.apply(&value.text())));
        }
        Ok(())
    }

    /// A scalar, a list's items, or an object's members with their keys, escaped and without nulls.
    fn pieces(self, value: Json<'_>) -> Vec<(Option<String>, String)> {
        if self.style == Style::Json {
            return vec![(None, self.escape.apply(value.raw()))];
        }
        let members = if self.style == Style::Repeated { None } else { value.members() };
        let keyed: Vec<_> = match members {
            Some(members) => members.into_iter().map(|(key, member)| (Some(key), member)).collect(),
            None => value.items().unwrap_or_else(|| vec![value]).into_iter().map(|item| (None, item)).collect(),
        };
        let present = keyed.into_iter().filter(|(_, item)| !item.is_null());
        let names = self.escape.for_names();
        present.map(|(key, item)| (key.map(|key| names.apply(&key)), self.escape.apply(&item.text()))).collect()
    }

    fn delimiter(self) -> String {
        match self.style {
            Style::SpaceDelimited => self.escape.apply(" "),
            Style::PipeDelimited => self.escape.apply("|"),
            Style::TabDelimited => self.escape.apply("\t"),
            _ => ",".to_owned(),
        }
    }
}

fn join(pieces: &[(Option<String>, String)], after_key: &str, between: &str) -> String {
    let mut joined = String::new();
    for (position, (key, text)) in pieces.iter().enumerate() {
        if position > 0 {
            joined.push_str(between);
        }
        if let Some(key) = key {
            joined.push_str(key);
            joined.push_str(after_key);
        }
        joined.push_str(text);
    }
    joined
}

pub(crate) fn join_pairs(pairs: Pairs, between: &str) -> String {
    join(&pairs.into_iter().map(|(name, text)| (Some(name), text)).collect::<Vec<_>>(), "=", between)
}
