//! Record and replay.

use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use bytes::Bytes;
use greentic_catalog::{Failure, FailureKind};
use greentic_document::{Document, child, name_list};
use greentic_storage::{check_version, read_if_present, write_private};
use http::{Request, Response};

use crate::recording::{Exchange, FORMAT_VERSION, Key, Message};

type Handler = Box<dyn Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync>;

/// A recording that is being written or played.
pub struct Tape(Mode);

enum Mode {
    Record(Mutex<fs_err::File>),
    Replay { file: String, requests: Vec<String>, replies: Mutex<HashMap<Key, VecDeque<Response<Bytes>>>> },
    Handler(Handler),
}

impl Tape {
    /// Starts `path` afresh. Each exchange is added as it ends, so an interrupted run keeps what it had.
    pub fn record(path: &Path) -> anyhow::Result<Self> {
        if let Some(old) = read_if_present(path)?.filter(|old| !old.is_empty()) {
            let is_recording = Document::from_bytes("", old).is_ok_and(|old| old.value.get("exchanges").is_some());
            let file = path.display();
            anyhow::ensure!(is_recording, "{file} exists and is not a recording\nhint: give --record another file");
        }
        write_private(path, format!("version: {FORMAT_VERSION}\nexchanges:\n").as_bytes())?;
        Ok(Self(Mode::Record(Mutex::new(fs_err::OpenOptions::new().append(true).open(path)?))))
    }

    pub fn replay(path: &Path) -> anyhow::Result<Self> {
        let document = Document::read(path)?;
        check_version(path, document.value["version"].as_u64(), FORMAT_VERSION)?;
        document.unknown_keys("", &["version", "exchanges"]).into_iter().next().map_or(Ok(()), Err)?;
        let exchanges: Option<Vec<Exchange>> = document.typed_at("/exchanges")?;
        let (mut replies, mut requests) = (HashMap::<_, VecDeque<_>>::new(), Vec::new());
        for (index, Exchange { request, response }) in exchanges.into_iter().flatten().enumerate() {
            let invalid = |cause| document.error("invalid-value", &child("/exchanges", index), cause);
            replies
                .entry(request.key().map_err(invalid)?)
                .or_default()
                .push_back(response.to_response().map_err(invalid)?);
            requests.push(describe(&request));
        }
        Ok(Self(Mode::Replay { file: path.display().to_string(), requests, replies: Mutex::new(replies) }))
    }

    pub(crate) fn answered_by(handler: Handler) -> Self {
        Self(Mode::Handler(handler))
    }

    pub(crate) fn is_recording(&self) -> bool {
        matches!(self.0, Mode::Record(_))
    }

    pub(crate) fn handler(&self) -> Option<&Handler> {
        if let Mode::Handler(handler) = &self.0 { Some(handler) } else { None }
    }

    /// The next recorded reply to `request`, if this tape is being played. The last one answers all later repeats.
    pub(crate) fn play(&self, request: &Message) -> Option<Result<Response<Bytes>, Failure>> {
        let Mode::Replay { file, requests, replies } = &self.0 else { return None };
        let mut replies = replies.lock().unwrap_or_else(PoisonError::into_inner);
        let queue = request.key().ok().and_then(|key| replies.get_mut(&key));
        let reply = queue.and_then(|queue| if queue.len() > 1 { queue.pop_front() } else { queue.front().cloned() });
        Some(reply.ok_or_else(|| {
            let wanted = describe(request);
            let detail = if requests.contains(&wanted) { " with this body" } else { "" };
            let held =
                if requests.is_empty() { "none".to_owned() } else { name_list(requests.iter().map(String::as_str)) };
            Failure::new(FailureKind::Network, format!("{file} has no reply for {wanted}{detail}"))
                .fix(format!("record one with --record, or make a request that it has: {held}"))
        }))
    }

    fn append(&self, exchange: Exchange) -> anyhow::Result<()> {
        if let Mode::Record(file) = &self.0 {
            let item = greentic_document::to_yaml(&[exchange]).context("cannot write the recording")?;
            file.lock().unwrap_or_else(PoisonError::into_inner).write_all(item.as_bytes())?;
        }
        Ok(())
    }
}

fn describe(request: &Message) -> String {
    format!("{} {}", request.method.as_deref().unwrap_or("GET"), request.url.as_deref().unwrap_or_default())
}

/// An exchange whose reply is still coming in.
pub(crate) struct Take {
    tape: Arc<Tape>,
    exchange: Option<Exchange>,
    pub(crate) body: Vec<u8>,
}

impl Take {
    pub(crate) fn new<B>(tape: Arc<Tape>, request: Message, response: &Response<B>) -> Box<Self> {
        let mut reply = Message::with_headers(response.headers());
        reply.status = Some(response.status().as_u16());
        Box::new(Self { tape, exchange: Some(Exchange { request, response: reply }), body: Vec::new() })
    }

    pub(crate) fn save(&mut self) -> Result<(), Failure> {
        let Some(mut exchange) = self.exchange.take() else { return Ok(()) };
        exchange.response.set_body(std::mem::take(&mut self.body));
        self.tape.append(exchange).map_err(|error| Failure::new(FailureKind::Unavailable, format!("{error:#}")))
    }

    /// A reply that broke off would replay as a whole one, so it is left out.
    pub(crate) fn discard(&mut self) {
        self.exchange = None;
    }
}

/// A reader that stops early has seen what is recorded here, and will see the same in replay.
impl Drop for Take {
    fn drop(&mut self) {
        self.save().ok();
    }
}
