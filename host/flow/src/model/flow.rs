//! A flow and its nodes.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use greentic_document::{Document, child};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{Action, Condition, Data, Exit, FanOut, Join, Mapping, Route, Routing, Target, schema_of};

/// How many nodes a flow may have, and how many it may run between two waits, as in Greentic.
pub(crate) const MAX_NODES: usize = 10_000;

pub(crate) struct Flow {
    pub(crate) id: String,
    pub(crate) document: Arc<Document>,
    pub(crate) parameters: Data,
    pub(crate) nodes: Vec<Node>,
    pub(crate) start: Target,
    pub(crate) entrypoints: IndexMap<String, usize>,
    pub(crate) joins: Vec<Join>,
    pub(crate) input: InputUse,
    /// The calls that every run makes and whose failure no route handles. Only the first node is listed for each
    /// component.
    pub(crate) certain_calls: Vec<usize>,
}

pub(crate) struct Node {
    pub(crate) id: Arc<str>,
    /// The node's operation key, such as `mcp.exec`.
    pub(crate) kind: Arc<str>,
    pub(crate) action: Action,
    pub(crate) routing: Routing,
    /// The nodes whose branches this node waits for.
    pub(crate) after: Vec<usize>,
    // Most nodes have none of these four. Boxing them keeps a node small, so a run misses the processor's cache less.
    pub(crate) when: Option<Box<Condition>>,
    pub(crate) fan_out: Option<Box<FanOut>>,
    pub(crate) out_map: Option<Box<Mapping>>,
    pub(crate) err_map: Option<Box<Mapping>>,
}

/// The fields of the input that a flow reads.
#[derive(Default)]
pub(crate) struct InputUse {
    pub(crate) fields: BTreeSet<String>,
    /// Whether the flow uses its input as a whole, and so may need any field.
    pub(crate) is_open: bool,
}

impl Flow {
    /// A title or description, unless it is only the key of a translation.
    pub(crate) fn wording(&self, key: &str) -> Option<String> {
        self.document.value[key].as_str().filter(|text| !text.starts_with("i18n:")).map(str::to_owned)
    }

    /// The nodes that a run can start at.
    pub(crate) fn starts(&self) -> impl Iterator<Item = usize> {
        self.start.into_iter().chain(self.entrypoints.values().copied())
    }

    pub(crate) fn has_forks(&self) -> bool {
        self.nodes.iter().flat_map(|node| &node.routing.routes).any(|route| route.destination.nodes().len() > 1)
    }

    /// The nodes that every run goes through, in order, for as long as none fails.
    pub(crate) fn certain_path(&self) -> Vec<usize> {
        let (mut path, mut next) = (IndexSet::new(), self.start);
        while let Some(position) =
            next.filter(|position| self.nodes[*position].when.is_none() && path.insert(*position))
        {
            next = if let [only] = &self.nodes[position].exits()[..] { only.target } else { None };
        }
        path.into_iter().collect()
    }

    pub(crate) fn find_certain_calls(&self) -> Vec<usize> {
        let (mut path, mut components) = (self.certain_path(), HashSet::new());
        path.retain(|position| {
            let Node { action, fan_out, routing, .. } = &self.nodes[*position];
            let may_pass = fan_out.is_some() || routing.takes_failures();
            matches!(action, Action::Call(call) if !may_pass && components.insert(&call.component))
        });
        path
    }

    /// Which nodes can run after one of `starts`, those included.
    pub(crate) fn reachable(&self, starts: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let (mut seen, mut pending) = (vec![false; self.nodes.len()], Vec::from_iter(starts));
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut seen[node], true) {
                pending.extend(self.nodes[node].successors());
            }
        }
        seen
    }

    /// The JSON Schema of the flow's input: its questions, and the other fields that it reads. A question is required
    /// only if it is sure to be asked before any tool has run, since a later one may be about a result.
    pub(crate) fn input_schema(&self) -> Value {
        let is_quiet = |position: &usize| {
            !matches!(
                self.nodes[*position].action,
                Action::Call(_)
                    | Action::Subflow(_)
                    | Action::Agent(_)
                    | Action::Script(_)
                    | Action::Wait(_)
                    | Action::Confirm(_)
            )
        };
        let opening: HashSet<_> = self.certain_path().into_iter().take_while(is_quiet).collect();
        let questions = self.nodes.iter().enumerate().flat_map(|(position, node)| {
            let is_opening = opening.contains(&position);
            node.action.questions().map(move |question| (question, is_opening && question.is_required()))
        });
        let mut schema = schema_of(questions);
        if let Some(properties) = schema["properties"].as_object_mut() {
            for field in &self.input.fields {
                properties.entry(field).or_insert(json!({}));
            }
        }
        schema["additionalProperties"] = self.input.is_open.into();
        schema
    }
}

impl Node {
    pub(crate) fn pointer(&self) -> String {
        child("/nodes", &self.id)
    }

    pub(crate) fn exits(&self) -> Vec<Exit> {
        let mut exits = if let Action::Branch(branch) = &self.action { branch.exits() } else { Vec::new() };
        exits.extend(self.routing.routes.iter().flat_map(Route::exits));
        exits.extend(self.falls_off().then(|| Exit::new(None, None)));
        exits
    }

    /// Whether the flow can end at this node because no route applies.
    pub(crate) fn falls_off(&self) -> bool {
        let always_chooses =
            matches!(&self.action, Action::Branch(branch) if branch.is_exhaustive()) && self.when.is_none();
        !always_chooses && !self.routing.routes.iter().any(|route| route.is_plain() || route.is_condition_on_success())
    }

    pub(crate) fn successors(&self) -> impl Iterator<Item = usize> {
        self.exits().into_iter().filter_map(|exit| exit.target)
    }
}
