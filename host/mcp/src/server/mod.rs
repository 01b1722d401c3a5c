//! A catalog as an MCP server. Each request is answered by itself, under the revision that it or its client named.

mod admission;
mod changes;
mod dispatch;
mod elicit;
mod http;
mod instructions;
mod links;
mod list;
mod long_text;
mod outbox;
mod pipes;
mod progress;
mod queries;
mod request;
mod result;
mod short_names;
mod state;
mod stdio;
mod tools;
mod tunnel;
mod turns;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures::future::AbortHandle;
use greentic_catalog::{
    Catalog, Failure, FailureKind, Listed, MAX_MESSAGE_BYTES, MemoryBudget, RateLimit, Trace, qualified_name,
};
use greentic_facade::{DEFAULT_MAX_RESULT, Facade, Listing, Results};
use greentic_script::{Scripts, ToolOptions};
use rmcp::model::RequestId;
use secrecy::SecretString;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use http::{HttpOptions, HttpServer};
pub use list::Shown;
pub use tunnel::TunnelDialer;

use crate::protocol::Waiting;

pub struct ServerOptions {
    /// Each request opens a span under this.
    pub trace: Trace,
    /// Hears of trouble that no client is told of, such as a source that cannot be listed.
    pub warn: fn(&str),
    /// The source whose tools and prompts go by their plain names.
    pub unprefixed: Option<String>,
    /// List a few tools that search, describe and call the others.
    pub search: bool,
    /// As `search`, with `run_script` too. It needs an `engine`.
    pub scripts: bool,
    /// Runs scripts and `select` expressions. Pass the host's.
    pub engine: Option<Scripts>,
    /// The most characters that a client reads from one call. With none, it gets results whole.
    pub max_result: Option<usize>,
    /// Tools with longer names are listed under shortened ones.
    pub max_name_length: Option<usize>,
    /// Seals what a client carries between the rounds of a call. Replicas need the same one. Random if unset.
    pub state_key: Option<SecretString>,
    /// The store that replicas share. It holds long results, and which of those states have been used.
    pub shared_store: Option<greentic_store::Store>,
    pub max_message_bytes: usize,
    /// Counts messages and unread results. Pass the dispatcher's, so that the process has one budget.
    pub memory: Arc<MemoryBudget>,
    /// Past this many calls in flight, HTTP refuses a request. Over stdio it waits for as long as other calls keep ending.
    pub max_calls: u32,
    /// Counts each caller's calls. Pass the dispatcher's, which counts the nested ones.
    pub rate_limit: Arc<RateLimit>,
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
            scripts: false,
            engine: None,
            max_result: Some(DEFAULT_MAX_RESULT),
            max_name_length: None,
            state_key: None,
            shared_store: None,
            max_message_bytes: MAX_MESSAGE_BYTES,
            memory: Arc::default(),
            max_calls: 8192,
            rate_limit: Arc::default(),
            drain: Duration::from_secs(30),
        }
    }
}

impl ServerOptions {
    fn script_tool(&self, catalog: &Catalog) -> Option<Listed> {
        Some(self.engine.as_ref().filter(|_| self.scripts)?.as_tool(catalog.clone(), ToolOptions::default()))
    }
}

pub struct Server {
    options: ServerOptions,
    catalog: watch::Sender<Arc<Catalog>>,
    facade: Facade,
    /// `run_script` over the current catalog, if it is offered.
    script_tool: watch::Sender<Option<Listed>>,
    sealer: state::Sealer,
    turns: turns::Turns,
    /// What the qualified names of the unprefixed source start with.
    plain_names_start: Option<String>,
    /// By session and id, for `notifications/cancelled`.
    running: Waiting<(u128, RequestId), AbortHandle>,
    questions: elicit::Questions,
    short_names: short_names::ShortNames,
    has_reported_size: AtomicBool,
    /// Ends whatever would wait for ever.
    closing: CancellationToken,
}

impl Server {
    pub fn new(catalog: Catalog, options: ServerOptions) -> Arc<Self> {
        let listing = match options {
            ServerOptions { scripts: true, engine: Some(_), .. } => Listing::Scripts,
            ServerOptions { scripts: true, .. } | ServerOptions { search: true, .. } => Listing::Search,
            _ => Listing::Tools,
        };
        Arc::new(Self {
            facade: Facade::new(
                listing,
                Results::new(options.max_result, options.engine.clone(), options.memory.clone())
                    .shared_through(options.shared_store.clone()),
                Arc::default(),
            ),
            script_tool: watch::Sender::new(options.script_tool(&catalog)),
            turns: turns::Turns::new(&catalog, options.max_calls),
            plain_names_start: options.unprefixed.as_ref().map(|prefix| qualified_name(prefix, "")),
            catalog: watch::Sender::new(Arc::new(catalog)),
            sealer: state::Sealer::new(options.state_key.as_ref()),
            running: Waiting::default(),
            questions: Waiting::default(),
            short_names: Default::default(),
            has_reported_size: AtomicBool::new(false),
            closing: CancellationToken::new(),
            options,
        })
    }

    /// Serves `catalog` from now on, and tells clients so. Calls in flight finish on the old one.
    pub fn replace(&self, catalog: Catalog) {
        self.script_tool.send_replace(self.options.script_tool(&catalog));
        self.catalog.send_replace(Arc::new(catalog));
    }

    /// Tells clients to list again, since the rules may now show them other tools.
    pub fn announce_new_rules(&self) {
        self.catalog.send_modify(|_| {});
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
