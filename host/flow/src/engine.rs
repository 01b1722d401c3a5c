//! The loop from node to node.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use greentic_catalog::{CallContext, End, Entry, Failure, FailureKind, Outcome, Span, Start, Tool, Trace};

use crate::data::Data;
use crate::flow::Flow;
use crate::mapping::Mapping;
use crate::nodes::{Action, Done};
use crate::routing::{Next, Target};
use crate::run::over_limit;
use crate::state::{Frame, Halt, Progress, Record, Resume, Scope};
use crate::{NodeStatus, NodeSummary, Runner, Waiting};

/// Nodes that one flow runs between two waits, as in Greentic.
pub(crate) const MAX_STEPS: usize = 10_000;

/// The same for a flow with all of its sub-flows and fan-out items, which would otherwise multiply.
const MAX_TOTAL_STEPS: usize = 1_000_000;

/// How long a run keeps its thread before it lets other work in.
const SLICE_MS: u128 = 5;

#[derive(Default)]
pub(crate) struct Calls {
    pub(crate) made: AtomicUsize,
    pub(crate) writes: AtomicUsize,
}

/// What everything shares from one stop of a run to the next.
pub(crate) struct Turn<'a> {
    pub(crate) runner: &'a Runner,
    pub(crate) is_attended: bool,
    calls: &'a Calls,
    steps: AtomicUsize,
    started: Instant,
    /// The slice of time in which the latest step began.
    slice: AtomicUsize,
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) turn: &'a Turn<'a>,
    pub(crate) call: &'a CallContext,
    pub(crate) trace: &'a Trace,
    /// How many flows wait for this one.
    pub(crate) depth: usize,
}

impl<'a> Turn<'a> {
    pub(crate) fn new(runner: &'a Runner, is_attended: bool, calls: &'a Calls) -> Self {
        Self { runner, is_attended, calls, steps: 0.into(), started: Instant::now(), slice: 0.into() }
    }

    pub(crate) async fn step(&self) -> Result<(), Failure> {
        // Nodes that never wait must still let a signal or a deadline through.
        let slice = (self.started.elapsed().as_millis() / SLICE_MS) as usize;
        if self.slice.swap(slice, Ordering::Relaxed) != slice {
            tokio::task::yield_now().await;
        }
        if self.steps.fetch_add(1, Ordering::Relaxed) < MAX_TOTAL_STEPS {
            return Ok(());
        }
        let message = format!("the run has taken {MAX_TOTAL_STEPS} steps, which is the limit");
        Err(over_limit(message, "look for a loop with no way out, or split the work over several runs"))
    }

    /// Counts a call from when it starts, unless it turns out to have been refused before it did anything.
    pub(crate) async fn call(
        &self,
        entry: &Entry,
        tool: &std::sync::Arc<Tool>,
        arguments: &serde_json::Value,
        context: &CallContext,
    ) -> Result<Outcome, Failure> {
        use FailureKind::{Busy, Denied, InvalidArguments, NeedsApproval, NotFound, Unavailable};
        let is_request = entry.name == greentic_builtin::LOCAL && tool.name == greentic_builtin::HTTP_REQUEST;
        let is_get = is_request && matches!(arguments["method"].as_str(), None | Some("GET" | "HEAD" | "OPTIONS"));
        let writes = usize::from(!tool.is_read_only() && !is_get);
        self.calls.made.fetch_add(1, Ordering::Relaxed);
        self.calls.writes.fetch_add(writes, Ordering::Relaxed);
        entry.call(tool, arguments, context).await.inspect_err(|failure| {
            self.calls.writes.fetch_add(failure.may_have_written.into(), Ordering::Relaxed);
            self.calls.writes.fetch_sub(writes, Ordering::Relaxed);
            if matches!(failure.kind, Busy | Denied | InvalidArguments | NeedsApproval | NotFound | Unavailable)
                && !failure.may_have_written
            {
                self.calls.made.fetch_sub(1, Ordering::Relaxed);
            }
        })
    }
}

