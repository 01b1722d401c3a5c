//! Whether the operator's rules fit the tools.

use greentic_catalog::{RuleList, ServerListing};
use greentic_document::Diagnostic;
use greentic_runtime::Workspace;

pub(crate) async fn check(lists: &[RuleList], workspace: &Workspace) -> Vec<Diagnostic> {
    let (entries, mut findings) = (workspace.ruled_entries(), Vec::new());
    for list in lists {
        findings.extend(list.check(&entries, ServerListing::Skip).await);
        findings.extend(list.review(&entries).await);
    }
    findings
}
