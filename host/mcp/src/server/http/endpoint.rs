//! The handlers of `/mcp`.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use futures::FutureExt;
use greentic_catalog::Caller;
use greentic_web::{Bodies, ReadBody, Refusal};
use http::header::{ACCEPT, ALLOW, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, JSON_MIME_TYPE};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::response::Exchange;
use super::session;
use crate::protocol::{Incoming, headers};
use crate::server::Server;
use crate::server::outbox::Outbox;
use crate::server::request::{Client, Terms};

struct Endpoint {
    server: Arc<Server>,
    bodies: Bodies,
    /// Streams of change notifications last for hours, so they do not count as calls.
    subscriptions: Arc<Semaphore>,
}

pub(super) fn route(server: Arc<Server>, bodies: Bodies) -> MethodRouter {
    let subscriptions = Arc::new(Semaphore::new(server.options.max_calls as usize));
    post(receive).get(announce_changes).with_state(Arc::new(Endpoint { server, bodies, subscriptions }))
}

/// Takes one message, or a batch of them, and answers it.
async fn receive(State(endpoint): State<Arc<Endpoint>>, request: Request) -> Result<Response, Refusal> {
    let (mut head, body) = request.into_parts();
    let caller = head.extensions.remove::<Caller>().expect("a protected route has a caller");
    // This also stops a form on a web page, which cannot send JSON's type.
    if !headers::has_type(head.headers.get(CONTENT_TYPE), JSON_MIME_TYPE) {
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("Content-Type must be {JSON_MIME_TYPE}")));
    }
    let ReadBody { bytes, memory } = endpoint.bodies.read(body).await?;
    let incoming = Incoming::parse(&bytes);
    drop(bytes);

    let (mut terms, session) = session::read(&head.headers).unzip();
    let (mut new_session, mut pool, mut count) = (None, &endpoint.server.calls, incoming.count());
    match &incoming {
        Incoming::One(Ok(message)) if message.is("initialize") => {
            new_session = Some(session::issue(terms.insert(Terms::from_initialize(&message.params))));
        }
        Incoming::One(Ok(message)) if message.is("subscriptions/listen") => pool = &endpoint.subscriptions,
        // Answers and cancellations end calls, so they are admitted even when the server is full.
        Incoming::One(Ok(message)) if message.id.is_none() || message.method.is_none() => count = 0,
        _ => {}
    }
    let has_request = count > 0 && matches!(incoming, Incoming::One(_));
    let turn = endpoint.admit(pool, count)?;
    let reads_events = reads_events(&head.headers);
    let (outbox, messages) = Outbox::new();
    let client = Client { terms: terms.unwrap_or_default(), session, caller, headers: Some(head.headers), outbox };
    let exchange = Exchange { handling: endpoint.server.accept(client, incoming), messages, _held: (turn, memory) };
    let mut response = exchange.respond(reads_events, has_request).await;
    if let Some(id) = new_session.filter(|_| response.status().is_success()) {
        response.headers_mut().insert(headers::SESSION, id);
    }
    Ok(response)
}

/// Opens the stream on which a client that began with `initialize` hears of changes.
async fn announce_changes(State(endpoint): State<Arc<Endpoint>>, headers: HeaderMap) -> Result<Response, Refusal> {
    if session::read(&headers).is_none() || !reads_events(&headers) {
        let refusal = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this is an MCP endpoint: POST to it");
        return Ok(([(ALLOW, "GET, POST")], refusal).into_response());
    }
    let turn = endpoint.admit(&endpoint.subscriptions, 1)?;
    let (outbox, messages) = Outbox::new();
    let handling = endpoint.server.announce_changes(outbox).map(|()| None).boxed();
    Ok(Exchange { handling, messages, _held: turn }.events())
}

impl Endpoint {
    fn admit(&self, pool: &Arc<Semaphore>, count: u32) -> Result<OwnedSemaphorePermit, Refusal> {
        pool.clone().try_acquire_many_owned(count).map_err(|_| {
            Refusal::busy(&format!("the limit of {} calls in flight is reached", self.server.options.max_calls))
                .hint("retry, or serve with a higher --max-calls")
        })
    }
}

fn reads_events(headers: &HeaderMap) -> bool {
    headers.get_all(ACCEPT).iter().any(|types| types.to_str().is_ok_and(|types| types.contains(EVENT_STREAM_MIME_TYPE)))
}
