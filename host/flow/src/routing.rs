//! Where a flow goes after a node.

use greentic_catalog::{Failure, FailureKind};
use serde_json::Value;

use crate::condition::Condition;
use crate::reader::{Reader, Spot};
use crate::state::{Scope, invalid};

const FAILURE_EVENTS: [&str; 3] = ["on_error", "on_timeout", "on_cancel"];

/// The position of a node, or `None` for the end of the flow.
pub(crate) type Target = Option<usize>;

#[derive(Default)]
pub(crate) struct Routing {
    pub(crate) routes: Vec<Route>,
}

pub(crate) struct Route {
    status: Option<String>,
    condition: Option<Condition>,
    pub(crate) target: Target,
    /// The failures that it may take, by their events.
    events: Vec<&'static str>,
}

pub(crate) enum Next {
    Go(Target),
    /// A menu's route, picked by the latest input alone.
    Choice(Target),
    /// No route matches, and new input may change that.
    AwaitInput,
}

pub(crate) fn read_target<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Target> {
    match at.value.as_str() {
        Some(end @ ("out" | "reply")) if !reader.positions.contains_key(end) => Some(None),
        _ => reader.node_named(at).map(Some),
    }
}

impl Routing {
    pub(crate) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        let spots = match at.value {
            Value::String(end) if end == "out" || end == "reply" => Vec::new(),
            Value::Array(_) => at.items().collect(),
            _ => vec![at.clone()],
        };
        let routes: Vec<_> = spots.iter().map(|spot| Route::read(reader, spot)).collect();
        let mut routes: Vec<Route> = routes.into_iter().collect::<Option<_>>()?;
        if let Some(first) = routes.iter().position(Route::is_plain) {
            let is_hidden = |route: &Route| route.status.is_none() && !route.takes_failures();
            if let Some(hidden) = routes[first + 1..].iter().position(is_hidden) {
                let message = "this route is never taken, since one before it always matches";
                return reader.fail("invalid-route", &spots[first + 1 + hidden], message, "put the plain route last");
            }
            routes[first..].rotate_left(1);
        }
        Some(Self { routes })
    }

    pub(crate) fn takes_failures(&self) -> bool {
        self.routes.iter().any(Route::takes_failures)
    }

    /// After a node that succeeded or was skipped.
    pub(crate) fn next(&self, scope: Scope<'_>) -> Result<Next, Failure> {
        for route in &self.routes {
            let has_status = |wanted: &String| {
                let status = scope.frame.prev.output().get("status");
                status.is_some_and(|status| status.text().is_ok_and(|status| status == *wanted))
            };
            if route.status.as_ref().is_none_or(has_status) && route.allows(scope)? {
                let is_choice = route.condition.as_ref().is_some_and(Condition::reads_only_response)
                    && !self.routes.iter().any(Route::is_plain);
                return Ok(if is_choice { Next::Choice(route.target) } else { Next::Go(route.target) });
            }
        }
        let conditions =
            self.routes.iter().filter(|route| route.is_condition_on_success()).flat_map(|route| &route.condition);
        match conditions.collect::<Vec<_>>() {
            conditions if conditions.is_empty() => Ok(Next::Go(None)),
            conditions if conditions.iter().any(|condition| condition.reads_input()) => Ok(Next::AwaitInput),
            _ => Err(invalid("none of its routes matches").hint("end `routing` with a route that has no condition")),
        }
    }

    /// Where a route takes this failure, if one does. `on_error` also takes what `on_timeout` and `on_cancel` leave.
    pub(crate) fn rescue(&self, scope: Scope<'_>, failure: &Failure) -> Result<Option<Target>, Failure> {
        let specific = match failure.kind {
            FailureKind::Timeout => Some("on_timeout"),
            FailureKind::Cancelled => Some("on_cancel"),
            _ => None,
        };
        let has_status =
            |wanted: &String| wanted == "error" || failure.status.is_some_and(|code| code.to_string() == *wanted);
        for event in specific.into_iter().chain(["on_error"]) {
            for route in self.routes.iter().filter(|route| route.events.contains(&event)) {
                if route.status.as_ref().is_none_or(has_status)
                    && route.allows(Scope { event: Some(event), ..scope })?
                {
                    return Ok(Some(route.target));
                }
            }
        }
        Ok(None)
    }
}

impl Route {
    fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        if at.value.is_string() {
            return Some(Self { status: None, condition: None, target: read_target(reader, at)?, events: Vec::new() });
        }
        reader.keys(at, &["to", "next", "out", "reply", "status", "condition"])?;
        let mut ends = ["out", "reply"].into_iter().filter_map(|key| at.get(key));
        let ends = ends.try_fold(false, |ends, spot| Some(reader.typed::<bool>(&spot)? || ends))?;
        let target = match (reader.optional(at, &["to", "next"]), ends) {
            (Some(to), false) => read_target(reader, &to),
            (None, true) => Some(None),
            _ => reader.fail(
                "invalid-route",
                at,
                "a route has exactly one destination",
                "give `to: NODE` or `out: true`",
            ),
        };
        let status = at.get("status").and_then(|spot| reader.scalar(&spot));
        let condition = match at.get("condition") {
            Some(spot) => Some(Condition::read(reader, &spot)?),
            None => None,
        };
        let is_failure =
            |status: &str| status == "error" || status.parse().is_ok_and(|code: u16| (300..600).contains(&code));
        let takes = |event: &&str| {
            condition.as_ref().is_some_and(|condition| condition.has_word(event))
                || *event == "on_error" && status.as_deref().is_some_and(is_failure)
        };
        let events = FAILURE_EVENTS.into_iter().filter(takes).collect();
        Some(Self { status, condition, target: target?, events })
    }

    fn allows(&self, scope: Scope<'_>) -> Result<bool, Failure> {
        self.condition.as_ref().map_or(Ok(true), |condition| condition.holds(scope))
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

    pub(crate) fn label(&self) -> Option<String> {
        let status = self.status.iter().map(|status| format!("status {status}"));
        let parts: Vec<_> = status.chain(self.condition.iter().map(|condition| condition.source.clone())).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
