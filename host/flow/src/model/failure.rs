//! The failures that a flow itself causes, and how one gets its place in the flow's file.

use greentic_catalog::{Failure, FailureKind};
use greentic_document::Diagnostic;

use super::{Flow, Node};

/// The flow's own data or wording is at fault.
pub(crate) fn invalid(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::InvalidArguments, message)
}

pub(crate) fn over_limit(message: String, hint: &str) -> Failure {
    Failure::new(FailureKind::Limit, message).hint(hint)
}

impl Flow {
    /// The failure of a node, with where that node stands. A flow that a program has built has no file to point into.
    pub(crate) fn locate(&self, node: &Node, failure: Failure) -> Failure {
        if self.document.file().is_empty() {
            return failure;
        }
        let failure = failure.prefixed(&format!("node `{}` failed", node.id));
        let located = self.document.key_error("", &node.pointer(), &failure.message);
        let public_message = match &failure.public_message {
            // Clients are told nothing of such a failure, and a public message would lift that.
            None if failure.kind == FailureKind::Unavailable => None,
            public => Some(without_folder(&located, public.as_deref().unwrap_or(&failure.message)).into()),
        };
        Failure { message: located.to_string(), public_message, ..failure }
    }
}

/// `message` at the place of `fault`, for clients, who may know the name of a flow's file but not its folder.
pub(crate) fn without_folder(fault: &Diagnostic, message: &str) -> String {
    let name = std::path::Path::new(&*fault.file).file_name().unwrap_or_default().display();
    Diagnostic { place: fault.place.clone(), ..Diagnostic::new(fault.code, name, message) }.to_string()
}
