//! What a call needs to know of the pages on which a caller adds their own credentials and decides approvals.

use async_trait::async_trait;

use crate::Caller;

/// A credential that each caller has for themselves, and that this caller lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingCredential {
    /// As the bindings spell it, with `{caller}` in it.
    pub name: String,
    /// The page on which the caller can add it. Absent where there are no pages, or the caller cannot sign in to them.
    pub link: Option<String>,
}

/// Given to the dispatcher by a server that has such pages.
#[async_trait]
pub trait AccountPages: Send + Sync {
    /// The page on which a rule's approvers decide this request.
    fn approval_link(&self, id: &str) -> String;

    /// Whether `caller` has added the credential `name` by now.
    async fn has_credential(&self, caller: &Caller, name: &str) -> bool;
}
