//! The kinds of node, a file for each.

mod agent;
mod ask;
mod branch;
mod call;
mod chat;
mod limits;
mod subflow;
mod values;

use greentic_builtin::{DATA_TRANSFORM, FILE_READ, FILE_WRITE, HTTP_REQUEST};
use greentic_catalog::AGENT;
use greentic_document::did_you_mean;

pub use agent::INVALID_CALL;
pub(crate) use agent::{Agent, Conversation};
pub(crate) use call::Call;

use crate::Question;
use crate::engine::Context;
use crate::flow::Flow;
use crate::reader::{Reader, Spot};
use crate::routing::Target;
use crate::state::{Frame, Halt, Record, Resume, Scope, invalid};
use ask::{Ask, Confirm, Wait};
use branch::Branch;
use subflow::Subflow;
use values::{Emit, Return, SetVariable, Text, Transform};

pub(crate) const KINDS: [&str; 19] = [
    "mcp.exec",
    "mcp",
    "component.exec",
    "templating.handlebars",
    "qa.process",
    "confirm",
    "flow.call",
    "flow.return",
    "session.wait",
    "emit.response",
    "emit.log",
    "logic.if",
    "logic.switch",
    "var.set",
    AGENT,
    HTTP_REQUEST,
    FILE_READ,
    FILE_WRITE,
    DATA_TRANSFORM,
];

/// Greentic's kinds that need what this host does not have, with what to do instead.
const UNSUPPORTED: [(&str, &str); 5] = [
    ("state.get", "nothing is kept between runs; use `vars`, or `file.read`"),
    ("state.set", "nothing is kept between runs; use `var.set`, or `file.write`"),
    ("flow.goto", "use `flow.call` with no route after it"),
    ("questions", "it belongs to Greentic's authoring tools; a running flow asks with `qa.process`"),
    ("template", "it belongs to Greentic's authoring tools; a running flow uses `templating.handlebars`"),
];

pub(crate) const MCP_EXEC_FORM: &str = "write the node as `mcp.exec: {component: NAME, action: TOOL, args: {...}}`";

pub(crate) enum Action {
    Call(Box<Call>),
    Subflow(Box<Subflow>),
    Agent(Box<Agent>),
    Ask(Ask),
    Wait(Wait),
    Confirm(Confirm),
    Branch(Box<Branch>),
    Text(Text),
    Transform(Box<Transform>),
    Emit(Emit),
    SetVariable(SetVariable),
    Return(Return),
}

pub(crate) enum Done {
    Record(Record),
    /// Where a branch goes, unless it leaves that to the node's routes.
    Choice(Option<Target>),
}

pub(crate) fn is_outdated(node: &Spot<'_>) -> bool {
    node.value["type"] == "mcp-tool"
}

pub(crate) fn refuse_outdated<T>(reader: &mut Reader<'_>, node: &Spot<'_>) -> Option<T> {
    reader.fail("unsupported-node", &node.get("type")?, "`type: mcp-tool` is an outdated form", MCP_EXEC_FORM)
}

