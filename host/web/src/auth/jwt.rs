//! Access tokens that an OAuth authorisation server signed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::future::BoxFuture;
use greentic_catalog::Caller;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, get_current_timestamp};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::caller::jwt_caller;

/// How long a key that its issuer withdrew may still be believed.
const KEYS_GOOD_FOR: Duration = Duration::from_secs(600);
/// Tokens that name unknown keys must not make us flood the issuer.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(10);
/// Checking a signature costs more than a call, so a token that passed is remembered for this many seconds.
const REMEMBERED_FOR: u64 = 60;
const MAX_REMEMBERED: usize = 10_000;

const INCOMPLETE: &str = "it needs exp, iss and aud";

pub(crate) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Gives a JWK set, or one public key as PEM.
pub type FetchKeys = Box<dyn Fn() -> BoxFuture<'static, anyhow::Result<Vec<u8>>> + Send + Sync>;

pub struct Jwt {
    issuer: String,
    audience: String,
    fetch: FetchKeys,
    keys: Mutex<Keys>,
    fetching: tokio::sync::Mutex<()>,
    remembered: Mutex<HashMap<blake3::Hash, Verified>>,
}

struct Keys {
    all: Arc<[(Option<String>, DecodingKey)]>,
    fetched: Instant,
}

struct Verified {
    caller: Caller,
    /// In seconds since 1970.
    good_until: u64,
}

impl Jwt {
    /// Fetches the keys now, so that a mistake shows at the start, and again as they rotate.
    pub async fn new(issuer: String, audience: String, fetch: FetchKeys) -> anyhow::Result<Self> {
        let keys = Mutex::new(Keys { all: parse_keys(&fetch().await?)?.into(), fetched: Instant::now() });
        Ok(Self { issuer, audience, fetch, keys, fetching: Default::default(), remembered: Mutex::default() })
    }

    /// RFC 9728: where a client gets a token for this server.
    pub(super) fn metadata(&self) -> Value {
        json!({"resource": self.audience, "authorization_servers": [self.issuer], "bearer_methods_supported": ["header"]})
    }

    pub(super) fn metadata_url(&self) -> Option<Url> {
        let resource = Url::parse(&self.audience).ok()?;
        resource.join(&format!("{METADATA_PATH}{}", resource.path().trim_end_matches('/'))).ok()
    }

    /// The token's caller, or why the token is not valid.
    pub(super) async fn verify(&self, token: &str, warn: fn(&str)) -> Result<Caller, String> {
        let (digest, now) = (blake3::hash(token.as_bytes()), get_current_timestamp());
        if let Some(verified) = lock(&self.remembered).get(&digest).filter(|verified| verified.good_until > now) {
            return Ok(verified.caller.clone());
        }
        // Boxed, so that the future of every request need not have room for this rare step.
        let claims = Box::pin(self.check(token, warn)).await?;
        let expires = claims.get("exp").and_then(Value::as_f64).unwrap_or_default() as u64;
        let caller = jwt_caller(&self.issuer, claims)?;
        let mut remembered = lock(&self.remembered);
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(digest, Verified { caller: caller.clone(), good_until: expires.min(now + REMEMBERED_FOR) });
        Ok(caller)
    }

