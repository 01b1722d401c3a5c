//! What the machine asks of its driver, and what the driver answers.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use greentic_catalog::{Answer, Failure, Outcome};
use greentic_chat::{Reply, ToolCall, Usage};
use greentic_store::StateRequest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Agent, Call, Data, Node, Script};
use crate::read::Flows;
use crate::run::NodeSummary;
use crate::run::journal::stored;

/// Names one task. A later task may take over its `slot`, but has a higher `serial`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::run) struct TaskId {
    pub(in crate::run) slot: usize,
    pub(in crate::run) serial: usize,
}

/// Where a response, or the result of a child task, is delivered.
#[derive(Clone, Copy)]
pub(in crate::run) struct Address {
    pub(in crate::run) task: TaskId,
    /// Which of the task's items or calls it is about.
    pub(super) part: usize,
}

/// What a task inherits from those around it. An absent task stands for whoever started the run.
#[derive(Clone, Copy, Default)]
pub(in crate::run) struct Place {
    /// The innermost flow or agent that has been admitted. Requests are made with the context that it was given.
    pub(in crate::run) admitted: Option<TaskId>,
    /// The innermost task that has begun a span.
    pub(in crate::run) traced: Option<TaskId>,
}

/// A driver carries out effects in the order given.
pub(in crate::run) enum Effect<'f> {
    /// Needs exactly one [`Response`], unless the task is cancelled first. Several requests may be in flight.
    Request {
        from: Address,
        place: Place,
        request: Request<'f>,
    },
    /// The task has gone. Its requests are to be dropped, and its open spans end as cancelled.
    Cancel(TaskId),
    BeginSpan {
        task: TaskId,
        place: Place,
        subject: Subject<'f>,
    },
    /// Ends the task's latest span, with a value or a failure if it has one.
    EndSpan {
        task: TaskId,
        result: Result<Option<Data>, Box<Failure>>,
    },
    /// The operator is to be told of this failure, since the flow or a model was not told its cause.
    Log(Box<Failure>),
    /// A node of the outermost flow has started work that takes requests.
    Busy(Arc<str>),
    /// A node of the outermost flow has run.
    Visited(NodeSummary),
    /// A model's reply, at any depth, has cost these tokens.
    Spent(Usage),
}

pub(in crate::run) enum Subject<'f> {
    Flow { id: &'f str, input: Data },
    Node(&'f Node),
    Round { number: u32, model: String },
}

pub(in crate::run) enum Request<'f> {
    /// Without `input`, the flow was judged before it waited, and only needs its context.
    AdmitFlow {
        id: &'f str,
        input: Option<Data>,
    },
    /// The same for an agent, which also needs its tools.
    AdmitAgent {
        agent: &'f Agent,
        input: Option<Data>,
    },
    Call {
        call: &'f Call,
        arguments: Data,
        answer: Option<Box<Answer>>,
    },
    Chat {
        agent: &'f Agent,
        endpoint: String,
        body: Arc<Value>,
    },
    /// A call that a model has asked for. `waited` is set for a script that has waited for an approval.
    ModelCall {
        call: Box<ToolCall>,
        waited: Option<String>,
    },
    Script {
        script: &'f Script,
        input: Data,
        waited: Option<String>,
    },
    Confirm {
        flow: &'f str,
        text: String,
        token: String,
    },
    /// It goes to the state of the run's source and caller, and is safe to repeat after a crash.
    State(Box<StateRequest>),
    Timer(Duration),
    Evaluate(Evaluation),
}

/// Journals store these, so a change of their form needs a new version of that format.
#[derive(Serialize, Deserialize)]
pub(in crate::run) enum Response {
    FlowAdmitted(#[serde(with = "stored")] Result<(), Failure>),
    /// With the tools that the model is offered, as a request describes them.
    AgentAdmitted(#[serde(with = "stored")] Result<Vec<Value>, Failure>),
    Called(#[serde(with = "stored::outcome")] Result<Outcome, Failure>),
    Replied(#[serde(with = "stored")] Result<Reply, Failure>),
    Confirmed(#[serde(with = "stored")] Result<(), Failure>),
    State(#[serde(with = "stored")] Result<Kept, Failure>),
    Elapsed,
    #[serde(skip)]
    Evaluated(Evaluated),
}

/// The state's answer to a request.
#[derive(Serialize, Deserialize)]
pub(in crate::run) struct Kept {
    /// The key's value before the request.
    pub(in crate::run) earlier: Option<Data>,
    /// Whether the request was a change, and its precondition held.
    pub(in crate::run) is_applied: bool,
}

/// A computation that is too costly for an async thread. It has no side effects, and can block for seconds.
pub(in crate::run) type Evaluation = Box<dyn FnOnce(&Flows) -> Evaluated + Send>;

/// Only the task that asked knows the type of the value.
pub(in crate::run) type Evaluated = Result<Box<dyn Any + Send>, Failure>;
