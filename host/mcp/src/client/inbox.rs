//! Whatever a server sends, on any transport, to whoever waits for it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use greentic_catalog::{Failure, Notice, Trace};
use rmcp::model::{ErrorCode, ErrorData, RequestId};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use crate::protocol::{self, Incoming, Malformed, Message, Registered, Waiting, meta};

/// Why a request has no result.
pub(super) enum Fault {
    /// The server answered with an error.
    Rpc(ErrorData),
    /// The server no longer knows this connection, and so did not run the request.
    SessionLost(Failure),
    Failed(Failure),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub(super) type Response = Result<Box<RawValue>, Fault>;

struct Caller {
    response: oneshot::Sender<Response>,
    trace: Trace,
}

pub(super) struct Inbox {
    callers: Waiting<RequestId, Caller>,
    closed: OnceLock<Failure>,
    tools_changed: Arc<AtomicBool>,
}

/// A request's place in the inbox.
pub(super) struct Expected {
    pub(super) response: oneshot::Receiver<Response>,
    _registered: Registered<RequestId, Caller>,
}

impl Inbox {
    pub(super) fn new(tools_changed: Arc<AtomicBool>) -> Arc<Self> {
        Arc::new(Self { callers: Waiting::default(), closed: OnceLock::new(), tools_changed })
    }

    pub(super) fn expect(&self, id: &RequestId, trace: &Trace) -> Result<Expected, Fault> {
        let (sender, response) = oneshot::channel();
        let registered = self.callers.register(id.clone(), Caller { response: sender, trace: trace.clone() });
        match self.closed.get() {
            Some(cause) => Err(Fault::SessionLost(cause.clone())),
            None => Ok(Expected { response, _registered: registered }),
        }
    }

    /// Returns the replies that the server's own requests need. Text that is no message, such as a banner, is skipped.
    pub(super) fn deliver(&self, text: &[u8]) -> Vec<Vec<u8>> {
        match Incoming::parse(text) {
            Incoming::One(Ok(message)) => self.deliver_one(message).into_iter().collect(),
            Incoming::One(Err(Malformed { id, error })) => {
                if let Some(caller) = id.filter(|_| is_meant_as_reply(text)).and_then(|id| self.callers.take(&id)) {
                    let message = format!("its reply is {}", error.message);
                    caller.response.send(Err(Fault::Rpc(ErrorData::internal_error(message, None)))).ok();
                }
                Vec::new()
            }
            Incoming::Batch(all) => all.into_iter().flatten().filter_map(|message| self.deliver_one(message)).collect(),
        }
    }

    fn deliver_one(&self, message: Message) -> Option<Vec<u8>> {
        match (message.id, message.method.as_deref()) {
            (Some(id), None) => {
                let response = message.result.ok_or_else(|| Fault::Rpc(message.error.unwrap_or_default()));
                self.callers.take(&id)?.response.send(response).ok();
            }
            (Some(id), Some("ping")) => return Some(protocol::reply(&id, json!({}), 0)),
            (Some(id), Some(method)) => {
                let error = ErrorData::new(ErrorCode::METHOD_NOT_FOUND, format!("this client has no `{method}`"), None);
                return Some(protocol::error_reply(Some(&id), &error));
            }
            (None, Some("notifications/tools/list_changed")) => self.tools_changed.store(true, Ordering::Relaxed),
            (None, Some("notifications/progress")) => {
                // A request's id is its progress token.
                let (params, id) =
                    (&message.params, RequestId::deserialize(&message.params[meta::PROGRESS_TOKEN]).ok()?);
                let (progress, total) = (params["progress"].as_f64()?, params["total"].as_f64());
                let trace = self.callers.look(&id, |caller| caller.trace.clone())?;
                trace.notice(Notice::Progress { progress, total, message: params["message"].as_str() });
            }
            (None, _) => {}
        }
        None
    }

    /// Ends the connection for new requests. Those under way may still be answered.
    pub(super) fn close(&self, cause: Failure) {
        self.closed.get_or_init(|| cause);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.get().is_some()
    }

    pub(super) fn fail_all(&self, cause: &Failure) {
        for caller in self.callers.take_all() {
            caller.response.send(Err(cause.clone().into())).ok();
        }
    }
}

/// A line of a server's log can have an `id` too.
fn is_meant_as_reply(text: &[u8]) -> bool {
    let keys = serde_json::from_slice::<HashMap<String, IgnoredAny>>(text);
    keys.is_ok_and(|keys| keys.contains_key("jsonrpc") && !keys.contains_key("method"))
}
