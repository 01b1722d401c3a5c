//! Reads a node's `routing`.

use serde_json::Value;

use super::branches::read_nodes;
use super::reader::{Reader, Spot};
use crate::model::{Condition, Destination, Route, Routing, Target};

const FAILURE_EVENTS: [&str; 3] = ["on_error", "on_timeout", "on_cancel"];

pub(super) fn read_target<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Target> {
    match at.value.as_str() {
        Some(end @ ("out" | "reply")) if !reader.positions.contains_key(end) => Some(None),
        _ => reader.node_named(at).map(Some),
    }
}

impl Routing {
    pub(super) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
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
                let fix = "put the plain route last, or start several nodes at once with `to: [a, b]`";
                return reader.fail("invalid-route", &spots[first + 1 + hidden], message, fix);
            }
            routes[first..].rotate_left(1);
        }
        Some(Self { routes })
    }
}

impl Route {
    fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        if at.value.is_string() {
            return read_target(reader, at).map(|target| Self::plain(Destination::One(target)));
        }
        reader.keys(at, &["to", "next", "out", "reply", "status", "condition"])?;
        let mut ends = ["out", "reply"].into_iter().filter_map(|key| at.get(key));
        let ends = ends.try_fold(false, |ends, spot| Some(reader.typed::<bool>(&spot)? || ends))?;
        let destination = match (reader.optional(at, &["to", "next"]), ends) {
            (Some(to), false) if to.value.is_array() => read_nodes(reader, &to).map(Destination::of),
            (Some(to), false) => read_target(reader, &to).map(Destination::One),
            (None, true) => Some(Destination::One(None)),
            _ => reader.fail(
                "invalid-route",
                at,
                "a route has exactly one destination",
                "give `to: NODE` or `out: true`",
            ),
        };
        let status = at.get("status").and_then(|spot| reader.scalar(&spot));
        let condition = match at.get("condition") {
            Some(spot) => Some(Box::new(Condition::read(reader, &spot)?)),
            None => None,
        };
        let is_failure =
            |status: &str| status == "error" || status.parse().is_ok_and(|code: u16| (300..600).contains(&code));
        let takes = |event: &&str| {
            condition.as_ref().is_some_and(|condition| condition.has_word(event))
                || *event == "on_error" && status.as_deref().is_some_and(is_failure)
        };
        let events = FAILURE_EVENTS.into_iter().filter(takes).collect();
        Some(Self { status, condition, destination: destination?, events })
    }
}
