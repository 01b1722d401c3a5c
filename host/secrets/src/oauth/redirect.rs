//! The loopback page that a provider sends the browser back to (RFC 8252, section 7.3).

use std::collections::HashMap;
use std::convert::Infallible;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub(super) type Parameters = HashMap<String, String>;

/// The query of the first request that brings `state` back. Browsers also open spare connections and ask for icons.
pub(super) async fn receive(listener: &TcpListener, state: &str) -> std::io::Result<Parameters> {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(connections.spawn(serve(accepted?.0, state.to_owned()))),
            Some(served) = connections.join_next() => {
                if let Ok(Some(parameters)) = served {
                    return Ok(parameters);
                }
            }
        }
    }
}

async fn serve(stream: TcpStream, state: String) -> Option<Parameters> {
    let received = std::sync::OnceLock::new();
    let service = service_fn(|request: Request<Incoming>| {
        let query = request.uri().query().unwrap_or_default();
        let parameters: Parameters = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let (status, text) = if parameters.get("state") == Some(&state) {
            received.get_or_init(|| parameters);
            (StatusCode::OK, "greentic has the provider's answer. Close this tab and return to the terminal.")
        } else {
            (StatusCode::BAD_REQUEST, "This is not the sign-in that greentic is waiting for.")
        };
        let response = Response::builder().status(status).header(CACHE_CONTROL, "no-store");
        let response = response.header(CONTENT_TYPE, "text/plain; charset=utf-8").body(Full::new(Bytes::from(text)));
        std::future::ready(Ok::<_, Infallible>(response.expect("the headers are valid")))
    });
    // The answer counts even if the browser has gone before it is thanked.
    let _ = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
    received.into_inner()
}