pub(crate) async fn run_flow(
    context: Context<'_>,
    flow: &Flow,
    frame: &mut Frame,
    resume: Option<Resume>,
    summaries: Option<&mut Vec<NodeSummary>>,
) -> Result<Data, Halt> {
    let span = {
        let input = if context.trace.is_heard() { frame.input.shown() } else { Default::default() };
        context.trace.span(Start::Flow { id: &flow.id, input: &input })
    };
    let (checkpoint, outer) = (&context.turn.runner.checkpoint, context.call.nested(span.trace()));
    let resume = resume.filter(|resume| !matches!(resume.pause.progress, Progress::Admission));
    let entered = match resume {
        Some(_) => Ok(checkpoint.inside(&flow.id, &outer)),
        None => checkpoint.enter(&flow.id, || frame.input.clone().into_value(), &outer).await,
    };
    let result = match entered {
        Ok(call) => {
            run_nodes(Context { trace: span.trace(), call: &call, ..context }, flow, frame, resume, summaries).await
        }
        Err(failure) => Err(Halt::of(failure, || Progress::Admission)),
    };
    end(span, result.as_ref().map(Some));
    result
}

/// A span that ends as done, with no value, is one that waits for input.
fn end(span: Span, result: Result<Option<&Data>, &Halt>) {
    let is_heard = span.trace().is_heard();
    match result {
        Ok(Some(data)) if is_heard => span.end(End::Value(&data.shown())),
        Err(Halt::Failed(failure)) => span.end(End::Failed(failure)),
        _ => span.end(End::Done),
    }
}

async fn run_nodes(
    context: Context<'_>,
    flow: &Flow,
    frame: &mut Frame,
    mut resume: Option<Resume>,
    mut summaries: Option<&mut Vec<NodeSummary>>,
) -> Result<Data, Halt> {
    for _ in 0..MAX_STEPS {
        let Some(position) = frame.at else { break };
        let node = &flow.nodes[position];
        let locate = |failure| Halt::Failed(flow.locate(node, failure));
        context.turn.step().await.map_err(locate)?;
        if let Some(resume) = resume.take_if(|resume| matches!(resume.pause.progress, Progress::Routing)) {
            frame.receive(resume.reply);
            frame.at = follow_routes(flow, position, frame, &locate)?;
            continue;
        }
        let started = Instant::now();
        let when = node.when.as_ref().filter(|_| resume.is_none());
        let is_due = when.map_or(Ok(true), |when| when.holds(Scope::new(flow, frame)));
        let result = if matches!(is_due, Ok(false)) {
            frame.records[position] = Record::default();
            Ok(Visit::Skipped)
        } else {
            let span = context.trace.span(Start::Node { id: &node.id, kind: &node.kind });
            let result = match is_due {
                Ok(_) => visit(Context { trace: span.trace(), ..context }, flow, position, frame, resume.take()).await,
                Err(failure) => Err(failure.into()),
            };
            end(span, result.as_ref().map(|_| frame.records[position].payload.as_ref()));
            result
        };
        let mut note = |status, failure: Option<&Failure>| {
            let Some(summaries) = &mut summaries else { return };
            let component = if let Action::Call(call) = &node.action { &call.label } else { &node.kind }.clone();
            let (duration_ms, failure) = (started.elapsed().as_millis() as u64, failure.cloned().map(Box::new));
            summaries.push(NodeSummary { node_id: node.id.clone(), component, status, duration_ms, failure });
        };
        frame.at = match result {
            Ok(visit) => {
                note(if matches!(visit, Visit::Skipped) { NodeStatus::Skipped } else { NodeStatus::Ok }, None);
                match visit {
                    Visit::Chose(target) => target,
                    Visit::Ran | Visit::Skipped => follow_routes(flow, position, frame, &locate)?,
                }
            }
            Err(Halt::Failed(failure)) => {
                note(NodeStatus::Error, Some(&failure));
                rescue(context, flow, position, frame, failure).map_err(locate)?
            }
            Err(Halt::Paused(mut pause)) => {
                pause.waiting.node = node.id.to_string();
                return Err(Halt::Paused(pause));
            }
        };
    }
    if let Some(position) = frame.at {
        let message = format!("the flow has run {MAX_STEPS} nodes without ending, which is the limit");
        return Err(flow.locate(&flow.nodes[position], over_limit(message, "give the loop a way out")).into());
    }
    Ok(result_of(frame))
}