    async fn check(&self, token: &str, warn: fn(&str)) -> Result<Map<String, Value>, String> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| "it is not a JWT")?;
        let mut reason = "none of the issuer's keys signed it".to_owned();
        for (id, key) in self.keys(header.kid.as_deref(), warn).await.iter() {
            if id.is_some() && header.kid.is_some() && *id != header.kid {
                continue;
            }
            // The key decides which algorithms will do, never the token.
            let mut validation = Validation::new_for_family(key.family());
            validation.set_issuer(&[&self.issuer]);
            validation.set_audience(&[&self.audience]);
            validation.set_required_spec_claims(&["iss", "aud"]);
            validation.validate_exp = false;
            reason = match jsonwebtoken::decode(token, key, &validation).map_err(|error| error.into_kind()) {
                Ok(decoded) => return check_times(decoded.claims, validation.leeway),
                Err(ErrorKind::InvalidIssuer) => format!("its issuer is not {}", self.issuer),
                Err(ErrorKind::InvalidAudience) => format!("its audience is not {}", self.audience),
                Err(ErrorKind::MissingRequiredClaim(_) | ErrorKind::Json(_)) => INCOMPLETE.to_owned(),
                Err(_) => reason,
            };
        }
        Err(reason)
    }

    async fn keys(&self, wanted: Option<&str>, warn: fn(&str)) -> Arc<[(Option<String>, DecodingKey)]> {
        let has_wanted =
            |keys: &Keys| wanted.is_none() || keys.all.iter().any(|(id, _)| id.is_none() || id.as_deref() == wanted);
        // A fetch that is under way may bring the key, so a token that names a new one waits for it.
        let is_known = has_wanted(&lock(&self.keys));
        let _turn = if is_known { self.fetching.try_lock().ok() } else { Some(self.fetching.lock().await) };
        {
            let mut keys = lock(&self.keys);
            if keys.fetched.elapsed() < if has_wanted(&keys) { KEYS_GOOD_FOR } else { FETCH_AT_MOST_EVERY } {
                return keys.all.clone();
            }
            keys.fetched = Instant::now();
        }
        match (self.fetch)().await.and_then(|bytes| parse_keys(&bytes)) {
            Ok(fresh) => lock(&self.keys).all = fresh.into(),
            Err(error) => warn(&format!("keeping the old JWT keys: {error:#}")),
        }
        lock(&self.keys).all.clone()
    }
}

/// RFC 7519 allows a time with a fraction, which the library cannot read while JSON numbers are held as digits.
fn check_times(claims: Map<String, Value>, leeway: u64) -> Result<Map<String, Value>, String> {
    let now = get_current_timestamp();
    let expires = claims.get("exp").and_then(Value::as_f64).ok_or(INCOMPLETE)?;
    if expires < (now - leeway) as f64 {
        return Err("it has expired".to_owned());
    }
    let has_started = |start: &Value| start.as_f64().is_some_and(|start| start <= (now + leeway) as f64);
    if claims.get("nbf").is_none_or(has_started) { Ok(claims) } else { Err("its time has not come".to_owned()) }
}

fn parse_keys(bytes: &[u8]) -> anyhow::Result<Vec<(Option<String>, DecodingKey)>> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    if bytes.starts_with(b"-----") {
        let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        let key = readers.iter().find_map(|read| read(bytes).ok());
        return Ok(vec![(None, key.context("the JWT key is not an RSA, EC or Ed25519 public key")?)]);
    }
    let set: Value = serde_json::from_slice(bytes).context("the JWT keys are neither a JWK set nor PEM")?;
    // A set may also hold keys for encryption, or of kinds that we do not know. A shared secret is no public key.
    let keys: Vec<_> = (set["keys"].as_array().into_iter().flatten())
        .filter_map(|key| Jwk::deserialize(key).ok())
        .filter(|jwk| jwk.common.public_key_use != Some(PublicKeyUse::Encryption))
        .filter_map(|jwk| Some((jwk.common.key_id.clone(), DecodingKey::from_jwk(&jwk).ok()?)))
        .filter(|(_, key)| key.family() != AlgorithmFamily::Hmac)
        .collect();
    ensure!(!keys.is_empty(), "the JWK set has no public key for signatures");
    Ok(keys)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn tokens_that_name_a_new_key_share_one_fetch_and_all_get_the_key() {
        let fetches = AtomicUsize::new(0);
        let fetch = move || {
            let id = fetches.fetch_add(1, Ordering::SeqCst).to_string();
            let set = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "A".repeat(43), "kid": id}]});
            tokio::task::yield_now().map(move |()| Ok(set.to_string().into_bytes())).boxed()
        };
        let jwt = Jwt::new(String::new(), String::new(), Box::new(fetch)).await.unwrap();
        let newest = async || jwt.keys(Some("1"), |_| {}).await[0].0.clone().unwrap();
        assert_eq!(newest().await, "0", "it is too soon to ask again");
        lock(&jwt.keys).fetched -= FETCH_AT_MOST_EVERY;
        assert_eq!(tokio::join!(newest(), newest()), ("1".to_owned(), "1".to_owned()));
    }
}
