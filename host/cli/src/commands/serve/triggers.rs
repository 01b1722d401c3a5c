//! What `serve` says about triggers as it starts.

use greentic_document::Problem;
use greentic_runtime::{Host, Workspace};
use greentic_service::check_triggers;

use crate::output;

/// Prints the faults that would keep a trigger from running, and gives whether there are none.
pub(super) async fn are_ready(host: &Host, workspace: &Workspace, is_over_http: bool) -> bool {
    let (triggers, faults) = (&host.bindings().triggers, check_triggers(host, workspace).await);
    faults.iter().for_each(output::diagnostic);
    // An MCP client may well start a server with the same bindings as the one that listens.
    for trigger in triggers.iter().filter(|trigger| trigger.webhook().is_some() && !is_over_http) {
        let problem = Problem::new("this webhook is not served").fix("serve with --http to receive it");
        output::diagnostic(&trigger.error("unserved-webhook", problem).warning());
    }
    for source in workspace.sources.iter().map(|loaded| &loaded.source).filter(|_| triggers.is_empty()) {
        for flow in &source.hints.triggered_flows {
            let advice = "to start it, copy `triggers` from the pack's hints to a file that you pass with --bindings";
            output::note(format_args!("{} suggests a trigger for `{flow}`\nhint: {advice}", source.name));
        }
    }
    faults.is_empty()
}
