//! Which secret a component gets, and where it may send it.

use std::fmt;
use std::str::FromStr;

use crate::{DeclaredSecret, Network, Origin, SecretSource};

/// A part of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// In lower case.
    Header(String),
    Query(String),
    Cookie(String),
    Path,
    Body,
}

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':').map_or((text, ""), |(kind, name)| (kind, name.trim())) {
            ("path", "") => Ok(Self::Path),
            ("body", "") => Ok(Self::Body),
            ("header", name) if !name.is_empty() => Ok(Self::Header(name.to_ascii_lowercase())),
            ("query", name) if !name.is_empty() => Ok(Self::Query(name.to_owned())),
            ("cookie", name) if !name.is_empty() => Ok(Self::Cookie(name.to_owned())),
            _ => Err(format!("`{text}` is not a place; write header:NAME, query:NAME, cookie:NAME, path or body")),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Cookie(name) => write!(f, "cookie:{name}"),
            Self::Path => f.write_str("path"),
            Self::Body => f.write_str("body"),
        }
    }
}

/// The form in which secret names are compared.
pub fn normal_name(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' }).collect()
}

/// A spelling of a guest's secret name that is safe in advice which people paste into a shell.
pub fn plain_name(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
    if is_plain { name.to_owned() } else { normal_name(name) }
}

/// A secret as the operator bound it.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretGrant {
    /// May hold `*`.
    pub name: String,
    pub source: SecretSource,
    /// Empty if the operator left it to the component's one origin.
    pub origins: Vec<Origin>,
    /// Empty if the operator left it to the component's declaration.
    pub places: Vec<Place>,
    pub reveal: bool,
    pub mask: bool,
}

/// Where a secret may go, with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretPermit {
    /// Empty if the operator has yet to choose.
    pub origins: Vec<Origin>,
    pub places: Vec<Place>,
}

impl SecretGrant {
    pub fn new(name: impl Into<String>, source: SecretSource) -> Self {
        Self { name: name.into(), source, origins: Vec::new(), places: Vec::new(), reveal: false, mask: true }
    }

    pub fn matches(&self, name: &str) -> bool {
        let name = normal_name(name);
        let mut pieces = self.name.split('*').map(normal_name);
        let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(&first)) else { return false };
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        let after_middle = pieces.try_fold(rest, |rest, piece| rest.split_once(&piece).map(|(_, after)| after));
        after_middle.is_some_and(|rest| rest.ends_with(&last))
    }

    /// For a component that asks for this secret as `name`.
    pub fn permit(&self, name: &str, network: &Network, declared: &[DeclaredSecret]) -> SecretPermit {
        let origins = match &self.origins[..] {
            [] => network.only_origin().into_iter().cloned().collect(),
            chosen => chosen.to_vec(),
        };
        let places = if self.places.is_empty() { default_places(name, declared) } else { self.places.clone() };
        SecretPermit { origins, places }
    }
}

fn default_places(name: &str, declared: &[DeclaredSecret]) -> Vec<Place> {
    let wanted = normal_name(name);
    let declarations = || declared.iter().filter(|secret| normal_name(&secret.name) == wanted);
    if let Some(secret) = declarations().find(|secret| !secret.places.is_empty()) {
        return secret.places.clone();
    }
    let mut spellings = declarations().map(|secret| secret.name.as_str()).chain([name]);
    match spellings.find_map(|name| name.strip_prefix("auth.param.")?.split_once('.')) {
        Some((_tool, parameter)) => vec![
            Place::Query(parameter.to_owned()),
            Place::Header(parameter.to_ascii_lowercase()),
            Place::Cookie(parameter.to_owned()),
        ],
        None => vec![Place::Header("authorization".to_owned())],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_in_normal_form_and_by_star() {
        let matches = |pattern, name| SecretGrant::new(pattern, SecretSource::Env("K".into())).matches(name);
        assert!(matches("auth.param.find.key", "AUTH_PARAM_FIND_KEY"));
        assert!(matches("auth.*.key", "auth.param.find.key") && matches("*", "x") && matches("a*b*c", "a1b2c"));
        assert!(!matches("key", "key2") && !matches("ab*ba", "aba") && !matches("a*b*c", "acb"));
    }
}
