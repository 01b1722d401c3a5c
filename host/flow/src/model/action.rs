//! What a node does: one type for each kind of node.

use std::sync::Arc;
use std::time::Duration;

use greentic_builtin::{DATA_TRANSFORM, FILE_READ, FILE_WRITE, HTTP_REQUEST, LOCAL};
use greentic_catalog::{AGENT, Failure, FailureKind, Filter, Retry, SCRIPT, Schema};
use greentic_document::did_you_mean;
use greentic_facade::Listing;
use indexmap::IndexMap;
use serde::Deserialize;

use super::{Condition, Exit, Flow, Formula, Mapping, Question, Target, Template};

/// The operation keys that are not the name of a tool.
pub(crate) const KINDS: [&str; 26] = [
    "mcp.exec",
    "mcp",
    "component.exec",
    "templating.handlebars",
    "template",
    "qa.process",
    "questions",
    "confirm",
    "flow.call",
    "flow.goto",
    "flow.return",
    "session.wait",
    "emit.response",
    "emit.log",
    "logic.if",
    "logic.switch",
    "var.set",
    "state.get",
    "state.set",
    "state.delete",
    AGENT,
    SCRIPT,
    HTTP_REQUEST,
    FILE_READ,
    FILE_WRITE,
    DATA_TRANSFORM,
];

/// What a node does. Each variant is in an `Arc`, so that a costly one can be evaluated on another thread.
pub(crate) enum Action {
    Call(Arc<Call>),
    Subflow(Arc<Subflow>),
    Agent(Arc<Agent>),
    Script(Arc<Script>),
    Confirm(Arc<Confirm>),
    Ask(Arc<Ask>),
    Wait(Arc<Wait>),
    Branch(Arc<Branch>),
    Text(Arc<Text>),
    Transform(Arc<Transform>),
    Emit(Arc<Emit>),
    SetVariable(Arc<SetVariable>),
    State(Arc<StateAccess>),
    Return(Arc<Return>),
}

pub(crate) struct Call {
    pub(crate) component: String,
    /// A copy of `component` that the node's summaries can share without allocating.
    pub(crate) label: Arc<str>,
    /// The name of the tool. It may be omitted if the component has only one.
    pub(crate) action: Option<String>,
    pub(crate) arguments: Mapping,
    pub(crate) places: Box<Places>,
    /// Whether the flow names the target as an MCP server. A component of the same name must then not hide that server.
    pub(crate) is_remote: bool,
    /// The key that an `mcp` node puts its result under.
    pub(crate) output_key: Option<String>,
    pub(crate) retry: Option<Retry>,
    pub(crate) timeout: Option<Duration>,
}

/// JSON pointers to the parts of a call in the flow's document.
pub(crate) struct Places {
    pub(crate) component: String,
    pub(crate) action: String,
    pub(crate) arguments: String,
}

pub(crate) struct Subflow {
    pub(crate) id: Mapping,
    pub(crate) written: String,
    pub(crate) pointer: String,
    pub(crate) input: Mapping,
    /// Whether the calling flow ends after this call, as it does with `flow.goto`.
    pub(crate) is_last: bool,
    /// The node to start at, in place of the flow's first.
    pub(crate) node: Option<String>,
    pub(crate) timeout: Option<Duration>,
}

pub(crate) struct Agent {
    pub(crate) endpoint: Mapping,
    pub(crate) model: Mapping,
    pub(crate) instructions: Option<Mapping>,
    pub(crate) prompt: Mapping,
    pub(crate) options: Mapping,
    pub(crate) secret: Option<String>,
    pub(crate) include: Vec<String>,
    pub(crate) filter: Filter,
    pub(crate) tools_pointer: String,
    pub(crate) listing: Listing,
    /// The most characters of a tool's result that the model reads. `None` means no limit.
    pub(crate) max_result: Option<usize>,
    pub(crate) max_rounds: u32,
    /// Whether text that ends early, because the model ran out of tokens, counts as a reply.
    pub(crate) accepts_partial: bool,
    /// If this is set, the model's final reply must be JSON that fits the schema.
    pub(crate) result: Option<Schema>,
    pub(crate) session: Option<Session>,
    pub(crate) retry: Option<Retry>,
    pub(crate) timeout: Option<Duration>,
}

/// The settings of a conversation that an agent continues from run to run.
pub(crate) struct Session {
    pub(crate) key: Mapping,
    /// The most history to keep, in bytes of JSON.
    pub(crate) max_history: usize,
    pub(crate) ttl: Duration,
}

pub(crate) struct Script {
    /// The code is never treated as a template, so that no input can become code.
    pub(crate) code: String,
    pub(crate) code_pointer: String,
    pub(crate) input: Mapping,
    pub(crate) timeout: Option<Duration>,
}

pub(crate) struct Confirm {
    pub(crate) text: Template,
}

pub(crate) struct Ask {
    pub(crate) welcome: Option<Template>,
    /// Each question, with the template of its prompt.
    pub(crate) questions: Vec<(Question, Template)>,
    pub(crate) conditions: Vec<ShownIf>,
}

