//! The routes that lead from a node to the next.

use super::Condition;

/// The position of a node, or `None` for the end of the flow.
pub(crate) type Target = Option<usize>;

#[derive(Default)]
pub(crate) struct Routing {
    pub(crate) routes: Vec<Route>,
}

pub(crate) struct Route {
    pub(crate) status: Option<String>,
    pub(crate) condition: Option<Condition>,
    pub(crate) target: Target,
    /// The failures that it may take, by their events.
    pub(crate) events: Vec<&'static str>,
}

/// A way out of a node.
pub(crate) struct Exit {
    pub(crate) target: Target,
    pub(crate) label: Option<String>,
    pub(crate) on_failure: bool,
}

impl Routing {
    pub(crate) fn takes_failures(&self) -> bool {
        self.routes.iter().any(Route::takes_failures)
    }
}

impl Route {
    pub(crate) fn is_plain(&self) -> bool {
        self.status.is_none() && self.condition.is_none()
    }

    pub(crate) fn is_condition_on_success(&self) -> bool {
        self.condition.is_some() && !self.takes_failures()
    }

    pub(crate) fn takes_failures(&self) -> bool {
        !self.events.is_empty()
    }

    pub(crate) fn label(&self) -> Option<String> {
        let status = self.status.iter().map(|status| format!("status {status}"));
        let parts: Vec<_> = status.chain(self.condition.iter().map(|condition| condition.source.clone())).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
