//! Who a request is from.

mod caller;
mod jwt;

use greentic_catalog::Caller;
use greentic_document::Problem;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, StatusCode};
use secrecy::{ExposeSecret, SecretString};

pub(crate) use caller::shared_caller;
pub(crate) use jwt::METADATA_PATH;
pub use jwt::{FetchKeys, Jwt};

use crate::Refusal;

/// Nothing slows down guessing, so a token must be too long to guess.
const MIN_TOKEN_LENGTH: usize = 16;

/// How callers prove who they are. Their token goes no further than this check.
pub struct Authentication(Method);

enum Method {
    /// The token is kept as its hash, since hashes compare in constant time.
    Token(blake3::Hash, Caller),
    Jwt(Box<Jwt>),
}

impl Authentication {
    /// One token for everybody. Whoever has it is the caller `http`.
    pub fn token(token: &SecretString) -> anyhow::Result<Self> {
        let token = token.expose_secret().trim();
        if token.len() < MIN_TOKEN_LENGTH {
            let problem = Problem::new(format!("the bearer token has fewer than {MIN_TOKEN_LENGTH} characters"));
            return Err(problem.fix("make one with `openssl rand -hex 32`").into());
        }
        Ok(Self(Method::Token(blake3::hash(token.as_bytes()), shared_caller())))
    }

    /// Each of the issuer's subjects is a caller of its own.
    pub fn jwt(jwt: Jwt) -> Self {
        Self(Method::Jwt(Box::new(jwt)))
    }

    pub(crate) async fn check(&self, headers: &HeaderMap, warn: fn(&str)) -> Result<Caller, Refusal> {
        let refuse = |reason: &str| Refusal::new(StatusCode::UNAUTHORIZED, reason);
        let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) = (given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")))
            .ok_or_else(|| refuse("this server needs the header `Authorization: Bearer TOKEN`"))?;
        match &self.0 {
            Method::Token(expected, caller) if *expected == blake3::hash(token.trim().as_bytes()) => Ok(caller.clone()),
            Method::Token(..) => Err(refuse("the bearer token is wrong")),
            Method::Jwt(jwt) => (jwt.verify(token.trim(), warn).await)
                .map_err(|reason| refuse(&format!("the token is not valid: {reason}"))),
        }
    }

    /// The document that tells clients where to get a token, if there is such a place.
    pub(crate) fn metadata(&self) -> Option<String> {
        self.as_jwt().map(|jwt| jwt.metadata().to_string())
    }

    /// The `WWW-Authenticate` header of a refusal.
    pub(crate) fn challenge(&self) -> HeaderValue {
        let url = self.as_jwt().and_then(Jwt::metadata_url);
        let challenge = url.and_then(|url| format!("Bearer resource_metadata=\"{url}\"").try_into().ok());
        challenge.unwrap_or(HeaderValue::from_static("Bearer"))
    }

    fn as_jwt(&self) -> Option<&Jwt> {
        match &self.0 {
            Method::Jwt(jwt) => Some(jwt),
            Method::Token(..) => None,
        }
    }
}
