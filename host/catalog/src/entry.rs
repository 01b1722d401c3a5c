//! A source under its name. Its source is private, so every call goes through the dispatcher.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use greentic_document::did_you_mean;

use crate::rules::Offer;
use crate::{CallContext, Caller, Checkpoint, Failure, FailureKind, Tool, ToolList, ToolSource};

/// The default limit on one message, for every transport, for replies and for guest results.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct Entry {
    /// What flows and bindings call it.
    pub name: String,
    /// What its tools' qualified names start with. The components of a pack share one.
    pub prefix: String,
    pub policy: CallPolicy,
    pub(crate) source: Arc<dyn ToolSource>,
    pub(crate) checkpoint: Checkpoint,
    /// Whether [`Self::seen_by`] made it for a caller whose credential decides which tools it has.
    has_callers_tools: bool,
}

#[derive(Clone, Debug)]
pub struct CallPolicy {
    /// For each attempt.
    pub timeout: Duration,
    /// Set only if the operator or a tool map chose it.
    pub retry: Option<Retry>,
    /// Tools that the operator declares safe to repeat after a write. `*` means all.
    pub idempotent: Vec<String>,
    /// Further calls wait for a turn, for as long as an attempt may take.
    pub max_in_flight: Option<u32>,
}

impl Default for CallPolicy {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), retry: None, idempotent: Vec::new(), max_in_flight: None }
    }
}

/// The default covers transient failures only. One that somebody set covers timeouts and traps too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    pub max_retries: u32,
    /// Doubles with each retry.
    pub backoff: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self { max_retries: 2, backoff: Duration::from_millis(200) }
    }
}

impl Entry {
    /// An entry with no rules and no audit log. [`Self::behind`] gives it a host's.
    pub fn new(name: impl Into<String>, source: Arc<dyn ToolSource>) -> Self {
        let name = name.into();
        let checkpoint = Checkpoint::unguarded(&name);
        Self { prefix: name.clone(), name, source, policy: CallPolicy::default(), checkpoint, has_callers_tools: false }
    }

    pub fn behind(self, checkpoint: Checkpoint) -> Self {
        Self { checkpoint, ..self }
    }

    pub fn with_policy(self, policy: CallPolicy) -> Self {
        Self { policy, ..self }
    }

    pub fn with_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// The entry with the tools that `caller` has. It differs only for a server at which they have a session of their own.
    /// Calls and queries do this by themselves, and whoever lists tools for a caller must.
    pub fn seen_by(&self, caller: &Caller) -> Cow<'_, Self> {
        match self.source.for_caller(caller) {
            Some(source) => Cow::Owned(Self { source, has_callers_tools: self.differs_by_caller(), ..self.clone() }),
            None => Cow::Borrowed(self),
        }
    }

    /// Whether each caller, `local` too, reaches it with a credential of their own, so that its tools are not known ahead.
    pub fn differs_by_caller(&self) -> bool {
        self.source.for_caller(&Caller::default()).is_some()
    }

    /// Compiles or connects the source ahead of its first call.
    pub async fn prepare(&self) -> Result<(), Failure> {
        self.source.prepare().await.map_err(|failure| failure.about(&self.name))
    }

    /// Where its calls go, if that is known.
    pub async fn origin(&self) -> Result<String, Failure> {
        if !self.differs_by_caller() {
            self.prepare().await?;
        }
        self.source.origin().await
    }

    /// Every tool of the source, whatever the rules say. Show a caller only those that pass [`Self::may_use`].
    pub async fn tools(&self) -> Result<Arc<ToolList>, Failure> {
        let tools = self.source.tools().await.map_err(|failure| failure.about(&self.name))?;
        // A pattern that matches none of one caller's tools may well match another's.
        if self.checkpoint.awaits_listing() && !self.has_callers_tools {
            let with_items = self.checkpoint.dispatcher().awaits_items_of(&self.checkpoint.provenance().source);
            self.checkpoint.confirm_patterns(&Box::pin(Offer::of(self, tools.clone(), with_items)).await)?;
        }
        Ok(tools)
    }

    pub(crate) async fn tools_for(&self, caller: &Caller) -> Result<Arc<ToolList>, Failure> {
        self.seen_by(caller).tools().await
    }

    /// The tool of this plain name, or a failure with a did-you-mean.
    pub async fn tool(&self, name: &str) -> Result<Arc<Tool>, Failure> {
        if let Some(tool) = self.source.tool(name).await.map_err(|failure| failure.about(&self.name))? {
            return Ok(tool);
        }
        let tools = self.tools().await?;
        Err(Failure::new(FailureKind::NotFound, format!("`{}` has no tool `{name}`", self.name))
            .hint(did_you_mean(name, tools.iter().map(|tool| tool.name.as_str()))))
    }

    /// False if the rules deny this caller every call of `tool`, whatever its arguments.
    pub fn may_use(&self, tool: &Arc<Tool>, context: &CallContext) -> bool {
        self.checkpoint.may_use(tool, context)
    }
}
