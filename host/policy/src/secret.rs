//! Which secret a component gets, and where it may send it.

use std::fmt;
use std::str::FromStr;

use crate::{DeclaredSecret, Network, Origin, SecretSource};

/// A part of a request where a secret may be placed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A header, whose name is in lower case.
    Header(String),
    Query(String),
    Cookie(String),
    Path,
    Body,
}

impl Place {
    /// Servers and proxies write URLs to their logs, so a secret goes there only when the operator clearly means it.
    fn is_in_url(&self) -> bool {
        matches!(self, Self::Query(_) | Self::Path)
    }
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

/// Returns a form of a guest's secret name that is safe in advice that people paste into a shell.
pub fn plain_name(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
    if is_plain { name.to_owned() } else { normal_name(name) }
}

/// A secret as the operator bound it.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretGrant {
    /// The secret's name, which may contain `*` wildcards.
    pub name: String,
    pub source: SecretSource,
    /// The origins that may receive the secret. If this is empty, the component's only allowed origin is used.
    pub origins: Vec<Origin>,
    /// The places that the secret may go. If this is empty, the component's declaration decides.
    pub places: Vec<Place>,
    pub reveal: bool,
    pub mask: bool,
    /// Greentic's files list the secrets of a whole host, so it is no mistake if no component declares one of them.
    pub is_host_wide: bool,
}

/// Where a secret may go, with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretPermit {
    /// This is empty if the operator has yet to choose an origin.
    pub origins: Vec<Origin>,
    pub places: Vec<Place>,
}

/// How a granted secret relates to a name that a component asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretMatch {
    No,
    Yes,
    /// The names match only after normalising, and treating them as one would put the key in a URL when a header would
    /// do.
    Doubtful,
}

impl SecretGrant {
    pub fn new(name: impl Into<String>, source: SecretSource) -> Self {
        let (origins, places) = (Vec::new(), Vec::new());
        Self { name: name.into(), source, origins, places, reveal: false, mask: true, is_host_wide: false }
    }

    pub fn matches(&self, name: &str) -> bool {
        let name = normal_name(name);
        let mut pieces = self.name.split('*').map(normal_name);
        let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(&first)) else { return false };
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        let after_middle = pieces.try_fold(rest, |rest, piece| rest.split_once(&piece).map(|(_, after)| after));
        after_middle.is_some_and(|rest| rest.ends_with(&last))
    }

    pub fn is_among(&self, declared: &[DeclaredSecret]) -> bool {
        // The exact comparison comes first because it is cheap, and this runs for each alternative that a call skips.
        let names = || declared.iter().map(|declared| declared.name.as_str());
        names().any(|name| name == self.name) || names().any(|name| self.matches(name))
    }

    /// Like [`Self::matches`], but the exact spelling matters when it decides between the places in `declared`.
    pub fn match_for(&self, name: &str, declared: &[DeclaredSecret]) -> SecretMatch {
        if self.name == name {
            return SecretMatch::Yes;
        }
        if !self.matches(name) {
            return SecretMatch::No;
        }
        let places_of = |name: &str| declared.iter().find(|secret| secret.name == name).map(|secret| &secret.places);
        let Some(asked) = places_of(name).filter(|_| !self.name.contains('*')) else { return SecretMatch::Yes };
        let avoids_url =
            |secret: &DeclaredSecret| !secret.places.is_empty() && !secret.places.iter().any(Place::is_in_url);
        match places_of(&self.name) {
            Some(own) if !own.is_empty() && own != asked => SecretMatch::No,
            _ if self.places.is_empty() && asked.iter().any(Place::is_in_url) && declared.iter().any(avoids_url) => {
                SecretMatch::Doubtful
            }
            _ => SecretMatch::Yes,
        }
    }

    /// Returns where the secret may go, for a component that asks for it as `name`.
    pub fn permit(&self, name: &str, network: &Network, declared: &[DeclaredSecret]) -> SecretPermit {
        let origins = match &self.origins[..] {
            [] => network.only_origin().into_iter().cloned().collect(),
            chosen => chosen.to_vec(),
        };
        let places = match self.match_for(name, declared) {
            // An AWS signature always goes in the `Authorization` header.
            _ if matches!(self.source, SecretSource::Aws(_)) => vec![Place::Header("authorization".to_owned())],
            _ if !self.places.is_empty() => self.places.clone(),
            SecretMatch::Yes => default_places(name, declared),
            SecretMatch::Doubtful | SecretMatch::No => default_places(&self.name, &[]),
        };
        SecretPermit { origins, places }
    }
}

fn default_places(name: &str, declared: &[DeclaredSecret]) -> Vec<Place> {
    let wanted = normal_name(name);
    let declarations = || declared.iter().filter(|secret| normal_name(&secret.name) == wanted);
    let placed = declarations().filter(|secret| !secret.places.is_empty());
    if let Some(secret) = placed.min_by_key(|secret| secret.name != name) {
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

    #[test]
    fn a_look_alike_name_reaches_a_url_only_where_there_is_no_other_place() {
        let declare =
            |name, place: &str| DeclaredSecret { places: vec![place.parse().unwrap()], ..DeclaredSecret::named(name) };
        let grant = SecretGrant::new("token", SecretSource::Env("K".into()));
        let beside = |other: Option<DeclaredSecret>| {
            let declared: Vec<_> = [declare("Token", "query:token")].into_iter().chain(other).collect();
            let places = grant.permit("Token", &Network::default(), &declared).places;
            (grant.match_for("Token", &declared), places.iter().any(Place::is_in_url))
        };
        assert_eq!(beside(None), (SecretMatch::Yes, true));
        assert_eq!(beside(Some(declare("Header", "header:x-key"))), (SecretMatch::Doubtful, false));
        assert_eq!(beside(Some(declare("token", "header:x-key"))), (SecretMatch::No, false));
    }
}
