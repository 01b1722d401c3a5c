//! `logic.if` and `logic.switch`.

use greentic_catalog::Failure;
use indexmap::IndexMap;

use crate::condition::{Condition, Formula};
use crate::data::Data;
use crate::flow::Exit;
use crate::reader::{Reader, Setting, Spot};
use crate::routing::{Target, read_target};
use crate::state::Scope;

pub(crate) struct Branch {
    test: Test,
    /// Without it, the node's routes decide.
    otherwise: Option<Target>,
}

enum Test {
    If { condition: Condition, then: Target },
    Switch { value: Formula, cases: IndexMap<String, Target> },
}

impl Branch {
    pub(super) fn read_if<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        reader.keys(at, &["condition", "then", "else"])?;
        let condition = reader.required(at, &["condition"]).and_then(|spot| Condition::read(reader, &spot));
        let then = reader.required(at, &["then"]).and_then(|spot| read_target(reader, &spot));
        let otherwise = at.get("else").and_then(|spot| read_target(reader, &spot));
        Some(Self { test: Test::If { condition: condition?, then: then? }, otherwise })
    }

    pub(super) fn read_switch<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        reader.keys(at, &["value", "cases", "default"])?;
        let value = reader.required(at, &["value"]).and_then(|spot| Formula::read(reader, &spot, Setting::Condition));
        let listed = reader.required(at, &["cases"])?;
        if !listed.value.is_object() {
            return reader.fail("invalid-value", &listed, "`cases` must be a map", "write `VALUE: NODE` for each");
        }
        let cases =
            listed.entries().filter_map(|(case, spot)| Some((case.to_owned(), read_target(reader, &spot)?))).collect();
        let otherwise = at.get("default").and_then(|spot| read_target(reader, &spot));
        Some(Self { test: Test::Switch { value: value?, cases }, otherwise })
    }

    pub(super) fn choose(&self, scope: Scope<'_>) -> Result<Option<Target>, Failure> {
        let chosen = match &self.test {
            Test::If { condition, then } => condition.holds(scope)?.then_some(*then),
            Test::Switch { value, cases } => {
                let value = Data::of(value.evaluate(scope, Some(&scope.frame.prev.output()))?);
                cases.get(if value.is_null() { "null".into() } else { value.text()? }.as_ref()).copied()
            }
        };
        Ok(chosen.or(self.otherwise))
    }

    pub(crate) fn is_exhaustive(&self) -> bool {
        self.otherwise.is_some()
    }

    pub(crate) fn exits(&self) -> Vec<Exit> {
        let labelled = match &self.test {
            Test::If { condition, then } => vec![(condition.source.as_str(), *then)],
            Test::Switch { cases, .. } => cases.iter().map(|(case, target)| (case.as_str(), *target)).collect(),
        };
        let labelled = labelled.into_iter().chain(self.otherwise.map(|target| ("else", target)));
        labelled.map(|(label, target)| Exit { target, label: Some(label.to_owned()), on_failure: false }).collect()
    }
}
