//! `http.request`.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use greentic_catalog::{Body, COMMON_METHODS, Content, Failure, FailureKind, Outcome, Resource, Tool};
use greentic_egress::{Reply, Session};
use greentic_policy::Place;
use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, LOCATION, SET_COOKIE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use serde_json::{Map, Value, json};
use url::{Url, form_urlencoded};

use crate::HTTP_REQUEST;
use crate::source::invalid;

const MAX_REDIRECTS: usize = 5;

/// Of a failing reply, in its message. The whole of it is in the failure's outcome.
const QUOTED_CHARACTERS: usize = 500;

pub(crate) fn tool() -> Tool {
    let scalar = json!({"type": ["string", "number", "boolean", "null"]});
    let fields = |description: &str| {
        let values = json!({"anyOf": [scalar, {"type": "array", "items": scalar}]});
        json!({"type": "object", "description": description, "additionalProperties": values})
    };
    let schema = json!({"type": "object", "required": ["url"], "properties": {
        "url": {"type": "string"},
        "method": {"enum": COMMON_METHODS, "description": "GET unless given"},
        "query": fields("Added to the URL. A list repeats its name, and a null is left out"),
        "headers": fields("Request headers"),
        "json": {"description": "A body, sent as JSON"},
        "form": fields("A body, sent as a URL-encoded form"),
        "body": {"type": "string", "description": "A body, sent as it is"},
        "auth": {"type": "object", "required": ["secret"], "additionalProperties": false, "properties": {
            "secret": {"type": "string", "description": "The name of a granted secret, never its value"},
            "in": {"type": "string", "pattern": "^(header|query|cookie):.", "description": "The Authorization header unless given"},
            "scheme": {"type": "string", "description": "The word before it in the Authorization header: Bearer unless given"},
        }},
    }});
    let mut tool =
        Tool::new(HTTP_REQUEST, "Sends an HTTP request to an allowed origin, and returns the reply's body.", schema);
    tool.annotations.open_world_hint = Some(true);
    tool
}

pub(crate) async fn send(session: &Session, arguments: &Value) -> Result<Outcome, Failure> {
    let mut url = Url::parse(arguments["url"].as_str().unwrap_or_default())
        .map_err(|cause| invalid(format!("`url` is not a URL: {cause}")).hint("it starts with https://"))?;
    for (name, value) in pairs(&arguments["query"]) {
        url.query_pairs_mut().append_pair(name, &value);
    }
    let mut method: Method = arguments["method"].as_str().unwrap_or("GET").parse().map_err(invalid)?;
    let mut headers = HeaderMap::new();
    for (name, value) in pairs(&arguments["headers"]) {
        headers.try_append(header_name(name)?, header_value(name, &value)?).map_err(invalid)?;
    }
    let mut body = body(arguments, &method, &mut headers)?;
    if let Some(auth) = arguments.get("auth") {
        let place = auth["in"].as_str().map(str::parse).transpose().map_err(invalid)?;
        let secret = auth["secret"].as_str().unwrap_or_default();
        authorize(session, secret, place, auth["scheme"].as_str(), &mut url, &mut headers).await?;
    }
    for _ in 0..=MAX_REDIRECTS {
        url.set_fragment(None);
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(concat!("greentic/", env!("CARGO_PKG_VERSION"))));
        let mut request = Request::builder().method(&method).uri(url.as_str()).body(body).map_err(invalid)?;
        request.headers_mut().clone_from(&headers);
        let response = session.send(request).await?;
        let Some(next) = redirect(&url, &method, &response) else { return outcome(&url, response).await };
        if next.origin() != url.origin() {
            headers.clear();
        }
        headers.remove(CONTENT_TYPE);
        (url, body, method) = (next, Bytes::new(), if method == Method::HEAD { method } else { Method::GET });
    }
    Err(Failure::new(FailureKind::Network, format!("the request was redirected more than {MAX_REDIRECTS} times")))
}

/// Puts the handle of a granted secret in its place, which is `Authorization: Bearer` unless told otherwise.
pub async fn authorize(
    session: &Session,
    secret: &str,
    place: Option<Place>,
    scheme: Option<&str>,
    url: &mut Url,
    headers: &mut HeaderMap,
) -> Result<(), Failure> {
    let not_granted = || Failure::new(FailureKind::Denied, "the request needs a secret that is not granted");
    let handle = session.secret(secret).await?.ok_or_else(not_granted)?;
    match place.unwrap_or(Place::Header(AUTHORIZATION.to_string())) {
        Place::Query(name) => drop(url.query_pairs_mut().append_pair(&name, &handle)),
        Place::Cookie(name) => drop(headers.append(COOKIE, header_value("cookie", &format!("{name}={handle}"))?)),
        Place::Header(name) => {
            let value = match scheme.or((name == AUTHORIZATION.as_str()).then_some("Bearer")) {
                None | Some("") => handle,
                Some(basic) if basic.eq_ignore_ascii_case("basic") => {
                    format!("Basic {}", BASE64_STANDARD.encode(handle))
                }
                Some(scheme) => format!("{scheme} {handle}"),
            };
            headers.insert(header_name(&name)?, header_value(&name, &value)?);
        }
        other => return Err(invalid(format!("a secret cannot be put in the {other}"))),
    }
    Ok(())
}

