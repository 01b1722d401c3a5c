//! Starting a flow, and taking it from one stop to the next.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use greentic_catalog::{ApprovalRequest, CallContext, Catalog, Checkpoint, Failure, FailureKind};
use greentic_document::{Diagnostic, did_you_mean};
use greentic_egress::Gate;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::check::Checker;
use crate::data::Data;
use crate::engine::{self, Context, Turn};
use crate::state::{Frame, Halt, Pause, Resume, invalid};
use crate::{Faults, Flows, Question};

/// A pack's flows over the tools that they may call.
pub struct Runner {
    pub(crate) flows: Flows,
    pub(crate) catalog: Catalog,
    pub(crate) agent_gate: Arc<Gate>,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) agent_checkpoint: Checkpoint,
    /// The flows that have passed their check.
    checked: Mutex<HashSet<String>>,
}

/// One run of a flow. Drop the future of [`Runner::run`] to cancel it; [`Self::nodes`] then says how far it came.
pub struct Run {
    pub(crate) frame: Frame,
    pub(crate) pause: Option<Pause>,
    pub(crate) nodes: Vec<NodeSummary>,
    /// Whether somebody is there to answer, so that it is worth stopping for optional questions too.
    pub is_attended: bool,
    is_underway: bool,
    pub(crate) calls: engine::Calls,
}

#[derive(Debug)]
pub enum Stop {
    Finished(Value),
    Waiting(Waiting),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Waiting {
    pub node: String,
    /// A welcome, a tool's message, or the reason for a wait.
    pub message: Option<String>,
    /// With none, any input lets the flow go on.
    pub questions: Vec<Question>,
    /// What the flow has given out since it last stopped.
    pub emitted: Vec<Value>,
    /// Set when the run waits for a person's ruling on this request. No reply can stand for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<ApprovalRequest>>,
}

/// A node of the flow itself that has run. Sub-flows' nodes are in the trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeSummary {
    pub node_id: Arc<str>,
    /// What a call names, or else the kind of node.
    pub component: Arc<str>,
    pub status: NodeStatus,
    pub duration_ms: u64,
    #[serde(skip)]
    pub failure: Option<Box<Failure>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeStatus {
    Ok,
    Skipped,
    Error,
}

impl Run {
    pub(crate) fn new(frame: Frame, pause: Option<Pause>, nodes: Vec<NodeSummary>) -> Self {
        Self { frame, pause, nodes, is_attended: false, is_underway: false, calls: Default::default() }
    }

    pub fn flow(&self) -> &str {
        &self.frame.flow
    }

    pub fn nodes(&self) -> &[NodeSummary] {
        &self.nodes
    }

    pub fn waiting(&self) -> Option<&Waiting> {
        self.pause.as_ref().map(|pause| &pause.waiting)
    }

    /// Whether a tool may have done something since this was started or loaded.
    pub fn has_called(&self) -> bool {
        self.calls.made.load(std::sync::atomic::Ordering::Relaxed) > 0
    }

    /// Whether one of its calls may have changed something, before or after any wait.
    pub fn may_have_written(&self) -> bool {
        self.calls.writes.load(std::sync::atomic::Ordering::Relaxed) > 0
    }
}

impl Runner {
    /// `catalog` holds the pack's components, then `local`, then bound servers.
    pub fn new(flows: Flows, catalog: Catalog, agent_gate: Arc<Gate>, checkpoint: Checkpoint) -> Self {
        Self {
            flows,
            catalog,
            agent_gate,
            agent_checkpoint: checkpoint.for_agent(),
            checkpoint,
            checked: Mutex::default(),
        }
    }

    pub fn flows(&self) -> &Flows {
        &self.flows
    }

    /// Checks a flow and its sub-flows, and sets it at its start. Nothing runs yet.
    pub async fn start(&self, flow: &str, entrypoint: Option<&str>, input: Value) -> Result<Run, Faults> {
        self.check(flow).await?;
        let flow = self.flows.get(flow)?;
        let start = match entrypoint.map(|name| (name, flow.entrypoints.get(name))) {
            None | Some(("default", None)) => flow.start,
            Some((_, Some(node))) => Some(*node),
            Some((name, None)) => {
                let fault = Diagnostic::new(
                    "unknown-entrypoint",
                    flow.document.file(),
                    format!("there is no entrypoint `{name}`"),
                );
                return Err(Faults(vec![fault.fix(did_you_mean(name, flow.entrypoints.keys().map(String::as_str)))]));
            }
        };
        if start == flow.start {
            self.checker().require_sources(flow).await?;
        }
        Ok(Run::new(Frame::new(flow, start, Data::of(input)), None, Vec::new()))
    }

    /// Runs a flow that was just started, until it finishes or waits.
    pub async fn run(&self, run: &mut Run, context: &CallContext) -> Result<Stop, Failure> {
        self.resume(run, Map::new(), context).await
    }

    /// Goes on from where a run waits, with answers or other new input. No finished call is repeated.
    pub async fn resume(&self, run: &mut Run, reply: Map<String, Value>, call: &CallContext) -> Result<Stop, Failure> {
        if std::mem::replace(&mut run.is_underway, true) {
            return Err(invalid("this run has ended"));
        }
        let flow = self.flows.get(&run.frame.flow)?;
        let turn = Turn::new(self, run.is_attended, &run.calls);
        let resume = run.pause.take().map(|pause| Resume { pause, reply });
        let context = Context { turn: &turn, call, trace: &call.trace, depth: 0 };
        match engine::run_flow(context, flow, &mut run.frame, resume, Some(&mut run.nodes)).await {
            Ok(result) => {
                // With no other holder left, the result moves out instead of being copied.
                run.frame = Frame::new(flow, None, Data::default());
                result.into_value().map(Stop::Finished)
            }
            Err(Halt::Failed(failure)) => Err(Failure { may_have_written: run.may_have_written(), ..failure }),
            Err(Halt::Paused(mut pause)) => {
                let waiting = pause.hand_up(&std::mem::take(&mut run.frame.emitted))?;
                (run.pause, run.is_underway, run.frame.emitted_bytes) = (Some(*pause), false, 0);
                Ok(Stop::Waiting(waiting))
            }
        }
    }

    /// What [`Self::start`] checks, for a run that is taken from disk instead.
    pub async fn check(&self, flow: &str) -> Result<(), Faults> {
        let checked = || self.checked.lock().unwrap_or_else(PoisonError::into_inner);
        if !checked().contains(flow) {
            Faults::among(&self.checker().check(Some(flow)).await)?;
            checked().insert(flow.to_owned());
        }
        Ok(())
    }

    fn checker(&self) -> Checker<'_> {
        Checker { flows: &self.flows, catalog: &self.catalog, unlisted: &[] }
    }
}

pub(crate) fn over_limit(message: String, hint: &str) -> Failure {
    Failure::new(FailureKind::Limit, message).hint(hint)
}
