//! A call of one tool, from its arguments to its outcome.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Value, json};

use super::approval::key_of;
use super::checkpoint::{Admission, Case};
use crate::rules::Plan;
use crate::{Answer, CallContext, End, Entry, Failure, Outcome, SourceKind, Start, Tool, Trace, Verdict};

/// What the dispatcher would do with a call.
pub struct Explanation {
    /// The tool's one identity.
    pub tool: String,
    /// As they would be sent.
    pub arguments: Value,
    pub verdict: Verdict,
    /// The tool's first request, or why it would fail before sending one. To find out, the tool is run with every
    /// request and write held back. A call that is denied, a flow and a remote server's tool are not run.
    pub request: Result<Option<Value>, Failure>,
}

/// The tool that would really run, and the arguments that it would get.
struct Resolved<'a> {
    tool: Cow<'a, Arc<Tool>>,
    arguments: Cow<'a, Value>,
}

impl Entry {
    pub async fn call(&self, tool: &Arc<Tool>, arguments: &Value, context: &CallContext) -> Result<Outcome, Failure> {
        let start = Start::Call { source: &self.name, tool: &tool.name, arguments, schema: Some(&tool.input_schema) };
        let span = context.trace.span(start);
        let result = self.dispatch(tool, arguments, context, span.trace()).await;
        let result = result.map_err(|failure| failure.about(&self.name));
        span.end(result.as_ref().map_or_else(End::Failed, End::Outcome));
        result
    }

    /// Judges a call without making it, asking anybody or recording anything.
    pub async fn explain(
        &self,
        tool: &Arc<Tool>,
        arguments: &Value,
        context: &CallContext,
    ) -> Result<Explanation, Failure> {
        let Resolved { tool, arguments } = self.resolve(tool, arguments, context).await?;
        let plan = self.checkpoint.plan(&tool);
        let verdict = judge(&plan, &arguments, context).await;
        let mut request = Ok(None);
        if verdict.decision != crate::Decision::Deny && self.checkpoint.provenance().kind == SourceKind::Local {
            request = self.rehearse(&tool, &arguments, context, verdict.is_held_to_reading).await;
        }
        Ok(Explanation { tool: plan.whole_name.to_string(), arguments: arguments.into_owned(), verdict, request })
    }

    async fn dispatch(
        &self,
        tool: &Arc<Tool>,
        arguments: &Value,
        context: &CallContext,
        trace: &Trace,
    ) -> Result<Outcome, Failure> {
        if self.checkpoint.awaits_listing() {
            Box::pin(self.tools()).await?;
        }
        let Resolved { tool, arguments } = match self.resolve(tool, arguments, context).await {
            Ok(resolved) => resolved,
            Err(failure) => return Err(Box::pin(self.unless_hidden(failure, tool, arguments, context)).await),
        };
        match self.checkpoint.provenance().kind {
            SourceKind::Local | SourceKind::Server => {}
            SourceKind::Flows => return Box::pin(self.call_flow(&tool, &arguments, context, trace)).await,
            SourceKind::Model => return self.attempts(&tool, &arguments, context, trace, &UNJUDGED).await,
        }
        let plan = self.checkpoint.plan(&tool);
        let (schema, source) = (Some(&tool.input_schema), Some(&*self.source));
        let case = Case { plan: &plan, arguments: &arguments, schema, context, source };
        let admission = self.checkpoint.admit(&case, judge(&plan, &arguments, context).await).await?;
        let result = self.attempts(&tool, &arguments, context, trace, &admission).await;
        self.checkpoint.close(&case, admission.audit, result.as_ref()).await;
        result
    }

    async fn resolve<'a>(
        &self,
        tool: &'a Arc<Tool>,
        arguments: &'a Value,
        context: &CallContext,
    ) -> Result<Resolved<'a>, Failure> {
        let checked = tool.input_schema.check(arguments, context.convert_text);
        let checked = checked.map_err(|failure| failure.prefixed(&format!("cannot call `{}`", tool.name)))?;
        Ok(match self.source.resolve(tool, &checked, context.answer.as_ref()).await? {
            Some((tool, arguments)) => Resolved { tool: Cow::Owned(tool), arguments: Cow::Owned(arguments) },
            None => Resolved { tool: Cow::Borrowed(tool), arguments: checked },
        })
    }

    /// A caller who can never use a tool gets the denial, and learns nothing about the tool's arguments.
    async fn unless_hidden(
        &self,
        failure: Failure,
        tool: &Arc<Tool>,
        arguments: &Value,
        context: &CallContext,
    ) -> Failure {
        let plan = self.checkpoint.plan(tool);
        let Some(verdict) = plan.certain_denial(context) else { return failure };
        let case =
            Case { plan: &plan, arguments, schema: Some(&tool.input_schema), context, source: Some(&*self.source) };
        self.checkpoint.deny(&case, &verdict).await
    }

    /// The runner judges the flow and each of its calls. A run that stops for an approval is kept here, so that
    /// repeating the call goes on with that run and repeats none of its writes.
    async fn call_flow(
        &self,
        tool: &Tool,
        input: &Value,
        context: &CallContext,
        trace: &Trace,
    ) -> Result<Outcome, Failure> {
        let Some(approvals) = &self.checkpoint.dispatcher().approvals else {
            return self.attempts(tool, input, context, trace, &UNJUDGED).await;
        };
        let location = &self.checkpoint.provenance().location;
        let key = key_of(json!([context.caller.id(), location, tool.name, input, context.answer]));
        let mut context = context.clone();
        if let Some(state) = approvals.take_run(&key).await? {
            context.answer = Some(Answer { state: Some(state), ..Answer::default() });
        }
        let mut result = self.attempts(tool, input, &context, trace, &UNJUDGED).await;
        if let Err(Failure { approval: Some(request), may_have_written, .. }) = &mut result
            && let Some(state) = request.stopped_run.take()
        {
            let kept = approvals.keep_run(&key, state).await;
            kept.map_err(|failure| Failure { may_have_written: *may_have_written, ..failure })?;
        }
        result
    }
}

const UNJUDGED: Admission = Admission { is_held_to_reading: false, audit: None };

/// A component gets the answers to its questions as more arguments, so the call must pass with them and without.
async fn judge(plan: &Plan, arguments: &Value, context: &CallContext) -> Verdict {
    if plan.is_unruled() {
        return Verdict::UNRULED;
    }
    let verdict = plan.judge(arguments, context).await;
    let Some(answer) = &context.answer else { return verdict };
    let mut answered = arguments.clone();
    answer.values.iter().for_each(|(name, value)| answered[name] = value.clone());
    verdict.and(Box::pin(plan.judge(&answered, context)).await)
}
