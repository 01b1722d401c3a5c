//! One visit of a node: its `when`, its action, its `out_map`, and the route that leads on from it.

use std::time::SystemTime;

use greentic_catalog::Failure;

use super::fan_out::FanOutTask;
use super::step::Step;
use super::task::{Halt, Message, Site, Task};
use super::{Effect, Subject, ask};
use crate::model::{Action, Data, Destination, Mapping, Node, Target};
use crate::run::evaluate::{Next, no_route};
use crate::run::frame::Record;
use crate::run::pause::{Progress, Resume};
use crate::run::tally::Tally;
use crate::run::{NodeStatus, NodeSummary, Waiting};

pub(super) struct Visit {
    phase: Phase,
    resume: Option<Box<Resume>>,
    is_resumed: bool,
    started: SystemTime,
    /// The tally of the node's task, once that task has ended.
    tally: Tally,
}

/// The steps of a visit. A phase is entered again after a costly evaluation, so each phase has at most one evaluation,
/// and changes nothing before it.
enum Phase {
    When,
    Act,
    MapOutput,
    Route,
    Rescue(Box<Failure>),
    MapError(Destination),
}

/// How a node's own work ended.
enum Done {
    Ran,
    Skipped,
    /// The node itself says where to go, so its routes do not count.
    Chose(Target),
}

impl Visit {
    pub(super) fn new(site: &mut Site<'_>, mut resume: Option<Box<Resume>>, step: &Step<'_, '_>) -> Self {
        let mut phase = Phase::When;
        if let Some(resume) = resume.take_if(|resume| matches!(resume.pause.progress, Progress::Routing)) {
            site.frame_mut().receive(resume.reply);
            phase = Phase::Route;
        }
        Self { phase, is_resumed: resume.is_some(), resume, started: step.shared.now, tally: Tally::default() }
    }

