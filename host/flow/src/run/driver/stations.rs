//! What the driver holds for the machine's tasks: their contexts, their spans, and the means to cancel their requests.

use futures::future::{AbortHandle, AbortRegistration};
use greentic_catalog::{CallContext, End, Failure, Span, Start, Trace};

use super::perform::{Admitted, Done, Errand};
use crate::model::Data;
use crate::run::machine::{Address, Place, Request, Response, Subject, TaskId};

pub(super) struct Stations<'c> {
    /// The context that the run was started or resumed with.
    outermost: &'c CallContext,
    /// By the slot of the task.
    stations: Vec<Station>,
}

#[derive(Default)]
struct Station {
    serial: usize,
    admitted: Option<Admitted>,
    /// The position in the trace that the task's first span began under.
    outer_trace: Trace,
    /// Its open spans, outermost first.
    spans: Vec<Span>,
    requests: Vec<AbortHandle>,
}

impl<'c> Stations<'c> {
    pub(super) fn new(outermost: &'c CallContext) -> Self {
        Self { outermost, stations: Vec::new() }
    }

    /// Gives a request the caller, the chain and the position in the trace that it is to be made with.
    pub(super) fn errand<'f>(&self, from: Address, place: Place, request: Request<'f>) -> Errand<'f> {
        let admitted = place.admitted.map(|task| {
            self.stations[task.slot].admitted.as_ref().expect("a task enters only after it has been admitted")
        });
        let context = admitted.map_or(self.outermost, |admitted| &admitted.context).nested(self.trace(place));
        let toolbox = admitted.and_then(|admitted| admitted.toolbox.clone());
        Errand { from, number: 0, request, context, toolbox }
    }

    /// Keeps the context that an admission gave, and returns the part that is for the machine.
    pub(super) fn receive(&mut self, Done { to, response, admitted, .. }: Done) -> (Address, Response) {
        if let Some(admitted) = admitted {
            self.of(to.task).admitted = Some(*admitted);
        }
        (to, response)
    }

    /// For a request that must be dropped if its task is cancelled.
    pub(super) fn cancellation(&mut self, task: TaskId) -> AbortRegistration {
        let (handle, registration) = AbortHandle::new_pair();
        self.of(task).requests.push(handle);
        registration
    }

    pub(super) fn cancel(&mut self, task: TaskId) {
        self.of(task).cancel();
    }

    pub(super) fn begin_span(&mut self, task: TaskId, place: Place, subject: Subject<'_>) {
        let outer = self.trace(place).clone();
        let span = match &subject {
            Subject::Flow { id, input } => outer.span(Start::Flow { id, input: &input.shown() }),
            Subject::Node(node) => outer.span(Start::Node { id: &node.id, kind: &node.kind }),
            Subject::Round { number, model } => outer.span(Start::Round { number: *number, model }),
        };
        let station = self.of(task);
        if station.spans.is_empty() {
            station.outer_trace = outer;
        }
        station.spans.push(span);
    }

    pub(super) fn end_span(&mut self, task: TaskId, result: Result<Option<Data>, Box<Failure>>) {
        let Some(span) = self.of(task).spans.pop() else { return };
        match result {
            Ok(Some(value)) => span.end(End::Value(&value.shown())),
            Ok(None) => span.end(End::Done),
            Err(failure) => span.end(End::Failed(&failure)),
        }
    }

    fn trace(&self, place: Place) -> &Trace {
        let Some(station) = place.traced.map(|task| &self.stations[task.slot]) else { return &self.outermost.trace };
        station.spans.last().map_or(&station.outer_trace, Span::trace)
    }

    /// Whatever an earlier task left in the same slot is cleared first.
    fn of(&mut self, task: TaskId) -> &mut Station {
        if self.stations.len() <= task.slot {
            self.stations.resize_with(task.slot + 1, Station::default);
        }
        let station = &mut self.stations[task.slot];
        if station.serial != task.serial {
            (station.serial, station.admitted) = (task.serial, None);
            station.requests.clear();
        }
        station
    }
}

impl Station {
    /// A span that is dropped ends as cancelled.
    fn cancel(&mut self) {
        self.requests.drain(..).for_each(|request| request.abort());
        self.spans.drain(..).rev().for_each(drop);
    }
}

impl Drop for Stations<'_> {
    /// When a run is cancelled, each span must end before the one around it.
    fn drop(&mut self) {
        self.stations.sort_by_key(|station| std::cmp::Reverse(station.serial));
        self.stations.iter_mut().for_each(Station::cancel);
    }
}
