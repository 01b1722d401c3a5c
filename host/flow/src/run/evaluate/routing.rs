//! Picks the route that a flow takes after a node.

use greentic_catalog::{Failure, FailureKind};

use super::Scope;
use crate::model::{Condition, Destination, Origin, Reference, Route, Routing, invalid};

pub(in crate::run) enum Next {
    Go(Destination),
    /// A route of a menu: its condition reads only the latest input.
    Choice(Destination),
    /// No route matches, and new input may change that.
    AwaitInput,
}

pub(in crate::run) fn no_route() -> Failure {
    invalid("none of its routes matches").hint("end `routing` with a route that has no condition")
}

impl Routing {
    /// Picks the route after a node that succeeded or was skipped.
    pub(in crate::run) fn next(&self, scope: Scope<'_>) -> Result<Next, Failure> {
        // A menu may wait for the input that decides a condition, but no later route may be taken in its place.
        let mut undecided: Option<&Condition> = None;
        for route in &self.routes {
            if !route.fits_output(scope)? {
                continue;
            }
            let condition = route.condition.as_deref();
            match (condition.map_or(Ok(Some(true)), |condition| condition.decide(scope))?, undecided) {
                (Some(false), _) => {}
                (None, _) => undecided = undecided.or(condition),
                (Some(true), Some(earlier)) => return Err(earlier.undecided()),
                (Some(true), None) => {
                    let is_choice = condition.is_some_and(Condition::reads_only_response)
                        && !self.routes.iter().any(Route::is_plain);
                    let destination = route.destination.clone();
                    return Ok(if is_choice { Next::Choice(destination) } else { Next::Go(destination) });
                }
            }
        }
        let conditions = self
            .routes
            .iter()
            .filter(|route| route.is_condition_on_success())
            .flat_map(|route| route.condition.as_deref());
        match conditions.collect::<Vec<_>>() {
            conditions if conditions.is_empty() => Ok(Next::Go(Destination::One(None))),
            conditions if conditions.iter().any(|condition| condition.reads_input()) => Ok(Next::AwaitInput),
            _ => Err(undecided.map_or_else(no_route, Condition::undecided)),
        }
    }

    /// Finds the route for a failure of this kind and HTTP status. `on_error` also handles a timeout or a cancellation
    /// that no `on_timeout` or `on_cancel` route handles.
    pub(in crate::run) fn rescue(
        &self,
        scope: Scope<'_>,
        kind: FailureKind,
        status: Option<u16>,
    ) -> Result<Option<Destination>, Failure> {
        let specific = match kind {
            FailureKind::Timeout => Some("on_timeout"),
            FailureKind::Cancelled => Some("on_cancel"),
            _ => None,
        };
        let has_status = |wanted: &String| wanted == "error" || status.is_some_and(|code| code.to_string() == *wanted);
        for event in specific.into_iter().chain(["on_error"]) {
            for route in self.routes.iter().filter(|route| route.events.contains(&event)) {
                if route.status.as_ref().is_none_or(has_status)
                    && route.allows(Scope { event: Some(event), ..scope })?
                {
                    return Ok(Some(route.destination.clone()));
                }
            }
        }
        Ok(None)
    }
}

impl Route {
    /// Whether the output has the `status` that the route names, if it names one.
    fn fits_output(&self, scope: Scope<'_>) -> Result<bool, Failure> {
        let Some(wanted) = &self.status else { return Ok(true) };
        let output = scope.frame.prev.output();
        match output.get("status") {
            Some(status) => Ok(scope.effort.read(&status)?.text()? == *wanted),
            None if self.takes_failures() || output.origin() != Origin::Program => Ok(false),
            None => {
                let advice = format!("the HTTP status of a success is at `{}.meta.status`", scope.node.id);
                let path = Reference::field(vec!["status".to_owned()]);
                Err(path.missing(scope, Some(&output), "the output", Some(&advice)))
            }
        }
    }

    fn allows(&self, scope: Scope<'_>) -> Result<bool, Failure> {
        self.condition.as_ref().map_or(Ok(true), |condition| condition.holds(scope))
    }
}
