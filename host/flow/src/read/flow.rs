//! Reads a flow's heading and the keys that every node may have.

use std::sync::Arc;

use greentic_document::{Diagnostic, Document, did_you_mean, name_list};
use indexmap::IndexMap;
use serde_json::Value;

use super::branches::{link_branches, read_nodes};
use super::order::check_order;
use super::reader::{Reader, Spot};
use super::{has_errors, nodes};
use crate::model::{Action, Condition, Data, FanOut, Flow, KINDS, MAX_NODES, Mapping, Node, Routing};

const FLOW_KEYS: [&str; 14] = [
    "id",
    "type",
    "nodes",
    "start",
    "entry",
    "entrypoints",
    "parameters",
    "schema_version",
    "title",
    "description",
    "tags",
    "meta",
    "slot_schema",
    "$schema",
];

const FLOW_TYPES: [&str; 10] =
    ["messaging", "event", "events", "component-config", "job", "http", "webhook", "timer", "websocket", "pubsub"];

/// A node's keys other than its operation.
pub const NODE_KEYS: [&str; 14] = [
    "routing",
    "after",
    "telemetry",
    "operation",
    "output",
    "in_map",
    "out_map",
    "err_map",
    "retry",
    "timeout",
    "when",
    "for_each",
    "annotations",
    "meta",
];

pub(crate) struct Parsed {
    /// The flow. If there are errors, it lacks the nodes that could not be read, and must not run.
    pub(crate) flow: Flow,
    pub(crate) faults: Vec<Diagnostic>,
}

pub(super) fn parse(id: &str, document: &Arc<Document>) -> Parsed {
    let mut reader = Reader::new(document);
    let top = Spot { value: &document.value, pointer: String::new() };
    let parameters = top.get("parameters").filter(|spot| spot.value.is_object());
    let mut flow = Flow {
        id: id.to_owned(),
        document: document.clone(),
        parameters: parameters.map_or_else(Data::default, |spot| Data::of(spot.value.clone())),
        nodes: Vec::new(),
        start: None,
        entrypoints: IndexMap::new(),
        joins: Vec::new(),
        input: Default::default(),
        certain_calls: Vec::new(),
    };
    if let Some(nodes) = read_heading(&mut reader, &top) {
        read_starts(&mut reader, &top, &mut flow);
        for (position, (id, spot)) in nodes.entries().enumerate() {
            (reader.node, reader.item) = (position, None);
            flow.nodes.extend(read_node(&mut reader, id, &spot));
        }
        if !has_errors(&reader.faults) {
            link_branches(&mut reader, &mut flow);
        }
        if !has_errors(&reader.faults) {
            check_order(&mut reader, &flow);
            flow.certain_calls = flow.find_certain_calls();
        }
    }
    flow.input = reader.input;
    Parsed { flow, faults: reader.faults }
}

/// Checks the flow's top-level keys, and returns its `nodes` if they can be read.
fn read_heading<'a>(reader: &mut Reader<'a>, top: &Spot<'a>) -> Option<Spot<'a>> {
    for (key, spot) in top.entries().filter(|(key, _)| !FLOW_KEYS.contains(key) && !key.starts_with("x-")) {
        let (message, fix) = (format!("`{key}` has no effect"), did_you_mean(key, FLOW_KEYS));
        reader.report(|document| document.key_error("unknown-key", &spot.pointer, message).fix(fix).warning());
    }
    if let Some(spot) = top.get("type")
        && let Some(kind) = reader.text(&spot).filter(|kind| !FLOW_TYPES.contains(kind))
    {
        let fix = match kind {
            "mcp-tool" => nodes::MCP_EXEC_FORM.to_owned(),
            _ => did_you_mean(kind, FLOW_TYPES),
        };
        reader.fail::<()>("invalid-value", &spot, format!("`{kind}` is not a type of flow"), fix);
    }
    if let Some(spot) = top.get("schema_version").filter(|spot| spot.value.as_u64().is_some_and(|version| version > 2))
    {
        reader.fail::<()>("invalid-value", &spot, "this release reads flows up to version 2", "upgrade greentic");
    }
    if let Some(spot) = top.get("parameters").filter(|spot| !spot.value.is_object()) {
        reader.fail::<()>("invalid-value", &spot, "`parameters` must be a map", "write `parameters: {name: value}`");
    }
    let Some(value) = top.value.get("nodes") else {
        return reader.fail("missing-key", top, "`nodes` is missing", "a flow has an `id`, a `type` and `nodes`");
    };
    let nodes = Spot { value, pointer: "/nodes".to_owned() };
    if let Some(outdated) = nodes.items().find(nodes::is_outdated) {
        return nodes::refuse_outdated(reader, &outdated);
    }
    match value {
        Value::Object(map) if map.len() > MAX_NODES => {
            reader.fail("too-large", &nodes, format!("it has more than {MAX_NODES} nodes"), "split it with `flow.call`")
        }
        Value::Object(_) | Value::Null => Some(nodes),
        _ => reader.fail("invalid-value", &nodes, "`nodes` must be a map", "write each node under its id"),
    }
}

