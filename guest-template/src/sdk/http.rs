//! Blocking HTTP over `wasi:http`.

use std::io::{Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, Method, OutgoingBody, OutgoingRequest, Scheme};

use super::Result;

pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        Self { method: method.to_owned(), url: url.into(), headers: Vec::new(), body: Vec::new() }
    }

    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        Ok(Self { body: serde_json::to_vec(body)?, ..self.header("content-type", "application/json") })
    }

    pub fn send(self) -> Result<Response> {
        let (scheme, rest) = self.url.split_once("://").ok_or("a URL starts with https://")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let request = OutgoingRequest::new(Fields::from_list(&self.headers)?);
        request
            .set_method(&Method::Other(self.method))
            .and(request.set_scheme(Some(&Scheme::Other(scheme.to_owned()))))
            .and(request.set_authority(Some(authority)))
            .and(request.set_path_with_query(Some(&format!("/{}", path.strip_prefix('/').unwrap_or(path)))))
            .map_err(|()| format!("`{}` is not a valid URL", self.url))?;

        let body = request.body().expect("taken once");
        let pending = outgoing_handler::handle(request, None)?;
        body.write().expect("taken once").write_all(&self.body)?;
        OutgoingBody::finish(body, None)?;
        pending.subscribe().block();

        let response = pending.get().expect("ready").expect("taken once")?;
        let (incoming, mut body) = (response.consume().expect("taken once"), Vec::new());
        incoming.stream().expect("taken once").read_to_end(&mut body)?;
        Ok(Response { status: response.status(), headers: response.headers().entries(), body })
    }
}

impl Response {
    /// The body as a `T`, or an error that holds a failing status and its body.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !(200..300).contains(&self.status) {
            return Err(format!("HTTP {}: {}", self.status, String::from_utf8_lossy(&self.body)).into());
        }
        Ok(serde_json::from_slice(&self.body)?)
    }
}

/// Encodes text as one segment of a path, so that it cannot lead to another endpoint.
pub fn segment(text: &str) -> Result<String> {
    if ["", ".", ".."].contains(&text) {
        return Err(format!("`{text}` cannot be part of a path").into());
    }
    let encode = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    Ok(text.bytes().map(encode).collect())
}
