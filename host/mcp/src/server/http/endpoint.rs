//! `/mcp`.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming as RequestBody};
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, JSON_MIME_TYPE};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::response::{Exchange, Refusal, Response};
use super::{Site, session};
use crate::protocol::{Incoming, headers, size_in_words};
use crate::server::outbox::Outbox;
use crate::server::request::{Client, Terms};

/// Enough for the largest message at 2 Mbit/s.
const TIME_TO_SEND: Duration = Duration::from_secs(150);

impl Site {
    pub(super) async fn post(
        &self,
        request: Request<RequestBody>,
        caller: Option<Arc<str>>,
    ) -> Result<Response, Refusal> {
        let caller = greentic_catalog::Caller::remote(caller.as_deref().unwrap_or("http"), &[], Default::default());
        let (head, mut body) = request.into_parts();
        // This also stops a form on a web page, which cannot send JSON's type.
        if !headers::has_type(head.headers.get(CONTENT_TYPE), JSON_MIME_TYPE) {
            return Err(Refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("Content-Type must be {JSON_MIME_TYPE}")));
        }
        let (text, bytes_held) = (tokio::time::timeout(TIME_TO_SEND, self.read_body(&mut body)).await)
            .map_err(|_| Refusal(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive".to_owned()))?
            .inspect_err(|_| discard(body))?;
        let incoming = Incoming::parse(&text);
        drop(text);

        let (mut terms, session) = session::read(&head.headers).unzip();
        let (mut new_session, mut pool, mut count) = (None, &self.server.calls, incoming.count());
        match &incoming {
            Incoming::One(Ok(message)) if message.is("initialize") => {
                new_session = Some(session::issue(terms.insert(Terms::from_initialize(&message.params))));
            }
            Incoming::One(Ok(message)) if message.is("subscriptions/listen") => pool = &self.subscriptions,
            // An answer or a cancellation is what makes room.
            Incoming::One(Ok(message)) if message.id.is_none() || message.method.is_none() => count = 0,
            _ => {}
        }
        let has_request = count > 0 && matches!(incoming, Incoming::One(_));
        let turn = self.admit(pool, count)?;
        let reads_events = reads_events(&head.headers);
        let (outbox, messages) = Outbox::new();
        let client = Client { terms: terms.unwrap_or_default(), session, caller, headers: Some(head.headers), outbox };
        let exchange = Exchange { handling: self.server.accept(client, incoming), messages, _held: (turn, bytes_held) };
        let mut response = exchange.respond(reads_events, has_request).await;
        if let Some(id) = new_session.filter(|_| response.status().is_success()) {
            response.headers_mut().insert(headers::SESSION, id);
        }
        Ok(response)
    }

    /// The stream on which a client that opened with `initialize` hears of changes.
    pub(super) fn get(&self, headers: &HeaderMap) -> Result<Response, Refusal> {
        if session::read(headers).is_none() || !reads_events(headers) {
            return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "this is an MCP endpoint: POST to it".to_owned()));
        }
        let turn = self.admit(&self.subscriptions, 1)?;
        let (outbox, messages) = Outbox::new();
        let handling = self.server.announce_changes(outbox).map(|()| None).boxed();
        Ok(Exchange { handling, messages, _held: turn }.events())
    }

    fn admit(&self, pool: &Arc<Semaphore>, count: u32) -> Result<OwnedSemaphorePermit, Refusal> {
        pool.clone().try_acquire_many_owned(count).map_err(|_| {
            let limit = self.server.options.max_calls;
            busy(format!(
                "the limit of {limit} calls in flight is reached\nhint: retry, or serve with a higher --max-calls"
            ))
        })
    }

    /// The body, and its share of the memory for bodies, which it keeps for as long as its arguments live.
    async fn read_body(&self, body: &mut RequestBody) -> Result<(Bytes, OwnedSemaphorePermit), Refusal> {
        let limit = self.server.options.max_message_bytes;
        let too_large = || {
            let message = format!("the body is larger than the limit of {}", size_in_words(limit));
            Refusal(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let hold = |bytes: usize| {
            (self.body_bytes.clone().try_acquire_many_owned(bytes as u32))
                .map_err(|_| busy("too many large requests are in flight\nhint: retry".to_owned()))
        };
        let declared =
            usize::try_from(body.size_hint().lower()).ok().filter(|size| *size <= limit).ok_or_else(too_large)?;
        let (mut text, mut held) = (Vec::new(), hold(0)?);
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|error| Refusal(StatusCode::BAD_REQUEST, format!("the body broke off: {error}")))?;
            let Ok(data) = frame.into_data() else { continue };
            if text.len() + data.len() > limit {
                return Err(too_large());
            }
            held.merge(hold(data.len())?);
            if data.len() == declared {
                return Ok((data, held));
            }
            text.reserve(declared.saturating_sub(text.len()));
            text.extend_from_slice(&data);
        }
        Ok((text.into(), held))
    }
}

/// Hanging up on a client that is still sending would show it a broken pipe in place of the refusal.
fn discard(mut body: RequestBody) {
    const PATIENCE: Duration = Duration::from_secs(10);
    tokio::spawn(tokio::time::timeout(PATIENCE, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

fn busy(reason: String) -> Refusal {
    Refusal(StatusCode::TOO_MANY_REQUESTS, format!("the server is busy, and did not run the call: {reason}"))
}

fn reads_events(headers: &HeaderMap) -> bool {
    headers.get_all(ACCEPT).iter().any(|types| types.to_str().is_ok_and(|types| types.contains(EVENT_STREAM_MIME_TYPE)))
}