fn read_starts<'a>(reader: &mut Reader<'a>, top: &Spot<'a>, flow: &mut Flow) {
    if let Some(entrypoints) = top.get("entrypoints") {
        if !entrypoints.value.is_object() {
            reader.fail::<()>("invalid-value", &entrypoints, "this must be a map", "write `entrypoints: {NAME: NODE}`");
        }
        flow.entrypoints
            .extend(entrypoints.entries().filter_map(|(name, at)| Some((name.to_owned(), reader.node_named(&at)?))));
    }
    let start = reader.optional(top, &["start", "entry"]).and_then(|spot| reader.node_named(&spot));
    let first = (!reader.positions.is_empty()).then_some(0);
    flow.start = flow.entrypoints.get("default").copied().or(start).or(reader.positions.get("in").copied()).or(first);
}

fn read_node<'a>(reader: &mut Reader<'a>, id: &str, at: &Spot<'a>) -> Option<Node> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if !id.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') || !id.chars().all(in_name) {
        let fix = "an id has letters, digits, `_` and `-`, and starts with a letter";
        reader.report(|document| {
            document.key_error("invalid-value", &at.pointer, format!("`{id}` cannot be a node's id")).fix(fix)
        });
    }
    if nodes::is_outdated(at) {
        return nodes::refuse_outdated(reader, at);
    }
    if let Some(telemetry) =
        at.get("telemetry").filter(|spot| !spot.entries().all(|(_, setting)| is_empty(setting.value)))
    {
        let fix = "remove it: every node is a span, named after its id";
        reader.fail::<()>("unsupported-key", &telemetry, "a node's `telemetry` settings are not supported", fix);
    }
    let after = at.get("after").and_then(|spot| read_nodes(reader, &spot)).unwrap_or_default();
    let when = at.get("when").and_then(|spot| Condition::read(reader, &spot));
    reader.is_after_node = true;
    let routing = at.get("routing").map_or(Some(Routing::default()), |spot| Routing::read(reader, &spot));
    let mut mapping = |names: &[&str]| {
        let spot = reader.optional(at, names).filter(|spot| !is_empty(spot.value))?;
        Mapping::read(reader, &spot).map(Box::new)
    };
    let (out_map, err_map) = (mapping(&["out_map", "output"]), mapping(&["err_map"]));
    reader.is_after_node = false;
    let fan_out = at.get("for_each").map(|spot| FanOut::read(reader, &spot));
    let (kind, configuration) = operation(reader, at)?;
    let configuration = at.get("in_map").filter(|spot| !is_empty(spot.value)).unwrap_or(configuration);
    let action = Action::read(reader, kind, &configuration, at)?;
    let routing = routing?;
    if let Some(spot) = at.get("err_map").filter(|_| err_map.is_some() && !routing.takes_failures()) {
        let fix = "add a route with `condition: event == \"on_error\"`";
        reader.fail::<()>("invalid-route", &spot, "`err_map` has no effect, since no route takes a failure", fix);
    }
    if matches!(action, Action::Wait(_)) && routing.routes.is_empty() {
        reader.fail::<()>("invalid-route", at, "`session.wait` has nowhere to go on to", "add `routing: [{to: NODE}]`");
    }
    Some(Node {
        id: id.into(),
        kind: kind.into(),
        action,
        routing,
        after,
        when: when.map(Box::new),
        fan_out: fan_out.flatten().map(Box::new),
        out_map,
        err_map,
    })
}

/// Whether a setting is null or `{}`. Tools that generate flows write unset settings that way.
fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(serde_json::Map::is_empty)
}

/// Finds the node's operation: the one key that says what the node does.
fn operation<'a>(reader: &mut Reader<'a>, node: &Spot<'a>) -> Option<(&'a str, Spot<'a>)> {
    let mut operations: Vec<_> = node.entries().filter(|(key, _)| !NODE_KEYS.contains(key)).collect();
    operations.sort_by_key(|(key, _)| !KINDS.contains(key));
    match &operations[..] {
        [only] => Some(only.clone()),
        [] => {
            reader.fail("invalid-node", node, "this node does nothing", format!("give it one of {}", name_list(KINDS)))
        }
        // Greentic's tools leave the name of the operation beside this key.
        [exec @ ("component.exec", _), (_, extra)] if is_empty(extra.value) => Some(exec.clone()),
        [(first, _), (second, extra), ..] => {
            let fault = match greentic_document::closest(second, NODE_KEYS) {
                Some(key) => ("unknown-key", format!("unknown key `{second}`"), format!("did you mean `{key}`?")),
                None => {
                    let fix = format!("indent it under `{first}` if it belongs there, or give it a node of its own");
                    ("invalid-node", format!("a node has one operation, and this has `{first}` and `{second}`"), fix)
                }
            };
            reader.report(|document| document.key_error(fault.0, &extra.pointer, fault.1).fix(fault.2));
            None
        }
    }
}