    /// Advances the visit. Once it is over, returns where the flow goes next.
    pub(super) fn advance<'f>(
        &mut self,
        site: &mut Site<'f>,
        message: Message,
        step: &mut Step<'_, 'f>,
    ) -> Result<Destination, Halt> {
        if let Some(tally) = step.child_tally.take() {
            self.take_tally(tally, site);
        }
        if matches!(self.phase, Phase::When | Phase::Act | Phase::MapOutput) {
            let done = self.work(site, message, step);
            if !matches!(done, Ok(Done::Skipped)) {
                step.end_span(done.as_ref().map(|_| site.frame.records[site.position].payload.as_ref()));
            }
            self.summarise(site, &done, step);
            self.phase = match done {
                Ok(Done::Chose(target)) => return Ok(Destination::One(target)),
                Ok(Done::Ran | Done::Skipped) => Phase::Route,
                Err(Halt::Failed(failure)) if site.node().routing.takes_failures() => {
                    let record = step.record_of(failure.clone());
                    site.frame_mut().error = record.error.clone();
                    keep(site, record);
                    Phase::Rescue(failure.into())
                }
                Err(halt) => return Err(halt),
            };
        }
        if let Phase::Rescue(failure) = &self.phase {
            let (kind, status) = (failure.kind, failure.status);
            let target = step.evaluate(site, move |scope| scope.node.routing.rescue(scope, kind, status))?;
            self.phase = Phase::MapError(target.ok_or_else(|| Failure::clone(failure))?);
        }
        match &self.phase {
            Phase::MapError(target) => map_payload(site, |node| node.err_map.as_deref(), step).map(|()| target.clone()),
            _ => follow_routes(site, step),
        }
    }

    fn work<'f>(&mut self, site: &mut Site<'f>, message: Message, step: &mut Step<'_, 'f>) -> Result<Done, Halt> {
        let node = site.node();
        if let Phase::When = self.phase {
            let is_due = match node.when.is_some() && !self.is_resumed {
                true => {
                    step.evaluate(site, |scope| scope.node.when.as_ref().map_or(Ok(true), |when| when.holds(scope)))
                }
                false => Ok(true),
            };
            match is_due {
                Err(Halt::Pending) => return Err(Halt::Pending),
                Ok(false) => {
                    let position = site.position;
                    site.frame_mut().records[position] = Record::default();
                    return Ok(Done::Skipped);
                }
                _ => step.begin_span(|| Subject::Node(node)),
            }
            is_due?;
            self.phase = Phase::Act;
            // The driver starts the span's clock only after this step, so the node's work is deferred for the span to
            // cover it. A call needs no deferral, since it is performed after this step anyway.
            if step.shared.audience.is_observed && !matches!(node.action, Action::Call(_)) {
                return Err(step.defer());
            }
        }
        if let Phase::Act = self.phase {
            let record = match (message, &node.action) {
                (Message::Ended(_, result), Action::Confirm(_)) => return result.map(|_| pass_through(site, None)),
                (Message::Ended(_, result), _) => result?,
                (_, Action::Branch(branch)) => {
                    let branch = branch.clone();
                    let choice = step.evaluate(site, move |scope| branch.choose(scope))?;
                    return Ok(pass_through(site, choice));
                }
                _ => Record::of(self.act(site, step)?),
            };
            keep(site, record);
            self.phase = Phase::MapOutput;
        }
        map_payload(site, |node| node.out_map.as_deref(), step)?;
        Ok(if node.action.ends_flow() { Done::Chose(None) } else { Done::Ran })
    }

    /// Returns the payload of a node that needs no request. For any other node, starts a task and returns `Pending`.
    fn act<'f>(&mut self, site: &mut Site<'f>, step: &mut Step<'_, 'f>) -> Result<Data, Halt> {
        let node = site.node();
        match &node.action {
            Action::Text(text) => {
                let text = text.clone();
                step.evaluate(site, move |scope| text.value(scope))
            }
            Action::Transform(transform) => {
                let transform = transform.clone();
                step.evaluate(site, move |scope| transform.value(scope))
            }
            Action::Return(result) => {
                let result = result.clone();
                step.evaluate(site, move |scope| result.value(scope))
            }
            Action::Emit(emit) => {
                let emit = emit.clone();
                let (value, frame) = (step.evaluate(site, move |scope| emit.0.evaluate(scope))?, site.frame_mut());
                value.weigh(&mut frame.emitted_bytes)?;
                frame.emitted.push(value.clone());
                Ok(value)
            }
            Action::SetVariable(variable) => {
                let shared = variable.clone();
                let value = step.evaluate(site, move |scope| shared.value.evaluate(scope))?;
                value.check_wrapping()?;
                site.frame_mut().vars.insert(variable.name.clone(), value.clone());
                Ok(value)
            }
            Action::Ask(questions) => ask::ask(questions, site, self.resume.take(), self.is_resumed, step),
            Action::Wait(wait) => ask::wait(wait, site, self.resume.take(), step),
            _ => {
                let task = match &node.fan_out {
                    Some(fan_out) => Task::FanOut(FanOutTask::new(fan_out, site.clone(), self.resume.take()).into()),
                    None => Task::of_action(site.clone(), self.resume.take()),
                };
                step.effects.extend((site.depth == 0).then(|| Effect::Busy(node.id.clone())));
                step.spawn(0, task);
                Err(Halt::Pending)
            }
        }
    }

    /// Adds the tally of the node's task to what the node had done before it waited.
    fn take_tally(&mut self, mut tally: Tally, site: &mut Site<'_>) {
        if let Some(earlier) = site.frame_mut().tally.take() {
            self.tally = *earlier;
        }
        self.tally.items = tally.items.take();
        self.tally.absorb(tally);
    }

    /// Reports a node of the outermost flow. A sub-flow's node is instead added to the tally of the node that called
    /// the sub-flow.
    fn summarise(&mut self, site: &mut Site<'_>, done: &Result<Done, Halt>, step: &mut Step<'_, '_>) {
        let (status, failure) = match done {
            Ok(Done::Skipped) => (NodeStatus::Skipped, None),
            Ok(_) => (NodeStatus::Ok, None),
            Err(Halt::Failed(failure)) => (NodeStatus::Error, Some(Box::new(failure.clone()))),
            Err(Halt::Pending) => return,
            Err(Halt::Paused(_)) => {
                // The writes count at once, since a failure elsewhere may end the run before this node goes on.
                step.tally.absorb(Tally { failures: Vec::new(), items: None, ..self.tally });
                site.frame_mut().tally = Some(std::mem::take(&mut self.tally).into());
                return;
            }
        };
        let (node, mut tally) = (site.node(), std::mem::take(&mut self.tally));
        site.frame_mut().tally = None;
        if site.depth > 0 {
            let place = || format!("node `{}` of the flow `{}`", node.id, site.flow.id);
            if let Some(failure) = failure.filter(|_| node.routing.takes_failures()) {
                tally.note_failure(&failure.for_reader(step.shared.audience.reader));
            }
            return step.tally.absorb(tally.prefixed(place));
        }
        let duration_ms = step.shared.now.duration_since(self.started).unwrap_or_default().as_millis() as u64;
        step.effects.push(Effect::Visited(NodeSummary {
            duration_ms,
            items: tally.items.filter(|items| failure.is_some() || !items.failed.is_empty()),
            inner_failures: tally.failures,
            failure,
            ..NodeSummary::of(node, status)
        }));
    }
}

