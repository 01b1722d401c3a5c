use std::sync::Arc;

use anyhow::ensure;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use secrecy::{ExposeSecret, SecretString};

use super::Jwt;

/// Nothing slows down guessing, so a token must be too long to guess.
const MIN_TOKEN_LENGTH: usize = 16;

/// How callers prove who they are. Their token goes no further than this check.
pub struct Authentication(Method);

enum Method {
    /// Hashes compare in constant time.
    Token(blake3::Hash),
    Jwt(Box<Jwt>),
}

impl Authentication {
    pub fn token(token: &SecretString) -> anyhow::Result<Self> {
        let token = token.expose_secret().trim();
        ensure!(
            token.len() >= MIN_TOKEN_LENGTH,
            "the bearer token has fewer than {MIN_TOKEN_LENGTH} characters\nhint: make one with `openssl rand -hex 32`"
        );
        Ok(Self(Method::Token(blake3::hash(token.as_bytes()))))
    }

    pub fn jwt(jwt: Jwt) -> Self {
        Self(Method::Jwt(Box::new(jwt)))
    }

    pub(super) fn as_jwt(&self) -> Option<&Jwt> {
        match &self.0 {
            Method::Jwt(jwt) => Some(jwt),
            Method::Token(_) => None,
        }
    }

    /// The caller's name if the token has one, or why the request is refused.
    pub(super) async fn check(&self, headers: &HeaderMap, warn: fn(&str)) -> Result<Option<Arc<str>>, String> {
        let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) = (given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")))
            .ok_or("this server needs the header `Authorization: Bearer TOKEN`")?;
        match &self.0 {
            Method::Token(expected) if *expected == blake3::hash(token.trim().as_bytes()) => Ok(None),
            Method::Token(_) => Err("the bearer token is wrong".to_owned()),
            Method::Jwt(jwt) => jwt.verify(token.trim(), warn).await,
        }
    }
}
