//! `flow.call`.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use greentic_catalog::{Failure, FailureKind};
use greentic_document::did_you_mean;

use super::limits::{read_timeout, within};
use crate::Flows;
use crate::engine::{Context, run_flow};
use crate::flow::Flow;
use crate::mapping::Mapping;
use crate::reader::{Reader, Spot};
use crate::run::over_limit;
use crate::state::{Frame, Halt, Progress, Record, Resume, Scope};

/// As in Greentic.
const MAX_DEPTH: usize = 16;

pub(crate) struct Subflow {
    id: Mapping,
    written: String,
    pub(crate) pointer: String,
    input: Mapping,
    timeout: Option<Duration>,
}

impl Subflow {
    pub(super) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>, node: &Spot<'a>) -> Option<Self> {
        reader.keys(at, &["flow_id", "flow", "input"])?;
        let input = at.get("input").map_or(Some(Mapping::empty()), |spot| Mapping::read(reader, &spot));
        let id = reader.required(at, &["flow_id", "flow"])?;
        let (written, timeout) = (reader.text(&id)?.to_owned(), read_timeout(reader, node));
        Some(Self { id: Mapping::read(reader, &id)?, written, pointer: id.pointer, input: input?, timeout })
    }

    fn fixed_id(&self, flow: &Flow) -> Option<String> {
        self.id.known(&flow.parameters)?.as_str().map(str::to_owned)
    }

    pub(crate) fn name(&self, flow: &Flow) -> String {
        self.fixed_id(flow).unwrap_or_else(|| self.written.clone())
    }

    /// The flows that it may turn out to call.
    pub(crate) fn candidates<'f>(&self, flow: &Flow, flows: &'f Flows) -> Vec<&'f str> {
        let (fixed, prefix) =
            (self.fixed_id(flow), if let Mapping::Template(id) = &self.id { id.prefix() } else { "" });
        flows.ids().filter(|id| fixed.as_ref().map_or(id.starts_with(prefix), |fixed| fixed == id)).collect()
    }

    /// Boxed, since flows call flows.
    pub(super) fn run<'a>(
        &'a self,
        context: Context<'a>,
        scope: Scope<'a>,
        resume: Option<Resume>,
    ) -> BoxFuture<'a, Result<Record, Halt>> {
        within(self.timeout, async move {
            if context.depth == MAX_DEPTH {
                let message = format!("flows call each other more than {MAX_DEPTH} deep");
                return Err(over_limit(message, "give the recursion a way out").into());
            }
            let flows = &context.turn.runner.flows;
            let (mut frame, resume) = match resume.map(|resume| (resume.pause.progress, resume.reply)) {
                Some((Progress::Flow { frame, inner }, reply)) => (frame, Some(Resume { pause: *inner, reply })),
                _ => (Box::new(self.enter(flows, scope)?), None),
            };
            let flow = flows.get(&frame.flow).map_err(Failure::from)?;
            if resume.is_some() && !frame.fits(flow) {
                return Err(crate::saved::mismatch().into());
            }
            match run_flow(Context { depth: context.depth + 1, ..context }, flow, &mut frame, resume, None).await {
                Ok(result) => Ok(Record::of(result)),
                Err(Halt::Paused(mut inner)) => {
                    let waiting = inner.hand_up(frame.emitted.get(frame.shown..).unwrap_or_default())?;
                    frame.shown = frame.emitted.len();
                    Err(Halt::pause(waiting, Progress::Flow { frame, inner }))
                }
                Err(failed) => Err(failed),
            }
        })
        .boxed()
    }

    fn enter(&self, flows: &Flows, scope: Scope<'_>) -> Result<Frame, Failure> {
        let id = self.id.evaluate(scope)?;
        let id = id.text()?;
        if flows.parsed(&id).is_none() {
            let unknown = Failure::new(FailureKind::NotFound, format!("there is no flow `{id}`"));
            return Err(unknown.hint(did_you_mean(&id, self.candidates(scope.flow, flows))));
        }
        let flow = flows.get(&id)?;
        Ok(Frame::new(flow, flow.start, self.input.evaluate(scope)?))
    }
}
