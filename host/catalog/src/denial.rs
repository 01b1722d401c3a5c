use std::fmt;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{MissingCredential, Reader};

/// What a client is told in place of a fix that it may not read.
pub(crate) const ASK_THE_OPERATOR: &str = "only this server's operator can allow it, and the server's log says how";

/// Something that was wanted, and that policy refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Denial {
    pub kind: DenialKind,
    /// The component or server that it is about.
    pub component: String,
    /// A sentence that names the component and what it wanted.
    pub message: String,
    /// The flag or line that would allow it.
    pub fix: String,
    /// The least trusted reader who may see the fix.
    #[serde(skip)]
    pub fix_is_for: Reader,
    /// What clients read, where the message names one of the operator's paths.
    #[serde(skip)]
    pub public_message: Option<Arc<String>>,
    /// Set when the kind is [`DenialKind::Credential`].
    #[serde(skip)]
    pub credential: Option<Arc<MissingCredential>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DenialKind {
    /// The component has no grant for it.
    Grant,
    /// A rule in a bindings file denies it.
    Rule,
    /// `--exclude` or `--read-only` hides the tool.
    Excluded,
    /// A person was asked, and did not approve it.
    Rejected,
    /// The caller has not added a credential of their own that the call needs.
    Credential,
}

impl Denial {
    /// A missing grant. `fix` may name flags and lines of a bindings file, but no path.
    pub fn new(component: impl Into<String>, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            kind: DenialKind::Grant,
            component: component.into(),
            message: message.into(),
            fix: fix.into(),
            fix_is_for: Reader::LocalClient,
            public_message: None,
            credential: None,
        }
    }

    /// For a denial whose message or fix names a path. Clients get `message` in their place.
    pub fn publicly(self, message: impl Into<String>) -> Self {
        Self { public_message: Some(Arc::new(message.into())), fix_is_for: Reader::Operator, ..self }
    }

    /// This denial without what `reader` may not see.
    pub fn for_reader(mut self, reader: Reader) -> Self {
        if let Some(message) = self.public_message.take_if(|_| reader < Reader::Operator) {
            self.message = Arc::unwrap_or_clone(message);
        }
        if reader < self.fix_is_for {
            (self.fix, self.fix_is_for) = (ASK_THE_OPERATOR.to_owned(), Reader::RemoteClient);
        }
        self
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nhint: {}", self.message, self.fix)
    }
}
