//! The file that `--record` writes and `--replay` reads.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use greentic_policy::Origin;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, COOKIE, SET_COOKIE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const FORMAT_VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Exchange {
    pub(crate) request: Message,
    pub(crate) response: Message,
}

/// A request or a response. The body is under `body` if it is text and `base64` if not; people may write `json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Message {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) status: Option<u16>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    json: Option<Value>,
}

/// What replay compares.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Key {
    method: String,
    place: String,
    query: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Message {
    pub(crate) fn with_headers(headers: &HeaderMap) -> Self {
        let kept =
            headers.keys().filter(|name| ![COOKIE, SET_COOKIE, CONTENT_LENGTH, TRANSFER_ENCODING].contains(name));
        let joined = |name| {
            let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            values.collect::<Vec<_>>().join(", ")
        };
        Self { headers: kept.map(|name| (name.to_string(), joined(name))).collect(), ..Self::default() }
    }

    pub(crate) fn set_body(&mut self, bytes: Vec<u8>) {
        match String::from_utf8(bytes) {
            Ok(text) => self.body = Some(text).filter(|text| !text.is_empty()),
            Err(error) => self.base64 = Some(BASE64_STANDARD.encode(error.as_bytes())),
        }
    }

    fn body(&self) -> Result<Vec<u8>, String> {
        match (&self.body, &self.base64, &self.json) {
            (None, None, None) => Ok(Vec::new()),
            (Some(text), None, None) => Ok(text.clone().into_bytes()),
            (None, Some(encoded), None) => {
                BASE64_STANDARD.decode(encoded).map_err(|error| format!("bad base64: {error}"))
            }
            (None, None, Some(json)) => Ok(json.to_string().into_bytes()),
            _ => Err("give only one of `body`, `base64` and `json`".to_owned()),
        }
    }

    pub(crate) fn key(&self) -> Result<Key, String> {
        let url = self.url.as_deref().ok_or("a request needs a `url`")?;
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        let path = place.splitn(4, '/').nth(3).unwrap_or_default();
        let mut query: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        // Stable, since the order of one name's values has meaning.
        query.sort_by(|a, b| a.0.cmp(&b.0));
        let mut body = self.body()?;
        if let Ok(mut json) = serde_json::from_slice::<Value>(&body) {
            json.sort_all_objects();
            body = json.to_string().into_bytes();
        }
        Ok(Key {
            method: self.method.as_deref().unwrap_or("GET").to_ascii_uppercase(),
            place: Origin::of_url(place).map_or_else(|_| place.to_owned(), |origin| format!("{origin}/{path}")),
            query,
            body,
        })
    }

    pub(crate) fn to_response(&self) -> Result<Response<Bytes>, String> {
        let response = Response::builder().status(self.status.unwrap_or(200));
        let response = self.headers.iter().fold(response, |response, (name, value)| response.header(name, value));
        let mut response = response.body(Bytes::from(self.body()?)).map_err(|error| error.to_string())?;
        if self.json.is_some() {
            response.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        Ok(response)
    }
}
