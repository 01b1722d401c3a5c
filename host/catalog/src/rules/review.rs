//! Finds rules that are valid, but cannot do what their writer meant.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use greentic_document::{Diagnostic, closest, did_you_mean};

use super::{Identity, Plan, Rule, RuleList, SourceKind, Target};
use crate::{Entry, Provenance, Tool, ToolList};

/// The tools of the local sources. Servers are not asked.
struct Known<'a> {
    lists: Vec<(&'a Provenance, Arc<ToolList>)>,
    /// Servers, and sources that cannot list.
    unlisted: Vec<&'a Provenance>,
    fixed_arguments: Vec<&'a str>,
}

impl RuleList {
    /// An error for each argument in a `has(...)` that no tool takes, since the test would be false for ever and lift
    /// its rule. Any other misspelt argument makes the condition fail, which denies the call.
    pub(crate) async fn misspelt_tests(&self, entries: &[Arc<Entry>]) -> Vec<Diagnostic> {
        let has_test = |rule: &Rule| rule.when.iter().flat_map(|when| when.arguments()).any(|(_, is_test)| is_test);
        if !self.0.iter().any(has_test) {
            return Vec::new();
        }
        let known = Known::of(entries).await;
        self.0.iter().flat_map(|rule| known.unknown_arguments(rule, true)).collect()
    }

    /// Warnings for the doctor: arguments that no tool takes, and rules that can decide no call.
    pub async fn review(&self, entries: &[Arc<Entry>]) -> Vec<Diagnostic> {
        let known = Known::of(entries).await;
        let plan =
            |identity: Identity<'_>| Plan::new(std::slice::from_ref(self), &identity).candidates().collect::<Vec<_>>();
        let deciding: HashSet<_> = known.identities().flat_map(plan).collect();
        let mut findings = Vec::new();
        for (position, rule) in self.0.iter().enumerate() {
            findings.extend(known.unknown_arguments(rule, false));
            let is_about_tools = rule.selectors.iter().all(|selector| selector.targets == [Target::Tool]);
            let has_conditions = rule.when.is_some() || !rule.selectors.is_empty();
            let selects_some = known.identities().any(|identity| rule.selects(&identity));
            if is_about_tools && has_conditions && selects_some && !deciding.contains(&position) && known.covers(rule) {
                let fix = "correct its condition, or move it above the rule that takes its tools first";
                findings.push(rule.finding("unused-rule", "this rule decides no call of any tool".to_owned(), fix));
            }
        }
        findings.into_iter().map(Diagnostic::warning).collect()
    }
}

impl Rule {
    fn finding(&self, code: &'static str, message: String, fix: impl Into<String>) -> Diagnostic {
        Diagnostic { code, message, ..self.place.clone() }.fix(fix)
    }
}

impl<'a> Known<'a> {
    async fn of(entries: &'a [Arc<Entry>]) -> Self {
        let mut known = Self { lists: Vec::new(), unlisted: Vec::new(), fixed_arguments: Vec::new() };
        for entry in entries {
            let provenance = entry.checkpoint.provenance();
            let tools = if provenance.kind == SourceKind::Server { None } else { entry.source.tools().await.ok() };
            known.fixed_arguments.extend(entry.source.fixed_arguments());
            match tools {
                Some(tools) => known.lists.push((provenance, tools)),
                None => known.unlisted.push(provenance),
            }
        }
        known
    }

    fn identities(&self) -> impl Iterator<Item = Identity<'_>> {
        self.lists.iter().flat_map(|(provenance, tools)| {
            tools.iter().map(|tool| Identity { provenance, target: Target::Tool, tool })
        })
    }

    /// Whether every tool that the rule could select is known.
    fn covers(&self, rule: &Rule) -> bool {
        let names_only_known = |selector: &super::Selector| {
            let is_named = |provenance: &&Provenance| selector.pattern.names_source(provenance);
            self.lists.iter().map(|list| &list.0).any(is_named) && !self.unlisted.iter().any(is_named)
        };
        self.unlisted.is_empty() || !rule.selectors.is_empty() && rule.selectors.iter().all(names_only_known)
    }

    fn unknown_arguments(&self, rule: &Rule, in_tests: bool) -> Vec<Diagnostic> {
        let read = rule.when.iter().flat_map(|when| when.arguments()).filter(|(_, is_test)| *is_test == in_tests);
        let mut unknown: BTreeSet<_> =
            read.map(|(name, _)| name).filter(|name| !self.fixed_arguments.contains(name)).collect();
        let (mut names, mut selected) =
            (BTreeSet::new(), self.identities().filter(|identity| rule.selects(identity)).peekable());
        if !self.covers(rule) || selected.peek().is_none() {
            return Vec::new();
        }
        while let Some(Identity { tool, .. }) = selected.next().filter(|_| !unknown.is_empty()) {
            let Some(taken) = arguments_of(tool) else { return Vec::new() };
            unknown.retain(|name| !taken.contains(name));
            names.extend(taken);
        }
        // A rule for all tools may guard against an argument that only other APIs have.
        let is_suspect =
            |name: &&str| !rule.selectors.is_empty() || !in_tests || closest(name, names.iter().copied()).is_some();
        let finding = |name| {
            let message = format!("no tool that this rule covers has the argument `{name}`");
            rule.finding("unknown-argument", message, did_you_mean(name, names.iter().copied()))
        };
        unknown.into_iter().filter(is_suspect).map(finding).collect()
    }
}

/// `None` for a tool that takes any argument. A generated tool that names none takes none.
fn arguments_of(tool: &Tool) -> Option<Vec<&str>> {
    tool.input_schema.argument_names().or_else(|| tool.operation.as_ref().map(|_| Vec::new()))
}
