//! The routes that lead from a node to the next.

use std::sync::Arc;

use super::Condition;

/// The position of a node, or `None` for the end of the flow.
pub(crate) type Target = Option<usize>;

/// Where a route leads.
#[derive(Clone)]
pub(crate) enum Destination {
    One(Target),
    /// A fork: each of these nodes starts a branch, and the branches run at once.
    Several(Arc<[usize]>),
}

/// A node with `after`, where branches meet.
pub(crate) struct Join {
    pub(crate) node: usize,
    /// For each node's position, whether that node is on a branch that leads to this join. The join waits while a
    /// branch is at such a node.
    pub(crate) feeders: Vec<bool>,
}

#[derive(Default)]
pub(crate) struct Routing {
    pub(crate) routes: Vec<Route>,
}

pub(crate) struct Route {
    pub(crate) status: Option<String>,
    pub(crate) condition: Option<Box<Condition>>,
    pub(crate) destination: Destination,
    /// The failure events that this route may handle, such as `on_error`.
    pub(crate) events: Vec<&'static str>,
}

/// A way out of a node.
pub(crate) struct Exit {
    pub(crate) target: Target,
    pub(crate) label: Option<String>,
    pub(crate) on_failure: bool,
    /// Whether this is one of several exits that start parallel branches.
    pub(crate) is_parallel: bool,
}

impl Destination {
    pub(crate) fn of(nodes: Vec<usize>) -> Self {
        if nodes.len() > 1 { Self::Several(nodes.into()) } else { Self::One(nodes.first().copied()) }
    }

    /// The nodes that the route leads to. The slice is empty if the route ends the flow.
    pub(crate) fn nodes(&self) -> &[usize] {
        match self {
            Self::One(target) => target.as_slice(),
            Self::Several(nodes) => nodes,
        }
    }
}

impl Join {
    /// Whether a branch at `node` has reached this join, or still may.
    pub(crate) fn is_ahead_of(&self, node: usize) -> bool {
        node == self.node || self.feeders[node]
    }
}

impl Exit {
    /// An exit that is taken alone, and not on a failure.
    pub(crate) fn new(target: Target, label: Option<String>) -> Self {
        Self { target, label, on_failure: false, is_parallel: false }
    }
}

impl Routing {
    pub(crate) fn takes_failures(&self) -> bool {
        self.routes.iter().any(Route::takes_failures)
    }
}

impl Route {
    pub(crate) fn plain(destination: Destination) -> Self {
        Self { status: None, condition: None, destination, events: Vec::new() }
    }

    pub(crate) fn exits(&self) -> Vec<Exit> {
        let exit =
            |target, is_parallel| Exit { target, label: self.label(), on_failure: self.takes_failures(), is_parallel };
        match &self.destination {
            Destination::One(target) => vec![exit(*target, false)],
            Destination::Several(nodes) => nodes.iter().map(|node| exit(Some(*node), true)).collect(),
        }
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.status.is_none() && self.condition.is_none()
    }

    pub(crate) fn is_condition_on_success(&self) -> bool {
        self.condition.is_some() && !self.takes_failures()
    }

    pub(crate) fn takes_failures(&self) -> bool {
        !self.events.is_empty()
    }

    fn label(&self) -> Option<String> {
        let status = self.status.iter().map(|status| format!("status {status}"));
        let parts: Vec<_> = status.chain(self.condition.iter().map(|condition| condition.source.clone())).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