/// A question that is asked only if another has this answer.
pub(crate) struct ShownIf {
    pub(crate) question: String,
    /// Whether the question is optional when it is asked.
    pub(crate) optional: bool,
    pub(crate) depends_on: String,
    pub(crate) equals: serde_json::Value,
}

pub(crate) struct Wait {
    pub(crate) reason: Option<Template>,
}

pub(crate) struct Branch {
    pub(crate) test: Test,
    /// Where to go when the test picks nothing. Without it, the node's routes decide.
    pub(crate) otherwise: Option<Target>,
}

pub(crate) enum Test {
    If { condition: Condition, then: Target },
    Switch { value: Formula, cases: IndexMap<String, Target> },
}

pub(crate) struct Text {
    pub(crate) template: Template,
    pub(crate) data: Option<Mapping>,
    /// Whether the text is JSON, whose value is then the node's payload.
    pub(crate) is_json: bool,
}

/// `data.transform` is evaluated in place, since a call would copy its data into the arguments.
pub(crate) struct Transform {
    pub(crate) formula: Formula,
    pub(crate) data: Option<Mapping>,
}

pub(crate) struct Emit(pub(crate) Mapping);

pub(crate) struct SetVariable {
    pub(crate) name: String,
    pub(crate) value: Mapping,
}

pub(crate) struct StateAccess {
    pub(crate) key: Mapping,
    pub(crate) verb: StateVerb,
}

pub(crate) enum StateVerb {
    Get { default: Option<Mapping> },
    Set { value: Mapping, ttl: Option<Duration>, if_absent: bool },
    Delete,
}

pub(crate) struct Return(pub(crate) Option<Mapping>);

/// `for_each`: one call for each item of a list.
pub(crate) struct FanOut {
    pub(crate) items: Mapping,
    pub(crate) concurrency: usize,
    pub(crate) on_error: OnError,
    pub(crate) once: Option<Once>,
}

pub(crate) struct Once {
    pub(crate) key: Mapping,
    pub(crate) ttl: Option<Duration>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnError {
    #[default]
    Fail,
    /// The other items still run, and the failed item's result is `{ok: false, error}`.
    Continue,
}

impl Action {
    /// Whether the flow ends after this action, whatever the node's routes say.
    pub(crate) fn ends_flow(&self) -> bool {
        matches!(self, Self::Return(_)) || matches!(self, Self::Subflow(subflow) if subflow.is_last)
    }

    pub(crate) fn questions(&self) -> impl Iterator<Item = &Question> {
        if let Self::Ask(ask) = self { Some(ask.questions()) } else { None }.into_iter().flatten()
    }
}

impl Call {
    /// The secret that a built-in request names.
    pub(crate) fn secret(&self, flow: &Flow) -> Option<String> {
        let secret = self.arguments.known_at(&["auth", "secret"], &flow.parameters)?;
        secret.as_str().filter(|_| self.component == LOCAL).map(str::to_owned)
    }
}

impl Subflow {
    /// The node of `called` to start at.
    pub(crate) fn start_in(&self, called: &Flow) -> Result<Target, Failure> {
        let Some(id) = &self.node else { return Ok(called.start) };
        let position = called.nodes.iter().position(|node| *node.id == **id).ok_or_else(|| {
            let unknown = Failure::new(FailureKind::NotFound, format!("the flow `{}` has no node `{id}`", called.id));
            unknown.hint(did_you_mean(id, called.nodes.iter().map(|node| &*node.id)))
        })?;
        Ok(Some(position))
    }

    fn fixed_id(&self, flow: &Flow) -> Option<String> {
        self.id.known(&flow.parameters)?.as_str().map(str::to_owned)
    }

    pub(crate) fn name(&self, flow: &Flow) -> String {
        self.fixed_id(flow).unwrap_or_else(|| self.written.clone())
    }

    /// The flows among `ids` that this node may turn out to call.
    pub(crate) fn candidates<'f>(&self, flow: &Flow, ids: impl Iterator<Item = &'f str>) -> Vec<&'f str> {
        let (fixed, prefix) =
            (self.fixed_id(flow), if let Mapping::Template(id) = &self.id { id.prefix() } else { "" });
        ids.filter(|id| fixed.as_ref().map_or(id.starts_with(prefix), |fixed| fixed == id)).collect()
    }
}

impl Agent {
    pub(crate) fn has_tools(&self) -> bool {
        !self.include.is_empty()
    }
}

impl Ask {
    pub(crate) fn questions(&self) -> impl Iterator<Item = &Question> {
        self.questions.iter().map(|(question, _)| question)
    }
}

impl Branch {
    pub(crate) fn is_exhaustive(&self) -> bool {
        self.otherwise.is_some()
    }

    pub(crate) fn exits(&self) -> Vec<Exit> {
        let labelled = match &self.test {
            Test::If { condition, then } => vec![(condition.source.as_str(), *then)],
            Test::Switch { cases, .. } => cases.iter().map(|(case, target)| (case.as_str(), *target)).collect(),
        };
        let labelled = labelled.into_iter().chain(self.otherwise.map(|target| ("else", target)));
        labelled.map(|(label, target)| Exit::new(target, Some(label.to_owned()))).collect()
    }
}
