//! The forms that an MCP response takes: JSON, a stream of events, or a refusal.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use greentic_web::{Refusal, whole};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use rmcp::model::ErrorCode;
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, JSON_MIME_TYPE};
use tokio::sync::mpsc;

use crate::protocol::error_reply;
use crate::server::admission::{REFUSED, refused};
use crate::server::dispatch::Handling;
use crate::server::outbox::Outgoing;
use crate::server::request::Reply;

/// Proxies drop a response that is silent for 60 s, and Node does after 300 s.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// A refusal as a JSON-RPC error, which is what MCP clients show.
pub(super) fn refusal_json(refusal: Refusal) -> Vec<u8> {
    error_reply(None, &refused(refusal))
}

/// A request at work, and what it has to say before its reply.
pub(super) struct Exchange<Held> {
    pub(super) handling: Handling,
    pub(super) messages: mpsc::Receiver<Outgoing>,
    /// Released when the exchange ends.
    pub(super) _held: Held,
}

enum Step {
    Message(Outgoing),
    Silence,
    Done(Option<Reply>),
}

impl<Held: Send + 'static> Exchange<Held> {
    /// Plain JSON if the reply is all that there is to say, else events. The call is cancelled if the client hangs up.
    pub(super) async fn respond(mut self, reads_events: bool, has_request: bool) -> Response {
        loop {
            match self.step().await {
                Step::Done(Some(reply)) if self.messages.is_empty() || !reads_events => {
                    let status = match reply.refusal {
                        Some(ErrorCode::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
                        Some(REFUSED) => StatusCode::TOO_MANY_REQUESTS,
                        Some(_) => StatusCode::BAD_REQUEST,
                        None => StatusCode::OK,
                    };
                    let mut response = whole(status, JSON_MIME_TYPE, reply.message);
                    response.headers_mut().extend((reply.refusal == Some(REFUSED)).then(|| (RETRY_AFTER, 1.into())));
                    return response;
                }
                Step::Done(None) if !has_request || !reads_events => return StatusCode::ACCEPTED.into_response(),
                step if reads_events => return self.events_from(step),
                _ => {}
            }
        }
    }

    pub(super) fn events(self) -> Response {
        self.events_from(Step::Silence)
    }

    async fn step(&mut self) -> Step {
        tokio::select! {
            biased;
            reply = &mut self.handling => Step::Done(reply),
            Some(message) = self.messages.recv() => Step::Message(message),
            () = async { tokio::time::sleep(KEEP_ALIVE).await } => Step::Silence,
        }
    }

    fn events_from(self, first: Step) -> Response {
        let steps = stream::unfold(Some((self, Some(first))), |state| async {
            let (mut exchange, first) = state?;
            let step = match first {
                Some(step) => step,
                None => exchange.step().await,
            };
            Some(match step {
                Step::Message(message) => (event(message).to_vec(), Some((exchange, None))),
                Step::Silence => (vec![Bytes::from_static(b":\n\n")], Some((exchange, None))),
                Step::Done(reply) => {
                    let unsent = std::iter::from_fn(|| exchange.messages.try_recv().ok());
                    (unsent.chain(reply.map(|reply| reply.message)).flat_map(event).collect(), None)
                }
            })
        });
        let mut response = Response::new(Body::from_stream(steps.flat_map(stream::iter).map(Ok::<_, Infallible>)));
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENT_STREAM_MIME_TYPE));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        // Without this header, nginx holds progress back until the call ends.
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        response
    }
}

fn event(message: Outgoing) -> [Bytes; 3] {
    [Bytes::from_static(b"event: message\ndata: "), message.into(), Bytes::from_static(b"\n\n")]
}
