//! Streamable HTTP: a POST for each message, answered as JSON or as events.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use greentic_catalog::{Attempt, Failure, FailureKind, Trace};
use greentic_egress::Reply;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use rmcp::transport::common::http_header::EVENT_STREAM_MIME_TYPE;

use super::endpoint::Endpoint;
use super::events::{Events, message};
use super::inbox::{Expected, Fault, Inbox};
use super::trouble;
use crate::protocol::{Message, headers};

/// Before a stream is resumed, unless the server names a time; and the least that it may name.
const RESUME_AFTER: Duration = Duration::from_millis(500);
const RESUME_AFTER_AT_LEAST: Duration = Duration::from_millis(20);

pub(super) struct Streamable {
    endpoint: Arc<Endpoint>,
    session: OnceLock<HeaderValue>,
}

impl Streamable {
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, session: OnceLock::new() }
    }

    /// Returns once `expected` has its response in `inbox`.
    pub(super) async fn send(
        &self,
        attempt: &Attempt,
        mut sent: HeaderMap,
        body: Bytes,
        (inbox, expected): (&Inbox, Option<&Expected>),
    ) -> Result<(), Fault> {
        sent.extend(self.session.get().map(|id| (headers::SESSION, id.clone())));
        let (head, body) = self.endpoint.post(attempt, sent.clone(), body).await?.into_parts();
        if !head.status.is_success() {
            return Err(self.refused(head.status, &body.bytes().await?));
        }
        // Only a handshake, which names no version in its headers, can start a session.
        if let Some(id) = head.headers.get(headers::SESSION).filter(|_| !sent.contains_key(headers::VERSION)) {
            sent.insert(headers::SESSION, self.session.get_or_init(|| id.clone()).clone());
        }
        let Some(expected) = expected else { return Ok(()) };
        if headers::has_type(head.headers.get(CONTENT_TYPE), EVENT_STREAM_MIME_TYPE) {
            return Ok(self.read_events(attempt, sent, body, inbox, expected).await?);
        }
        let body = body.bytes().await?;
        inbox.deliver(&body);
        if expected.response.is_empty() {
            // An error about a request that could not be read has no id.
            let error = Message::parse(&body).ok().and_then(|message| message.error);
            return Err(error.map_or_else(|| self.no_reply().into(), Fault::Rpc));
        }
        Ok(())
    }

    /// A server may end the stream early and leave the client to resume it from the last event.
    async fn read_events(
        &self,
        attempt: &Attempt,
        mut sent: HeaderMap,
        body: Reply,
        inbox: &Inbox,
        expected: &Expected,
    ) -> Result<(), Failure> {
        let (mut events, mut last_id, mut pause) = (Events::new(body), None, RESUME_AFTER);
        while expected.response.is_empty() {
            match (events.next().await, &last_id) {
                (Ok(Some(event)), _) => {
                    for answer in inbox.deliver(message(&event)) {
                        self.endpoint.post(attempt, sent.clone(), answer.into()).await?;
                    }
                    last_id = event.id.and_then(|id| HeaderValue::try_from(id).ok()).or(last_id);
                    pause = event.retry.map_or(pause, Duration::from_millis).max(RESUME_AFTER_AT_LEAST);
                }
                (Ok(None) | Err(Failure { transient: true, .. }), Some(id)) => {
                    tokio::time::sleep(pause).await;
                    sent.insert("last-event-id", id.clone());
                    let response = self.endpoint.get_events(attempt, sent.clone()).await?;
                    if !response.status().is_success() {
                        return Err(self.no_reply());
                    }
                    events = Events::new(response.into_body());
                }
                (Ok(None), None) => return Err(self.no_reply()),
                (Err(failure), _) => return Err(failure),
            }
        }
        events.finish();
        Ok(())
    }

    fn refused(&self, status: StatusCode, body: &[u8]) -> Fault {
        let failure = self.endpoint.refusal(status, body);
        // The specification says 404, but servers that follow the TypeScript SDK's example say 400.
        let names_session = status == StatusCode::BAD_REQUEST && failure.message.to_lowercase().contains("session");
        if self.session.get().is_some() && (status == StatusCode::NOT_FOUND || names_session) {
            return Fault::SessionLost(failure);
        }
        match Message::parse(body) {
            Ok(Message { id: Some(_), error: Some(error), .. }) if matches!(status.as_u16(), 400 | 404) => {
                Fault::Rpc(error)
            }
            _ => failure.into(),
        }
    }

    fn no_reply(&self) -> Failure {
        trouble(FailureKind::Network, self.endpoint.server(), "answered, but with no reply in MCP")
            .fix("check that the URL is its MCP endpoint")
    }
}

/// Lets the server free the session now, if we live long enough to say so.
impl Drop for Streamable {
    fn drop(&mut self) {
        const PATIENCE: Duration = Duration::from_secs(5);
        let (Some(id), Ok(runtime)) = (self.session.take(), tokio::runtime::Handle::try_current()) else { return };
        let (endpoint, headers) = (self.endpoint.clone(), HeaderMap::from_iter([(headers::SESSION, id)]));
        runtime.spawn(async move {
            let attempt = Attempt::new(Trace::default(), PATIENCE);
            tokio::time::timeout(PATIENCE, endpoint.send(&attempt, Method::DELETE, headers, Bytes::new())).await.ok();
        });
    }
}
