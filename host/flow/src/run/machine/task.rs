//! The kinds of task, and what passes between them.

use std::sync::Arc;

use greentic_catalog::{Failure, FailureKind};

use super::Response;
use super::agent::AgentTask;
use super::ask::ConfirmTask;
use super::call::CallTask;
use super::fan_out::FanOutTask;
use super::flow::FlowTask;
use super::node::NodeTask;
use super::once::OnceTask;
use super::script::ScriptTask;
use super::state::StateTask;
use super::step::Step;
use super::subflow::SubflowTask;
use super::timeout::TimeoutTask;
use crate::model::{Action, Data, Flow, Node};
use crate::run::Waiting;
use crate::run::frame::{Frame, Record};
use crate::run::pause::{Pause, Progress, Resume};

pub(super) enum Task<'f> {
    Flow(Box<FlowTask<'f>>),
    Node(Box<NodeTask<'f>>),
    FanOut(Box<FanOutTask<'f>>),
    Once(Box<OnceTask<'f>>),
    Call(CallTask<'f>),
    Subflow(SubflowTask<'f>),
    Agent(Box<AgentTask<'f>>),
    Script(ScriptTask<'f>),
    State(StateTask<'f>),
    Confirm(ConfirmTask<'f>),
    Timeout(TimeoutTask<'f>),
}

pub(super) enum Message {
    /// Starts the task, or lets it go on from where it was put off.
    Go,
    /// With the part of the task that made the request.
    Response(usize, Response),
    /// A child task has ended.
    Ended(usize, Result<Record, Halt>),
}

/// Why a task has no record to give.
pub(super) enum Halt {
    /// It has not ended, and will get another message.
    Pending,
    Failed(Failure),
    /// It has ended for now, and the run is to wait.
    Paused(Box<Pause>),
}

/// The node that a task works for, with the state of its flow.
#[derive(Clone)]
pub(super) struct Site<'f> {
    pub(super) flow: &'f Flow,
    pub(super) position: usize,
    /// A node's tasks share the frame and only read it. They have ended by the time that the flow changes it.
    pub(super) frame: Arc<Frame>,
    /// In `for_each`, the item and its position.
    pub(super) item: Option<(Data, usize)>,
    /// How many flows wait for this one.
    pub(super) depth: usize,
}

impl<'f> Site<'f> {
    pub(super) fn node(&self) -> &'f Node {
        &self.flow.nodes[self.position]
    }

    pub(super) fn frame_mut(&mut self) -> &mut Frame {
        Arc::make_mut(&mut self.frame)
    }
}

impl<'f> Task<'f> {
    /// The task that carries out the node once, for the kinds of node that make requests.
    pub(super) fn of_action(site: Site<'f>, resume: Option<Box<Resume>>) -> Self {
        match &site.node().action {
            Action::Call(call) => Self::Call(CallTask::new(call, site, resume)),
            Action::Script(script) => Self::Script(ScriptTask::new(script, site, resume)),
            Action::State(access) => Self::State(StateTask::new(access, site)),
            Action::Confirm(confirm) => Self::Confirm(ConfirmTask::new(confirm, site, resume)),
            Action::Subflow(subflow) => Self::Subflow(SubflowTask::new(subflow, site, resume)).within(subflow.timeout),
            Action::Agent(agent) => Self::Agent(AgentTask::new(agent, site, resume).into()).within(agent.timeout),
            _ => unreachable!("reading a flow refuses `for_each` on the other kinds of node"),
        }
    }

    pub(super) fn advance(&mut self, message: Message, step: &mut Step<'_, 'f>) -> Result<Record, Halt> {
        match self {
            Self::Flow(task) => task.advance(message, step),
            Self::Node(task) => task.advance(message, step),
            Self::FanOut(task) => task.advance(message, step),
            Self::Once(task) => task.advance(message, step),
            Self::Call(task) => task.advance(message, step),
            Self::Subflow(task) => task.advance(message, step),
            Self::Agent(task) => task.advance(message, step),
            Self::Script(task) => task.advance(message, step),
            Self::State(task) => task.advance(message, step),
            Self::Confirm(task) => task.advance(message, step),
            Self::Timeout(task) => task.advance(message, step),
        }
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Halt {
    pub(super) fn pause(waiting: Waiting, progress: Progress) -> Self {
        Self::Paused(Box::new(Pause { waiting, progress }))
    }

    /// A request that needs an approval pauses the run. It is no failure, so no error route can take it.
    pub(super) fn refused(failure: Failure, progress: impl FnOnce() -> Progress) -> Self {
        match failure.approval.clone() {
            None => Self::Failed(failure),
            approval => {
                Self::pause(Waiting { approval, refusal: Some(failure.into()), ..Waiting::default() }, progress())
            }
        }
    }

    /// Gives a failure the place of the node that it happened in.
    pub(super) fn at(self, site: &Site<'_>) -> Self {
        match self {
            Self::Failed(failure) => Self::Failed(site.flow.locate(site.node(), failure)),
            other => other,
        }
    }

    /// For a pause that is not one of this kind of node, which only a damaged saved run can hold.
    pub(super) fn mismatch() -> Self {
        Failure::new(FailureKind::Unavailable, "the saved run does not fit its flow").into()
    }
}
