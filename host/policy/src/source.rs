//! Where a secret's value comes from.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use async_trait::async_trait;
use greentic_catalog::{Caller, MissingCredential};
use greentic_document::Problem;
use secrecy::SecretString;

use crate::aws::AWS_VARIABLES;
use crate::{AwsSigning, Network, OAuth, OwnSecret};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
    Store(String),
    /// A `store:` name that holds `{caller}`.
    Own(Box<OwnSecret>),
    OAuth(Box<OAuth>),
    Aws(Box<AwsSigning>),
}

impl SecretSource {
    /// The source as clients may be told it, unless it names one of the operator's files or servers.
    pub fn public_name(&self) -> Option<String> {
        matches!(self, Self::Env(_) | Self::Store(_) | Self::Own(_)).then(|| self.to_string())
    }

    /// The environment variables that it is read from.
    pub fn variables(&self) -> Vec<&str> {
        match self {
            Self::Env(name) => vec![name],
            Self::OAuth(oauth) => match &**oauth {
                OAuth::Client { client_secret, refresh_token, .. } => {
                    client_secret.iter().chain(refresh_token).flat_map(Self::variables).collect()
                }
                OAuth::ServiceAccount { .. } => Vec::new(),
            },
            Self::Aws(signing) => match &signing.key {
                Some(key) => key.parts().flat_map(Self::variables).collect(),
                None => AWS_VARIABLES.to_vec(),
            },
            Self::File(_) | Self::Store(_) => Vec::new(),
            Self::Own(own) => own.client_secret().into_iter().flat_map(Self::variables).collect(),
        }
    }

    /// The variables, files and stored secrets that must have a value for this source to have one.
    pub fn parts(&self) -> Vec<Self> {
        match self {
            Self::OAuth(oauth) => match &**oauth {
                OAuth::Client { client_secret, refresh_token, .. } => {
                    client_secret.iter().chain(refresh_token).cloned().collect()
                }
                OAuth::ServiceAccount { file, .. } => vec![Self::File(file.clone())],
            },
            Self::Aws(signing) => signing.key().parts().cloned().collect(),
            Self::Own(own) => [self].into_iter().chain(own.client_secret()).cloned().collect(),
            Self::Env(_) | Self::File(_) | Self::Store(_) => vec![self.clone()],
        }
    }
}

impl FromStr for SecretSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':').filter(|(_, rest)| !rest.is_empty()) {
            Some(("env", name)) => Ok(Self::Env(name.to_owned())),
            Some(("file", path)) => std::path::absolute(path).map(Self::File).map_err(|error| error.to_string()),
            Some(("store", name)) => Self::stored(name),
            Some(("aws", scope)) => scope.parse().map(|signing| Self::Aws(Box::new(signing))),
            // The text may be a key, so it is not repeated.
            _ => Err("a secret is given by its source, never its value: env:VAR, file:PATH or store:NAME".to_owned()),
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "env:{name}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Store(name) => write!(f, "store:{name}"),
            Self::Own(own) => write!(f, "store:{}", own.name),
            Self::OAuth(oauth) => match &**oauth {
                OAuth::Client { token_url, .. } => write!(f, "oauth:{token_url}"),
                OAuth::ServiceAccount { file, .. } => write!(f, "oauth:{}", file.display()),
            },
            Self::Aws(signing) => write!(f, "aws:{}/{}", signing.region, signing.service),
        }
    }
}

/// Why a source has no value for a caller. It never holds one.
#[derive(Debug)]
pub struct Unresolved {
    pub problem: Problem,
    /// Set if the caller must add a credential of their own.
    pub missing: Option<MissingCredential>,
}

impl From<Problem> for Unresolved {
    fn from(problem: Problem) -> Self {
        Self { problem, missing: None }
    }
}

#[async_trait]
pub trait SecretResolver: Send + Sync {
    /// For a use that all callers share, so a caller's own source has no value here. The error never holds a value.
    async fn resolve(&self, source: &SecretSource) -> Result<SecretString, Problem>;

    /// Called on every call that needs the secret. A request for a token goes by `network`, as the component's own do.
    async fn resolve_for(
        &self,
        source: &SecretSource,
        _network: &Network,
        _caller: &Caller,
    ) -> Result<SecretString, Unresolved> {
        Ok(self.resolve(source).await?)
    }

    /// The values that the source is known to have, for masking. It never asks a token endpoint.
    async fn known_values(&self, source: &SecretSource, _caller: &Caller) -> Vec<SecretString> {
        self.resolve(source).await.into_iter().collect()
    }

    /// What changes when the source comes to stand for somebody else, and not when an access token is renewed.
    async fn identity(&self, source: &SecretSource) -> Option<SecretString> {
        self.resolve(source).await.ok()
    }

    /// As [`Self::identity`], for a caller's own secret.
    async fn stamp(&self, own: &OwnSecret, _caller: &Caller) -> Result<u64, Unresolved> {
        Err(Problem::new(format!("store:{} needs the secret store", own.name)).into())
    }

    /// The page on which `caller` adds or replaces `own`, if there is one for them.
    fn page_for(&self, _own: &OwnSecret, _caller: &Caller) -> Option<String> {
        None
    }

    /// A server answered 401 to a request that held this value. Returns whether resolving again gives a new one.
    fn note_refused(&self, _value: &SecretString, _caller: &Caller) -> bool {
        false
    }
}

/// Resolves `env:` and `file:`.
pub struct LocalSecrets;

#[async_trait]
impl SecretResolver for LocalSecrets {
    async fn resolve(&self, source: &SecretSource) -> Result<SecretString, Problem> {
        Self::read(source).map_err(Problem::new)
    }
}

impl LocalSecrets {
    fn read(source: &SecretSource) -> Result<SecretString, String> {
        let text = match source {
            SecretSource::Env(name) => std::env::var(name).map_err(|error| match error {
                std::env::VarError::NotPresent => format!("the variable {name} is not set"),
                std::env::VarError::NotUnicode(_) => format!("the variable {name} is not UTF-8 text"),
            })?,
            SecretSource::File(path) => {
                std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?
            }
            SecretSource::Store(_) | SecretSource::OAuth(_) => return Err(format!("{source} needs the secret store")),
            SecretSource::Own(_) => {
                return Err(format!("{source} is each caller's own, and all callers share this use"));
            }
            SecretSource::Aws(_) => return Err(format!("{source} only signs HTTP requests, and has no value to give")),
        };
        // Editors add these, and no key has them.
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            blank if blank.trim().is_empty() => Err(format!("{source} is empty")),
            value => Ok(value.into()),
        }
    }
}
