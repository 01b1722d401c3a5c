//! Resources, prompts and completions, which pass the same checkpoint as tools.

use std::sync::Arc;

use serde_json::{Value, json};

use super::checkpoint::Case;
use crate::attempt::Terms;
use crate::{Attempt, CallContext, Decision, Entry, Failure, Outcome, Query, Schema, Target, Tool, Verdict};

impl Entry {
    /// False for a source that never has resources or prompts.
    pub fn takes_queries(&self) -> bool {
        self.source.takes_queries()
    }

    /// The source's resources or prompts that the caller may use, as MCP lists them.
    pub async fn offered(&self, target: Target, context: &CallContext) -> Result<Vec<Value>, Failure> {
        let is_usable = |item: &Tool| self.checkpoint.plan_for(target, item).certain_denial(context).is_none();
        let items = self.items(target, context).await?.into_iter();
        Ok(items.filter(|(item, _)| is_usable(item)).map(|(_, listed)| listed).collect())
    }

    /// Each resource or prompt as the rules see it, and as MCP lists it.
    pub(crate) async fn items(
        &self,
        target: Target,
        context: &CallContext,
    ) -> Result<Vec<(Arc<Tool>, Value)>, Failure> {
        let (query, list, name) = match target {
            Target::Resource => (Query::ListResources, "resources", "uri"),
            _ => (Query::ListPrompts, "prompts", "name"),
        };
        let listed = self.query(&query, context).await?.unwrap_or_default();
        let items = listed[list].as_array().into_iter().flatten();
        Ok(items.filter_map(|item| Some((Arc::new(as_tool(item[name].as_str()?)), item.clone()))).collect())
    }

    /// See [`crate::ToolSource::query`]. A list comes back whole, so use [`Self::offered`] for one that a caller sees.
    pub async fn query(&self, query: &Query, context: &CallContext) -> Result<Option<Value>, Failure> {
        if !self.source.takes_queries() {
            return Ok(None);
        }
        let outcome = self.judge_and_query(query, context).await;
        outcome.map(|outcome| outcome.structured).map_err(|failure| failure.about(&self.name))
    }

    async fn judge_and_query(&self, query: &Query, context: &CallContext) -> Result<Outcome, Failure> {
        let nothing = json!({});
        let (target, name, arguments) = match query {
            Query::ListResources => (Target::Resource, "resources/list", &nothing),
            Query::ListPrompts => (Target::Prompt, "prompts/list", &nothing),
            Query::ReadResource { uri } => (Target::Resource, uri.as_str(), &nothing),
            Query::GetPrompt { name, arguments } => (Target::Prompt, name.as_str(), arguments),
            Query::Complete(params) => match params["ref"]["name"].as_str() {
                Some(name) => (Target::Prompt, name, &nothing),
                None => (Target::Resource, params["ref"]["uri"].as_str().unwrap_or_default(), &nothing),
            },
        };
        let plan = self.checkpoint.plan_for(target, &as_tool(name));
        let verdict = match query {
            Query::ReadResource { .. } | Query::GetPrompt { .. } => plan.judge(arguments, context).await,
            Query::Complete(_) if let Some(denial) = plan.certain_denial(context) => denial,
            // No rule judges a list or a completion, so where there are rules it must not be a way to write.
            _ => Verdict::UNRULED.held_to_reading(!self.checkpoint.dispatcher().rules.is_empty()),
        };
        let case = Case { plan: &plan, arguments, schema: None, context, source: Some(&*self.source) };
        if verdict.decision != Decision::Deny {
            self.source.prepare().await?;
        }
        let admission = self.checkpoint.admit(&case, verdict).await?;
        let (_turn, memory) = self.take_turn(self.policy.timeout).await?;
        let terms = Terms { memory, ..admission.terms(self.policy.timeout) };
        let attempt = Attempt::under(context.nested(&context.trace), terms);
        let answer =
            async { Ok(Outcome { structured: self.source.query(query, &attempt).await?, ..Outcome::default() }) };
        let result = self.within_limit("a query", &attempt, answer).await;
        self.checkpoint.close(&case, admission.audit, result.as_ref()).await;
        result
    }
}

/// To the rules, a resource or a prompt is a read-only tool.
fn as_tool(name: &str) -> Tool {
    let mut tool = Tool::new(name, "", Schema::open());
    tool.annotations.read_only_hint = Some(true);
    tool
}