fn pairs(fields: &Value) -> impl Iterator<Item = (&str, String)> {
    fields.as_object().into_iter().flatten().flat_map(|(name, value)| {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        values.iter().filter(|value| !value.is_null()).map(move |value| (name.as_str(), text(value)))
    })
}

fn header_name(name: &str) -> Result<HeaderName, Failure> {
    name.parse().map_err(|_| invalid(format!("`{}` cannot be the name of a header", name.escape_debug())))
}

fn header_value(name: &str, value: &str) -> Result<HeaderValue, Failure> {
    HeaderValue::from_bytes(value.as_bytes())
        .map_err(|_| invalid(format!("the header `{name}` holds a control character")))
}

fn body(arguments: &Value, method: &Method, headers: &mut HeaderMap) -> Result<Bytes, Failure> {
    let (content_type, text) = match ["json", "form", "body"].map(|name| arguments.get(name)) {
        [None, None, None] => return Ok(Bytes::new()),
        _ if [Method::GET, Method::HEAD].contains(method) => {
            return Err(invalid(format!("a {method} request has no body")).hint("add `method: POST`, or use `query`"));
        }
        [Some(json), None, None] => ("application/json", json.to_string()),
        [None, Some(form), None] => {
            let encoded = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs(form)).finish();
            ("application/x-www-form-urlencoded", encoded)
        }
        [None, None, Some(text)] => ("text/plain; charset=utf-8", text.as_str().unwrap_or_default().to_owned()),
        _ => return Err(invalid("give only one of `json`, `form` and `body`")),
    };
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
    Ok(text.into())
}

/// Only where the next request is a read: a write is never sent twice.
fn redirect(url: &Url, method: &Method, response: &Response<Reply>) -> Option<Url> {
    let is_read = [Method::GET, Method::HEAD].contains(method);
    let follows = response.status() == StatusCode::SEE_OTHER || is_read && response.status().is_redirection();
    url.join(response.headers().get(LOCATION).filter(|_| follows)?.to_str().ok()?).ok()
}

async fn outcome(url: &Url, response: Response<Reply>) -> Result<Outcome, Failure> {
    let (parts, body) = response.into_parts();
    let mut headers = Map::new();
    for name in parts.headers.keys().filter(|name| *name != SET_COOKIE) {
        let values = parts.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        headers.insert(name.to_string(), values.collect::<Vec<_>>().join(", ").into());
    }
    let origin = url.origin().ascii_serialization();
    let mut outcome = match String::from_utf8(body.bytes().await?.into()) {
        Ok(text) if text.is_empty() => Outcome::default(),
        Ok(text) if text.starts_with('\u{feff}') => Outcome::text(text.trim_start_matches('\u{feff}')),
        Ok(text) => Outcome::text(text),
        Err(binary) => {
            let resource = Resource {
                uri: origin.clone(),
                mime_type: headers.get(CONTENT_TYPE.as_str()).and_then(Value::as_str).map(str::to_owned),
                text: None,
                blob: Some(BASE64_STANDARD.encode(binary.as_bytes())),
            };
            Outcome {
                content: vec![Content { body: Body::Resource { resource }, annotations: None }],
                ..Outcome::default()
            }
        }
    };
    outcome.meta.extend([("status".to_owned(), parts.status.as_u16().into()), ("headers".to_owned(), headers.into())]);
    if parts.status.is_success() || parts.status == StatusCode::NOT_MODIFIED {
        return Ok(outcome);
    }
    let failure = status_failure(&origin, parts.status, outcome.only_text().unwrap_or_default());
    Err(Failure { outcome: Some(Box::new(outcome)), ..failure })
}

/// The failure for a reply whose status is not a success.
pub fn status_failure(origin: &str, status: StatusCode, body: &str) -> Failure {
    let quoted: String = body.trim().chars().take(QUOTED_CHARACTERS).collect();
    let message = format!("{origin} answered {status}{}{quoted}", if quoted.is_empty() { "" } else { ": " });
    Failure { status: Some(status.as_u16()), ..Failure::new(FailureKind::Tool, message) }
}
