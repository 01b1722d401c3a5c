//! Flows against a catalog: do the tools exist, and do the arguments fit? No tool is called.

use greentic_catalog::{Catalog, Failure, FailureKind, Schema, Tool};
use greentic_document::{Diagnostic, child, closest, did_you_mean};
use serde_json::{Map, Value};

use crate::flow::{Flow, Node};
use crate::nodes::{Action, Agent, Call, KINDS};
use crate::{Faults, Flows};

pub(crate) struct Checker<'a> {
    pub(crate) flows: &'a Flows,
    pub(crate) catalog: &'a Catalog,
    pub(crate) unlisted: &'a [String],
}

impl Checker<'_> {
    /// One flow and its sub-flows, or all.
    pub(crate) async fn check(&self, flow: Option<&str>) -> Vec<Diagnostic> {
        let mut faults = Vec::new();
        // A source that cannot be loaded is tried, and reported, once.
        let mut unlisted = self.unlisted.to_vec();
        for parsed in self.flows.with_subflows(flow) {
            let (flow, limit) = (&parsed.flow, faults.len() + crate::reader::MAX_FAULTS);
            faults.extend(parsed.faults.iter().cloned());
            for node in &flow.nodes {
                match &node.action {
                    _ if faults.len() >= limit && crate::flows::has_errors(&faults) => break,
                    Action::Call(call) => faults.extend(self.check_call(flow, node, call, &mut unlisted).await),
                    Action::Agent(agent) => faults.extend(self.check_agent(flow, agent).await),
                    Action::Subflow(call) if call.candidates(flow, self.flows).is_empty() => {
                        let name = call.name(flow);
                        let fault =
                            flow.document.error("unknown-flow", &call.pointer, format!("there is no flow `{name}`"));
                        faults.push(fault.fix(did_you_mean(&name, self.flows.ids())));
                    }
                    _ => {}
                }
            }
        }
        faults
    }

    /// Fails if the flow is sure to stop at a source that cannot be loaded, so that it is not left half done.
    pub(crate) async fn require_sources(&self, flow: &Flow) -> Result<(), Faults> {
        for node in flow.certain_calls.iter().map(|position| &flow.nodes[*position]) {
            if let Action::Call(call) = &node.action
                && let Ok(entry) = call.entry(self.catalog)
                && let Err(failure) = call.tool(entry).await
                && !failure.transient
            {
                let fault = flow.document.error("unavailable-component", &call.places.component, failure.message);
                return Err(Faults(vec![Diagnostic { fix: failure.hint, ..fault }]));
            }
        }
        Ok(())
    }

    async fn check_call(&self, flow: &Flow, node: &Node, call: &Call, unlisted: &mut Vec<String>) -> Vec<Diagnostic> {
        let fault = |code, pointer: &str, failure: Failure| Diagnostic {
            fix: failure.hint,
            ..flow.document.error(code, pointer, failure.message)
        };
        let entry = match (call.entry(self.catalog), closest(&node.kind, KINDS).filter(|kind| **kind != *node.kind)) {
            (Ok(entry), _) => entry,
            (Err(_), Some(kind)) => {
                let fault = flow.document.key_error(
                    "unsupported-node",
                    &call.places.component,
                    format!("unknown kind of node `{}`", node.kind),
                );
                return vec![fault.fix(format!("did you mean `{kind}`?"))];
            }
            (Err(failure), None) => {
                let supply = format!("supply it with --component {}=SOURCE", call.component);
                let hint = failure
                    .hint
                    .iter()
                    .fold(supply, |supply, choices| format!("{}; or {supply}", choices.trim_end_matches('?')));
                return vec![fault("unknown-component", &call.places.component, failure.hint(hint))];
            }
        };
        if unlisted.contains(&entry.name) {
            return Vec::new();
        }
        match call.tool(entry).await {
            Ok(tool) => check_arguments(flow, call, &tool),
            Err(failure) if failure.kind == FailureKind::NotFound => {
                vec![fault("unknown-action", &call.places.action, failure)]
            }
            // The node may never run, or have a route for this.
            Err(failure) => {
                unlisted.push(entry.name.clone());
                let message = format!("calls to `{}` cannot be checked: {}", entry.name, failure.message);
                vec![fault("unchecked-call", &call.places.component, Failure { message, ..failure }).warning()]
            }
        }
    }

    async fn check_agent(&self, flow: &Flow, agent: &Agent) -> Option<Diagnostic> {
        if agent.sources(self.catalog).any(|entry| self.unlisted.contains(&entry.name)) {
            return None;
        }
        let failure = agent.tools(self.catalog, &Default::default()).await.err()?;
        let fault = |code| Diagnostic {
            fix: failure.hint.clone(),
            ..flow.document.error(code, &agent.tools_pointer, &failure.message)
        };
        Some(if failure.kind == FailureKind::NotFound {
            fault("unknown-action")
        } else {
            fault("unchecked-call").warning()
        })
    }
}

fn check_arguments(flow: &Flow, call: &Call, tool: &Tool) -> Vec<Diagnostic> {
    let (schema, pointer) = (&tool.input_schema, &call.places.arguments);
    let Some(given) = call.arguments.known_entries(&flow.parameters) else { return Vec::new() };
    let (mut faults, mut meant) = (Vec::new(), Vec::new());
    let names = schema.argument_names();
    for (name, value) in &given {
        let place = || child(pointer, name);
        if let Some(names) = names.as_ref().filter(|names| !names.contains(&name.as_str())) {
            let fault = flow.document.key_error(
                "unknown-argument",
                &place(),
                format!("`{}` has no argument `{name}`", tool.name),
            );
            faults.push(fault.fix(did_you_mean(name, names.iter().copied())));
            meant.extend(closest(name, names.iter().copied()));
        } else if let Some(cause) = value.as_ref().and_then(|value| misfit(schema, name, value.json()?)) {
            let fix = format!("`greentic tools SOURCE --json` shows what `{}` takes", tool.name);
            faults.push(flow.document.error("invalid-argument", &place(), cause).fix(fix));
        }
    }
    let required = schema.value()["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    for name in required.filter(|name| !meant.contains(name) && given.iter().all(|(given, _)| given != name)) {
        let fault = flow.document.key_error(
            "missing-argument",
            pointer,
            format!("`{}` needs the argument `{name}`", tool.name),
        );
        faults.push(fault.fix(format!("add `{name}: ...` to its arguments")));
    }
    faults
}

/// What the schema says against one argument's value, whatever the others turn out to be.
fn misfit(schema: &Schema, name: &str, value: &Value) -> Option<String> {
    schema.value()["properties"].get(name)?;
    let alone = Value::Object(Map::from_iter([(name.to_owned(), value.clone())]));
    let failure = schema.check(&alone, true).err().filter(|failure| failure.kind == FailureKind::InvalidArguments)?;
    let (whole, part) = (format!("`{name}`"), format!("`{name}."));
    let is_about_it =
        |cause: &&str| (cause.contains(&whole) || cause.contains(&part)) && *cause != format!("{whole} is required");
    failure.message.split("; ").find(is_about_it).map(str::to_owned)
}