/// Stores `record` as the node's result, and as `prev` for the next node.
fn keep(site: &mut Site<'_>, record: Record) {
    let (position, frame) = (site.position, site.frame_mut());
    frame.records[position] = record.clone();
    frame.prev = record;
}

/// Leaves `prev` as it was, so that a branch or a `confirm` can stand between a node and the one that reads it.
fn pass_through(site: &mut Site<'_>, choice: Option<Target>) -> Done {
    let (position, frame) = (site.position, site.frame_mut());
    frame.records[position] = Record::of(frame.prev.output());
    choice.map_or(Done::Ran, Done::Chose)
}

/// Replaces the node's payload by the value of one of its mappings, which sees the original.
fn map_payload<'f>(
    site: &mut Site<'f>,
    mapping: fn(&Node) -> Option<&Mapping>,
    step: &mut Step<'_, 'f>,
) -> Result<(), Halt> {
    if mapping(site.node()).is_some() {
        let payload =
            step.evaluate(site, move |scope| mapping(scope.node).map(|mapping| mapping.evaluate(scope)).transpose())?;
        keep(site, Record { payload, ..site.frame.prev.clone() });
    }
    Ok(site.frame.prev.payload.iter().try_for_each(Data::check_wrapping)?)
}

fn follow_routes<'f>(site: &mut Site<'f>, step: &mut Step<'_, 'f>) -> Result<Destination, Halt> {
    let position = site.position;
    match step.evaluate(site, |scope| scope.node.routing.next(scope))? {
        Next::Go(target) => Ok(target),
        Next::Choice(target) if site.frame_mut().chosen.insert(position) => Ok(target),
        // Nobody can give new input to a trigger's run, and a waiting run would block the trigger's schedule.
        Next::Choice(_) | Next::AwaitInput if !step.shared.audience.has_typed_input => Err(no_route().into()),
        Next::Choice(_) | Next::AwaitInput => {
            // The next input replies to this node's output, such as a menu, so it is shown unless it has been already.
            let is_shown = matches!(
                site.node().action,
                Action::Emit(_) | Action::Wait(_) | Action::Ask(_) | Action::Branch(_) | Action::Confirm(_)
            );
            let emitted = if is_shown { Vec::new() } else { vec![site.frame.prev.output().into_value()?] };
            Err(Halt::pause(Waiting { emitted, ..Waiting::default() }, Progress::Routing))
        }
    }
}
