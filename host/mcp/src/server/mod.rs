//! A catalog as an MCP server. Each request is answered by itself, under the revision that it or its client named.

mod admission;
mod changes;
mod dispatch;
mod elicit;
mod http;
mod list;
mod outbox;
mod pipes;
mod progress;
mod queries;
mod request;
mod result;
mod search;
mod short_names;
mod state;
mod stdio;
mod tools;
mod turns;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures::future::AbortHandle;
use greentic_catalog::{Catalog, Failure, FailureKind, MAX_MESSAGE_BYTES, MemoryBudget, Trace, qualified_name};
use rmcp::model::RequestId;
use secrecy::SecretString;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use http::{Authentication, FetchKeys, HttpOptions, HttpServer, Jwt};

use crate::protocol::Waiting;

pub struct ServerOptions {
    /// Each request opens a span under this.
    pub trace: Trace,
    /// Hears of trouble that no client is told of, such as a source that cannot be listed.
    pub warn: fn(&str),
    /// The source whose tools and prompts go by their plain names.
    pub unprefixed: Option<String>,
    /// List three tools that search, describe and call the others.
    pub search: bool,
    /// Tools with longer names are listed under shortened ones.
    pub max_name_length: Option<usize>,
    /// Seals what a client carries between the rounds of a call. Replicas need the same one. Random if unset.
    pub state_key: Option<SecretString>,
    pub max_message_bytes: usize,
    /// Counts messages and unread results. Pass the dispatcher's, so that the process has one budget.
    pub memory: Arc<MemoryBudget>,
    /// Past this many calls in flight, HTTP refuses a request. Over stdio it waits for as long as other calls keep ending.
    pub max_calls: u32,
    /// How long calls in flight may go on once the server is told to stop.
    pub drain: Duration,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            trace: Trace::default(),
            warn: |_| {},
            unprefixed: None,
            search: false,
            max_name_length: None,
            state_key: None,
            max_message_bytes: MAX_MESSAGE_BYTES,
            memory: Arc::default(),
            max_calls: 8192,
            drain: Duration::from_secs(30),
        }
    }
}

pub struct Server {
    options: ServerOptions,
    catalog: watch::Sender<Arc<Catalog>>,
    sealer: state::Sealer,
    turns: turns::Turns,
    /// What the qualified names of the unprefixed source start with.
    plain_names_start: Option<String>,
    /// By session and id, for `notifications/cancelled`.
    running: Waiting<(u128, RequestId), AbortHandle>,
    questions: elicit::Questions,
    short_names: short_names::ShortNames,
    finder: greentic_search::Finder,
    has_reported_size: AtomicBool,
    /// Ends whatever would wait for ever.
    closing: CancellationToken,
}

impl Server {
    pub fn new(catalog: Catalog, options: ServerOptions) -> Arc<Self> {
        Arc::new(Self {
            turns: turns::Turns::new(&catalog, options.max_calls),
            plain_names_start: options.unprefixed.as_ref().map(|prefix| qualified_name(prefix, "")),
            catalog: watch::Sender::new(Arc::new(catalog)),
            sealer: state::Sealer::new(options.state_key.as_ref()),
            running: Waiting::default(),
            questions: Waiting::default(),
            short_names: Default::default(),
            finder: Default::default(),
            has_reported_size: AtomicBool::new(false),
            closing: CancellationToken::new(),
            options,
        })
    }

    /// Serves `catalog` from now on, and tells clients so. Calls in flight finish on the old one.
    pub fn replace(&self, catalog: Catalog) {
        self.catalog.send_replace(Arc::new(catalog));
    }

    fn warn(&self, trouble: impl ToString) {
        (self.options.warn)(&trouble.to_string());
    }

    /// A failure as this request's client may read it. The operator's log gets whatever that leaves out.
    fn for_client(&self, request: &request::Request<'_>, failure: Failure) -> Failure {
        let reader = request.client.caller.reader();
        // A denial is logged as it happens.
        if failure.is_withheld_from(reader) && failure.kind != FailureKind::Denied {
            self.warn(&failure);
        }
        failure.for_reader(reader)
    }

    fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }
}
