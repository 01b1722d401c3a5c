//! HTTP on loopback, and the checks that keep other pages and other users out.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use greentic_catalog::MAX_MESSAGE_BYTES;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};

use crate::api::Api;
use crate::{Subject, page};

/// With trusted types required and none defined, no script can turn text into markup even by mistake.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self' data:; media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const SAFETY_HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

type Response = http::Response<Full<Bytes>>;
type Refusal = (StatusCode, String);

/// The console, bound to a port of 127.0.0.1.
pub struct Console {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    api: Api,
    port: u16,
    token: String,
}

impl Console {
    /// Port 0 is any free one.
    pub async fn bind(subject: Subject, port: u16) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.map_err(|error| {
            anyhow::anyhow!("cannot listen on 127.0.0.1:{port}: {error}\nhint: leave out --port to take a free one")
        })?;
        let port = listener.local_addr()?.port();
        let site = Site { api: Api::new(subject), port, token: hex::encode(rand::random::<[u8; 24]>()) };
        Ok(Self { listener, site: Arc::new(site) })
    }

    /// The address to open. Whoever has it can call the tools.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#token={}", self.site.port, self.site.token)
    }

    /// Serves until the future is dropped.
    pub async fn run(self) -> anyhow::Result<()> {
        let mut connections = tokio::task::JoinSet::new();
        loop {
            let (stream, _) = self.listener.accept().await.context("cannot accept a connection")?;
            while connections.try_join_next().is_some() {}
            connections.spawn(self.site.clone().serve(stream));
        }
    }
}

impl Site {
    /// When the page aborts a request its connection closes, which drops the call and so cancels it.
    async fn serve(self: Arc<Self>, stream: TcpStream) {
        let service = service_fn(|request| async {
            let mut response = self.respond(request).await.unwrap_or_else(|(status, reason)| {
                let mut response = with_type("text/plain; charset=utf-8", reason);
                *response.status_mut() = status;
                response
            });
            for (name, value) in SAFETY_HEADERS {
                response.headers_mut().insert(name, HeaderValue::from_static(value));
            }
            Ok::<_, Infallible>(response)
        });
        let _ = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await;
    }

    async fn respond(&self, request: Request<Incoming>) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        self.check_origin(&head.headers)?;
        let nothing = || (StatusCode::NOT_FOUND, "nothing is here".to_owned());
        let action = match (&head.method, head.uri.path()) {
            (&Method::GET, path) => {
                return page::file(path).map(|(kind, text)| with_type(kind, text)).ok_or_else(nothing);
            }
            (&Method::POST, path) => path.strip_prefix("/api/").ok_or_else(nothing)?,
            _ => return Err(nothing()),
        };
        self.check_token(&head.headers)?;
        let body = Limited::new(body, MAX_MESSAGE_BYTES).collect().await.map_err(|_| {
            (StatusCode::PAYLOAD_TOO_LARGE, format!("the request is cut short or over {} MiB", MAX_MESSAGE_BYTES >> 20))
        })?;
        let reply = self.api.act(action, &body.to_bytes()).await;
        reply
            .map(|json| with_type("application/json", json))
            .map_err(|error| (StatusCode::BAD_REQUEST, format!("{error:#}")))
    }

    /// A page elsewhere can send requests to loopback, and by DNS rebinding can do so under its own name.
    fn check_origin(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        // Any port will do, so that the console works through a tunnel.
        let is_own_host = matches!(host.rsplit_once(':').map_or(host, |(name, _)| name), "127.0.0.1" | "localhost");
        if is_own_host && headers.get(ORIGIN).is_none_or(|origin| *origin == format!("http://{host}")) {
            return Ok(());
        }
        Err((StatusCode::FORBIDDEN, "the console answers only its own page, at 127.0.0.1 or localhost".to_owned()))
    }

    fn check_token(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let given = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        if given.is_some_and(|given| given.ct_eq(self.token.as_bytes()).into()) {
            return Ok(());
        }
        let reason = "this page does not have the console's token, which is new at each start\n\
                      hint: open the address that `greentic console` printed";
        Err((StatusCode::UNAUTHORIZED, reason.to_owned()))
    }
}

fn with_type(media_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