enum Visit {
    Ran,
    Skipped,
    Chose(Target),
}

async fn visit(
    context: Context<'_>,
    flow: &Flow,
    position: usize,
    frame: &mut Frame,
    resume: Option<Resume>,
) -> Result<Visit, Halt> {
    let node = &flow.nodes[position];
    let record = match &node.fan_out {
        Some(fan_out) => Box::pin(fan_out.run(context, &node.action, Scope::new(flow, frame), resume)).await?,
        None => match node.action.run(context, flow, frame, resume).await? {
            Done::Record(record) => record,
            // `prev` stays as it was, so that a branch can stand between a node and the one that reads it.
            Done::Choice(choice) => {
                frame.records[position] = Record::of(frame.prev.output());
                return Ok(choice.map_or(Visit::Ran, Visit::Chose));
            }
        },
    };
    keep(flow, position, frame, record, node.out_map.as_ref())?;
    Ok(if matches!(node.action, Action::Return(_)) { Visit::Chose(None) } else { Visit::Ran })
}

/// Makes `record` the node's, with its payload replaced by `mapping`, which sees the original.
fn keep(
    flow: &Flow,
    position: usize,
    frame: &mut Frame,
    record: Record,
    mapping: Option<&Mapping>,
) -> Result<(), Failure> {
    frame.prev = record;
    if let Some(mapping) = mapping {
        frame.records[position] = frame.prev.clone();
        frame.prev.payload = Some(mapping.evaluate(Scope::new(flow, frame))?);
    }
    frame.records[position] = frame.prev.clone();
    frame.prev.payload.iter().try_for_each(Data::check_wrapping)
}

fn follow_routes(
    flow: &Flow,
    position: usize,
    frame: &mut Frame,
    locate: &impl Fn(Failure) -> Halt,
) -> Result<Target, Halt> {
    let node = &flow.nodes[position];
    match node.routing.next(Scope::new(flow, frame)).map_err(locate)? {
        Next::Go(target) => Ok(target),
        Next::Choice(target) if frame.chosen.insert(position) => Ok(target),
        Next::Choice(_) | Next::AwaitInput => {
            // The output is what the next input replies to, such as a menu.
            let is_new = !matches!(node.action, Action::Emit(_) | Action::Wait(_) | Action::Ask(_) | Action::Branch(_));
            let emitted = if is_new { vec![frame.prev.output().into_value()?] } else { Vec::new() };
            Err(Halt::pause(Waiting { node: node.id.to_string(), emitted, ..Waiting::default() }, Progress::Routing))
        }
    }
}

fn rescue(
    context: Context<'_>,
    flow: &Flow,
    position: usize,
    frame: &mut Frame,
    failure: Failure,
) -> Result<Target, Failure> {
    let node = &flow.nodes[position];
    if !node.routing.takes_failures() {
        return Err(failure);
    }
    let record = Record::failed(&failure, context.call.caller.reader());
    frame.error = record.error.clone();
    keep(flow, position, frame, record.clone(), None)?;
    let target = node.routing.rescue(Scope::new(flow, frame), &failure)?.ok_or(failure)?;
    keep(flow, position, frame, record, node.err_map.as_ref()).map(|()| target)
}

/// As in Greentic: the last output or, if anything was emitted, a list of that and then the last output.
fn result_of(frame: &mut Frame) -> Data {
    let (mut results, last) = (std::mem::take(&mut frame.emitted), frame.prev.output());
    match results.last() {
        None => return last,
        Some(emitted) if last.is_null() || emitted.is_same(&last) => {}
        Some(_) if last.list_length().is_some() => results.extend(last.items()),
        Some(_) => results.push(last),
    }
    Data::list(results)
}
