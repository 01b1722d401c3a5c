//! The paths, and the checks in front of them.

use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use rmcp::transport::common::http_header::JSON_MIME_TYPE;

use super::jwt::METADATA_PATH;
use super::response::{Refusal, Response, empty, whole};
use super::{Authentication, Site};

const METHODS: HeaderValue = HeaderValue::from_static("GET, POST");

impl Site {
    pub(super) async fn respond(&self, request: Request<Incoming>) -> Response {
        // Probes come by IP address and without a token.
        let mut response = if request.uri().path() == "/healthz" {
            match self.server.closing.is_cancelled() {
                false => whole(StatusCode::OK, "text/plain", "ok\n"),
                true => whole(StatusCode::SERVICE_UNAVAILABLE, "text/plain", "draining\n"),
            }
        } else {
            match self.guard.check(request.headers()) {
                Ok(None) => self.route(request).await,
                Ok(Some(origin)) if request.method() == Method::OPTIONS => {
                    shared_with(origin, preflight(request.headers()))
                }
                Ok(Some(origin)) => shared_with(origin, Box::pin(self.route(request)).await),
                Err(reason) => Refusal(StatusCode::FORBIDDEN, reason).into(),
            }
        };
        if self.server.closing.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn route(&self, request: Request<Incoming>) -> Response {
        let path = request.uri().path().trim_end_matches('/');
        let jwt = self.authentication.as_ref().and_then(Authentication::as_jwt);
        if let Some(jwt) = jwt.filter(|_| path.starts_with(METADATA_PATH)) {
            return whole(StatusCode::OK, JSON_MIME_TYPE, jwt.metadata().to_string());
        }
        let metrics = self.metrics.as_ref().filter(|_| path == "/metrics");
        if path != "/mcp" && metrics.is_none() {
            return Refusal(StatusCode::NOT_FOUND, "nothing is here; the MCP endpoint is /mcp".to_owned()).into();
        }
        let caller = match &self.authentication {
            None => None,
            Some(authentication) => match authentication.check(request.headers(), self.server.options.warn).await {
                Ok(caller) => caller,
                Err(reason) => return unauthorized(reason, jwt.and_then(|jwt| jwt.metadata_url())),
            },
        };
        let served = match (request.method(), metrics) {
            (&Method::GET, Some(metrics)) => {
                Ok(whole(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", metrics()))
            }
            (&Method::POST, None) => self.post(request, caller).await,
            (&Method::GET, None) => self.get(request.headers()),
            _ => Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "this path does not take that method".to_owned())),
        };
        let mut response = served.unwrap_or_else(Response::from);
        if response.status() == StatusCode::METHOD_NOT_ALLOWED {
            response.headers_mut().insert(header::ALLOW, METHODS);
        }
        response
    }
}

fn unauthorized(reason: String, metadata: Option<url::Url>) -> Response {
    let challenge = metadata.and_then(|url| format!("Bearer resource_metadata=\"{url}\"").try_into().ok());
    let mut response = Response::from(Refusal(StatusCode::UNAUTHORIZED, reason));
    response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge.unwrap_or(HeaderValue::from_static("Bearer")));
    response
}

fn preflight(asked: &HeaderMap) -> Response {
    let mut response = empty(StatusCode::NO_CONTENT);
    response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_METHODS, METHODS);
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    response
}

fn shared_with(origin: HeaderValue, mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("mcp-session-id, www-authenticate"));
    headers.insert(header::VARY, HeaderValue::from_static("origin"));
    response
}