impl Action {
    /// `at` is the value of the operation key `kind` in `node`.
    pub(crate) fn read<'a>(reader: &mut Reader<'a>, kind: &'a str, at: &Spot<'a>, node: &Spot<'a>) -> Option<Self> {
        let refuse = |reader: &mut Reader<'_>, message: String, fix: String| {
            reader.report(|document| document.key_error("unsupported-node", &at.pointer, message).fix(fix));
            None
        };
        if let Some((_, instead)) = UNSUPPORTED.iter().find(|(unsupported, _)| *unsupported == kind) {
            return refuse(reader, format!("`{kind}` nodes cannot run here"), (*instead).to_owned());
        }
        let action = match kind {
            "templating.handlebars" => Self::Text(Text::read(reader, at)?),
            "qa.process" => Self::Ask(Ask::read(reader, at)?),
            "confirm" if node.get("operation").is_none() => Self::Confirm(Confirm::read(reader, at)?),
            "session.wait" => Self::Wait(Wait::read(reader, at)?),
            "flow.call" => Self::Subflow(Subflow::read(reader, at, node)?.into()),
            "flow.return" => Self::Return(Return::read(reader, at, node)?),
            "logic.if" => Self::Branch(Branch::read_if(reader, at)?.into()),
            "logic.switch" => Self::Branch(Branch::read_switch(reader, at)?.into()),
            "var.set" => Self::SetVariable(SetVariable::read(reader, at)?),
            AGENT => Self::Agent(Agent::read(reader, at, node)?.into()),
            DATA_TRANSFORM => Self::Transform(Transform::read(reader, at)?.into()),
            _ if kind.starts_with("emit.") || kind == "messaging.emit" => Self::Emit(Emit::read(reader, at)?),
            _ if kind == "mcp" || kind.contains(['.', '#']) || node.get("operation").is_some() => {
                Self::Call(Call::read(reader, kind, at, node)?.into())
            }
            _ => return refuse(reader, format!("unknown kind of node `{kind}`"), did_you_mean(kind, KINDS)),
        };
        let useless: &[&str] = match action {
            Self::Call(_) => &[],
            Self::Agent(_) => &["operation"],
            Self::Subflow(_) => &["operation", "retry"],
            Self::Branch(_) | Self::Confirm(_) => &["operation", "retry", "timeout", "for_each", "out_map", "output"],
            _ => &["operation", "retry", "timeout", "for_each"],
        };
        let is_set = |spot: &Spot<'_>| spot.value.as_object().is_none_or(|settings| !settings.is_empty());
        for (key, spot) in useless.iter().filter_map(|key| Some((key, node.get(key).filter(is_set)?))) {
            let fix = match (&action, *key) {
                (Self::Subflow(_), "retry") => "a whole flow is never repeated; put `retry` on the calls inside it",
                _ => "remove it",
            };
            let message = format!("`{key}` has no effect on a `{kind}` node");
            reader.report(|document| document.key_error("unsupported-key", &spot.pointer, message).fix(fix));
        }
        Some(action)
    }

    pub(crate) fn questions(&self) -> impl Iterator<Item = &Question> {
        if let Self::Ask(ask) = self { Some(ask.questions()) } else { None }.into_iter().flatten()
    }

    pub(crate) async fn run(
        &self,
        context: Context<'_>,
        flow: &Flow,
        frame: &mut Frame,
        resume: Option<Resume>,
    ) -> Result<Done, Halt> {
        let scope = Scope::new(flow, frame);
        Ok(Done::Record(Record::of(match self {
            Self::Call(_) | Self::Subflow(_) | Self::Agent(_) => {
                return self.call(context, scope, resume).await.map(Done::Record);
            }
            Self::Branch(branch) => return Ok(Done::Choice(branch.choose(scope)?)),
            Self::Confirm(confirm) => {
                return Box::pin(confirm.run(context, scope, resume)).await.map(|()| Done::Choice(None));
            }
            Self::Text(text) => text.run(scope)?,
            Self::Transform(transform) => transform.run(scope)?,
            Self::Return(value) => value.run(scope)?,
            Self::Emit(emit) => emit.run(flow, frame)?,
            Self::SetVariable(variable) => variable.run(flow, frame)?,
            Self::Ask(ask) => ask.run(flow, frame, resume, context.turn.is_attended)?,
            Self::Wait(wait) => wait.run(flow, frame, resume)?,
        })))
    }

    /// For the kinds that `for_each` takes, which change nothing of the flow's state.
    pub(crate) async fn call(
        &self,
        context: Context<'_>,
        scope: Scope<'_>,
        resume: Option<Resume>,
    ) -> Result<Record, Halt> {
        match self {
            Self::Call(call) => call.run(context, scope, resume).await,
            Self::Subflow(subflow) => subflow.run(context, scope, resume).await,
            Self::Agent(agent) => Box::pin(agent.run(context, scope, resume)).await,
            _ => Err(invalid("this kind of node makes no call").into()),
        }
    }
}
