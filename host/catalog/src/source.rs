use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::{Answer, Attempt, Caller, Failure, Mask, Outcome, Peer, Tool, ToolList};

/// A component, a remote server, the built-in tools or a pack's flows. Creating one must be cheap: it loads on first use.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// Set for a source whose tools and connection differ by caller. All that is done for `caller` then goes to the
    /// returned source. It is asked before each call, so it must be cheap.
    fn for_caller(&self, _caller: &Caller) -> Option<Arc<dyn ToolSource>> {
        None
    }

    /// Called often. Return the same `Arc` for as long as the list is unchanged.
    async fn tools(&self) -> Result<Arc<ToolList>, Failure>;

    /// Called before each call. Override it where one tool can be found without loading them all.
    async fn tool(&self, name: &str) -> Result<Option<Arc<Tool>>, Failure> {
        Ok(self.tools().await?.get(name).cloned())
    }

    /// Called before each call, outside its time limit: the place to compile or connect.
    async fn prepare(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// The tool that would really run and the arguments that it would get, if either differs from the call's. Rules judge
    /// those, and [`Self::call`] is given those.
    async fn resolve(
        &self,
        _tool: &Arc<Tool>,
        _arguments: &Value,
        _answer: Option<&Answer>,
    ) -> Result<Option<(Arc<Tool>, Value)>, Failure> {
        Ok(None)
    }

    /// The arguments that [`Self::resolve`] adds to calls, and that its tools' schemas therefore leave out.
    fn fixed_arguments(&self) -> Vec<&str> {
        Vec::new()
    }

    /// For flows and scripts: what makes a call the repeat of one that waits for an approval, if not its exact arguments.
    fn essence_of(&self, _arguments: &Value) -> Option<Value> {
        None
    }

    /// Where its calls go, for the person who approves one. An approval lapses when this changes.
    async fn origin(&self) -> Result<String, Failure> {
        Ok(String::new())
    }

    /// Hides its secrets in the audit entry of a call that was denied, or that has sent nothing.
    async fn mask(&self, _caller: &Caller) -> Option<Arc<dyn Mask>> {
        None
    }

    /// Makes one attempt. `arguments` is an object that has passed the tool's schema.
    async fn call(&self, tool: &Tool, arguments: &Value, attempt: &Attempt) -> Result<Outcome, Failure>;

    /// False if [`Self::query`] never has an answer, so that the source is not prepared just to say so.
    fn takes_queries(&self) -> bool {
        true
    }

    /// MCP's result for `query`, or `None` from a source that has no resources, prompts or completions.
    async fn query(&self, _query: &Query, _attempt: &Attempt) -> Result<Option<Value>, Failure> {
        Ok(None)
    }

    /// Set for a remote server, whose queries then go there and not to [`Self::query`].
    fn peer(&self) -> Option<&dyn Peer> {
        None
    }
}

/// The requests of MCP other than those for tools.
#[derive(Clone, Debug)]
pub enum Query {
    ListResources,
    ListTemplates,
    ReadResource {
        uri: String,
    },
    ListPrompts,
    GetPrompt {
        name: String,
        arguments: Value,
    },
    /// With the parameters of `completion/complete`.
    Complete(Value),
}
