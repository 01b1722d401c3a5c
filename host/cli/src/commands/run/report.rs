//! How a run ended, as text, as the last event or as Greentic's run report.

use greentic_catalog::{Failure, FailureKind};
use greentic_flow::{NodeStatus, NodeSummary, SavedRuns, Waiting, as_text};
use greentic_runtime::Source;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Args, Ending, events, questions};
use crate::{Exit, output};

pub(super) struct Report<'a> {
    pub(super) id: String,
    args: &'a Args,
    source: &'a Source,
    flow: &'a str,
    started: Timestamp,
}

impl<'a> Report<'a> {
    pub(super) fn new(args: &'a Args, source: &'a Source, flow: &'a str) -> Self {
        Self {
            id: args.resume.clone().unwrap_or_else(SavedRuns::new_id),
            args,
            source,
            flow,
            started: Timestamp::now(),
        }
    }

    /// Before a question on the terminal, which may be about them.
    pub(super) fn print_emitted(&self, waiting: &mut Waiting) {
        for value in waiting.emitted.drain(..) {
            match self.args.json || self.args.events {
                true => output::note(as_text(&value).unwrap_or_else(|| value.to_string()).trim_end()),
                false => print_value(&value),
            }
        }
    }

    pub(super) fn print(&self, ending: Ending, nodes: &[NodeSummary]) -> Exit {
        let is_plain = !self.args.json && !self.args.events;
        let (exit, kind, fields) = match ending {
            Ending::Finished(result) => {
                if is_plain {
                    print_value(&result);
                }
                nodes.iter().for_each(warn_of_failed_items);
                (Exit::Success, "result", Map::from_iter([("result".to_owned(), result)]).into())
            }
            Ending::Waiting(waiting) => {
                if is_plain {
                    self.print_waiting(&waiting);
                }
                self.explain_resuming(&waiting);
                let mut fields = json!(waiting);
                fields["run_id"] = self.id.as_str().into();
                if let Some(request) = &waiting.approval {
                    fields["approval"]["question"] = request.question().into();
                }
                (Exit::Waiting, "waiting", fields)
            }
            Ending::Failed(failure) => {
                output::error(&failure);
                (Exit::Failure, "error", json!({"error": failure}))
            }
            Ending::Refused(faults) => {
                faults.0.iter().for_each(output::diagnostic);
                (Exit::Failure, "error", json!({"error": Failure::from(faults)}))
            }
            Ending::Cancelled => {
                let failure = cancellation(nodes);
                output::error(&failure);
                (Exit::Cancelled, "error", json!({"error": failure}))
            }
        };
        match (self.args.json, self.args.events) {
            (true, true) => events::print("report", self.to_json(exit, fields, nodes)),
            (true, false) => output::json(&self.to_json(exit, fields, nodes)),
            (false, true) => events::print(kind, fields),
            (false, false) => {}
        }
        exit
    }

    fn print_waiting(&self, waiting: &Waiting) {
        waiting.emitted.iter().for_each(print_value);
        waiting.message.iter().for_each(|message| output::line(message.trim_end()));
        if let Some(request) = &waiting.approval {
            output::line(format!("{}\nApproval id: {}", request.question(), request.id));
        }
        for question in &waiting.questions {
            let problem = question.problem.as_ref().map(|problem| format!(" ({problem})")).unwrap_or_default();
            output::line(format!("{}: {}{problem}", question.id, questions::wording(question)));
        }
        output::line(format!("Run id: {}", self.id));
    }

    fn explain_resuming(&self, waiting: &Waiting) {
        if let Some(request) = &waiting.approval {
            return output::note(format_args!(
                "The flow waits for a person's approval\nhint: decide with `greentic approvals approve {}`, then run the same command with --resume {}",
                request.id, self.id
            ));
        }
        // A tool chooses the ids of its questions, and this is pasted into a shell.
        let ids = waiting.questions.iter().map(|question| (question.id.replace('\'', "'\\''"), "...".into()));
        output::note(format_args!(
            "The flow waits for input at `{}`\nhint: run the same command with --resume {} --input '{}'",
            waiting.node,
            self.id,
            Value::Object(ids.collect())
        ));
    }

    /// `fields` are those of the last event.
    fn to_json(&self, exit: Exit, mut fields: Value, nodes: &[NodeSummary]) -> Value {
        let status = match exit {
            Exit::Success if nodes.iter().any(NodeSummary::has_failures) => "PartialFailure",
            Exit::Success => "Success",
            Exit::Waiting => "Waiting",
            _ => "Failure",
        };
        let failures = nodes.iter().filter_map(|node| {
            let entry = match &node.failure {
                Some(failure) => json!({"code": failure.kind, "message": failure.message, "details": failure}),
                None => json!(node.inner_failures.first()?),
            };
            Some((&*node.node_id, entry))
        });
        let mut report = json!({
            "session_id": self.id,
            "pack_id": self.source.name,
            "pack_version": self.source.version,
            "flow_id": self.flow,
            "started_at_utc": self.started.to_string(),
            "finished_at_utc": Timestamp::now().to_string(),
            "status": status,
            "error": fields["error"]["message"],
            "node_summaries": nodes,
            "failures": failures.collect::<Value>(),
            "artifacts_dir": null,
            "exec_mode": "runtime",
        });
        report["result"] = fields.get_mut("result").map(Value::take).unwrap_or_default();
        if exit == Exit::Waiting {
            report["waiting"] = fields;
        }
        report
    }
}

fn warn_of_failed_items(node: &NodeSummary) {
    if let (Some(items), Some(first)) = (&node.items, node.inner_failures.first()) {
        let count = output::counted(items.failed.len(), "item");
        output::warning(format_args!("{count} of the node `{}` failed, such as {}", node.node_id, first.message));
    }
}

fn print_value(value: &Value) {
    match as_text(value) {
        Some(text) => output::payload(&text.into()),
        None => output::payload(value),
    }
}

fn cancellation(nodes: &[NodeSummary]) -> Failure {
    let finished = nodes.iter().filter(|node| node.status == NodeStatus::Ok).map(|node| format!("`{}`", node.node_id));
    let message = match finished.collect::<Vec<_>>() {
        finished if finished.is_empty() => "cancelled before any node had finished".to_owned(),
        finished => format!("cancelled after these nodes had finished: {}", finished.join(", ")),
    };
    Failure::new(FailureKind::Cancelled, message).hint("a request that was in flight may still have taken effect")
}
