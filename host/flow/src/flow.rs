//! A flow in its checked form.

use std::collections::HashSet;
use std::sync::Arc;

use greentic_catalog::{Failure, FailureKind};
use greentic_document::{Diagnostic, Document, child};
use indexmap::{IndexMap, IndexSet};

use crate::condition::Condition;
use crate::data::Data;
use crate::fan_out::FanOut;
use crate::mapping::Mapping;
use crate::nodes::Action;
use crate::reader::InputUse;
use crate::routing::{Routing, Target};

pub(crate) struct Flow {
    pub(crate) id: String,
    pub(crate) document: Arc<Document>,
    pub(crate) parameters: Data,
    pub(crate) nodes: Vec<Node>,
    pub(crate) start: Target,
    pub(crate) entrypoints: IndexMap<String, usize>,
    pub(crate) input: InputUse,
    /// For each component that every run calls with no route for a failure, the first node that does.
    pub(crate) certain_calls: Vec<usize>,
}

pub(crate) struct Node {
    pub(crate) id: Arc<str>,
    /// Its operation key.
    pub(crate) kind: Arc<str>,
    pub(crate) action: Action,
    pub(crate) routing: Routing,
    pub(crate) when: Option<Condition>,
    pub(crate) fan_out: Option<FanOut>,
    pub(crate) out_map: Option<Mapping>,
    pub(crate) err_map: Option<Mapping>,
}

/// A way out of a node.
pub(crate) struct Exit {
    pub(crate) target: Target,
    pub(crate) label: Option<String>,
    pub(crate) on_failure: bool,
}

impl Flow {
    /// A title or description, unless it is only the key of a translation.
    pub(crate) fn wording(&self, key: &str) -> Option<String> {
        self.document.value[key].as_str().filter(|text| !text.starts_with("i18n:")).map(str::to_owned)
    }

    /// The failure of a node, with where that node stands.
    pub(crate) fn locate(&self, node: &Node, failure: Failure) -> Failure {
        let failure = failure.prefixed(&format!("node `{}` failed", node.id));
        let located = self.document.key_error("", &node.pointer(), &failure.message);
        let public_message = match &failure.public_message {
            // Clients are told nothing of such a failure, and a public message would lift that.
            None if failure.kind == FailureKind::Unavailable => None,
            public => Some(without_folder(&located, public.as_deref().unwrap_or(&failure.message)).into()),
        };
        Failure { message: located.to_string(), public_message, ..failure }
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
}

impl Node {
    pub(crate) fn pointer(&self) -> String {
        child("/nodes", &self.id)
    }

    pub(crate) fn exits(&self) -> Vec<Exit> {
        let branch = if let Action::Branch(branch) = &self.action { Some(branch) } else { None };
        let mut exits = branch.map(|branch| branch.exits()).unwrap_or_default();
        let falls_through = branch.is_none_or(|branch| !branch.is_exhaustive()) || self.when.is_some();
        let routes = &self.routing.routes;
        exits.extend(routes.iter().map(|route| Exit {
            target: route.target,
            label: route.label(),
            on_failure: route.takes_failures(),
        }));
        if falls_through && !routes.iter().any(|route| route.is_plain() || route.is_condition_on_success()) {
            exits.push(Exit { target: None, label: None, on_failure: false });
        }
        exits
    }

    pub(crate) fn successors(&self) -> impl Iterator<Item = usize> {
        self.exits().into_iter().filter_map(|exit| exit.target)
    }
}

/// `message` at the place of `fault`, for clients, who may know the name of a flow's file but not its folder.
pub(crate) fn without_folder(fault: &Diagnostic, message: &str) -> String {
    let name = std::path::Path::new(&*fault.file).file_name().unwrap_or_default().display();
    Diagnostic { place: fault.place.clone(), ..Diagnostic::new(fault.code, name, message) }.to_string()
}
