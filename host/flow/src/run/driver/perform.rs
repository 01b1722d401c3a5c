//! Carries out one request of the machine. Every call, admission and confirmation goes to the dispatcher from here.

use std::sync::{Arc, LazyLock};

use greentic_catalog::{Answer, CHAT, CallContext, Catalog, Checkpoint, Failure, FailureKind, Outcome, Schema, boxed};
use greentic_chat::Extras;
use greentic_egress::Gate;
use greentic_facade::{Facade, Finder, Listing, Results};
use greentic_script::{Job, Scripts};
use greentic_store::State;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::Calls;
use super::model_calls::ModelTools;
use crate::check::{MAX_TOOLS, Toolbox};
use crate::model::{Agent, Call, Data, Script, invalid};
use crate::read::Flows;
use crate::run::machine::{Address, Evaluated, Evaluation, RAISE_TIMEOUT, Request, Response};

/// Bounds the costly evaluations of all runs together. Hundreds at once would starve the async threads of processor
/// time.
static EVALUATORS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(4 * std::thread::available_parallelism().map_or(1, usize::from)));

/// Everything that a pack's runs use to perform their requests.
#[derive(Clone)]
pub(in crate::run) struct Services {
    pub(in crate::run) flows: Flows,
    pub(in crate::run) catalog: Catalog,
    pub(in crate::run) agent_gate: Arc<Gate>,
    /// Applies the rules to each flow as a whole.
    pub(in crate::run) checkpoint: Checkpoint,
    /// Applies the rules to each agent as a whole.
    pub(in crate::run) agents: Checkpoint,
    pub(in crate::run) scripts: Option<Scripts>,
    pub(in crate::run) state: Option<State>,
    /// `results` and `finder` are shared by all runs, so that they outlast an agent's wait for an approval.
    pub(in crate::run) results: Results,
    pub(in crate::run) finder: Arc<Finder>,
}

/// A request, with all that is needed to carry it out.
pub(in crate::run) struct Errand<'f> {
    pub(in crate::run) from: Address,
    /// The number that identifies the request in a journal.
    pub(in crate::run) number: u32,
    pub(in crate::run) request: Request<'f>,
    pub(in crate::run) context: CallContext,
    pub(super) toolbox: Option<Arc<ModelTools>>,
}

pub(in crate::run) struct Done {
    pub(in crate::run) to: Address,
    pub(in crate::run) number: u32,
    pub(in crate::run) response: Response,
    pub(in crate::run) admitted: Option<Box<Admitted>>,
}

/// The context and tools that a flow or agent uses once the rules have admitted it.
pub(in crate::run) struct Admitted {
    pub(super) context: CallContext,
    pub(super) toolbox: Option<Arc<ModelTools>>,
}

impl Services {
    /// This future holds a call, which is the usual request. The other kinds of work are boxed, so that it stays small.
    #[boxed]
    pub(in crate::run) async fn perform<'a>(&'a self, errand: Errand<'a>, calls: &Calls) -> Done {
        let Errand { from, number, request, mut context, toolbox } = errand;
        let mut admitted = None;
        let response = match request {
            Request::Call { call, arguments, answer } => {
                Response::Called(self.call(call, arguments, answer, &mut context, calls).await)
            }
            Request::AdmitFlow { id, input } => {
                let context = Box::pin(admit(&self.checkpoint, id, input, &context)).await;
                Response::FlowAdmitted(context.map(|context| admitted = Some(Admitted { context, toolbox: None })))
            }
            Request::AdmitAgent { agent, input } => Response::AgentAdmitted(
                Box::pin(self.admit_agent(agent, input, &context, calls)).await.map(|(context, toolbox)| {
                    let tools = toolbox.described();
                    admitted = Some(Admitted { context, toolbox: Some(toolbox.into()) });
                    tools
                }),
            ),
            Request::Chat { agent, endpoint, body } => {
                let toolbox = toolbox.expect("an agent asks its model only after it has been admitted");
                Response::Replied(Box::pin(toolbox.ask(agent, &endpoint, &body, context, self)).await)
            }
            Request::ModelCall { call, waited } => {
                let toolbox = toolbox.expect("an agent makes calls only after it has been admitted");
                Response::Called(Box::pin(toolbox.call(&call, waited.as_deref(), &context, self, calls)).await)
            }
            Request::Script { script, input, waited } => {
                Response::Called(Box::pin(self.script_node(script, input, waited, context, calls)).await)
            }
            Request::Confirm { flow, text, token } => {
                Response::Confirmed(Box::pin(self.checkpoint.confirm(flow, &text, &token, &context)).await)
            }
            Request::State(request) => Response::State(Box::pin(self.state(*request, &context, calls)).await),
            Request::Timer(limit) => {
                tokio::time::sleep(limit).await;
                Response::Elapsed
            }
            Request::Evaluate(evaluation) => Response::Evaluated(self.evaluate(evaluation).await),
        };
        Done { to: from, number, response, admitted: admitted.map(Box::new) }
    }

    async fn call(
        &self,
        call: &Call,
        arguments: Data,
        answer: Option<Box<Answer>>,
        context: &mut CallContext,
        calls: &Calls,
    ) -> Result<Outcome, Failure> {
        let entry = call.entry(&self.catalog)?;
        let tool = call.tool(&entry.seen_by(&context.caller)).await?;
        (context.timeout, context.retry, context.answer) = (call.timeout, call.retry, answer.map(|answer| *answer));
        calls.make(entry, &tool, &*arguments.value()?, context).await.map_err(|failure| {
            let is_own_limit = call.timeout.is_some_and(|own| own < entry.policy.timeout);
            if failure.kind == FailureKind::Timeout && is_own_limit { failure.hint(RAISE_TIMEOUT) } else { failure }
        })
    }

    async fn admit_agent(
        &self,
        agent: &Agent,
        input: Option<Data>,
        context: &CallContext,
        calls: &Calls,
    ) -> Result<(CallContext, ModelTools), Failure> {
        let context = admit(&self.agents, CHAT, input, context).await?;
        let toolbox = Toolbox::of(agent, &self.catalog, &context).await?;
        // An outline is of no use without `read_result`, so a model with no room for that tool gets results whole.
        let has_room = agent.listing != Listing::Tools || toolbox.offered.len() < MAX_TOOLS;
        let results = calls.results_among(&self.results).with_limit(agent.max_result.filter(|_| has_room));
        let facade = Facade::new(agent.listing, results, self.finder.clone());
        let extras = Extras::new(agent.result.as_ref().map(Schema::value));
        Ok((context, ModelTools { toolbox, facade, extras }))
    }

    async fn script_node(
        &self,
        script: &Script,
        input: Data,
        waited: Option<String>,
        context: CallContext,
        calls: &Calls,
    ) -> Result<Outcome, Failure> {
        // The script enforces this timeout itself, so that its failure can list its writes.
        let own_deadline = script.timeout.map(|timeout| Instant::now() + timeout);
        let context = CallContext { deadline: context.deadline.into_iter().chain(own_deadline).min(), ..context };
        let (input, job) = (input.value()?, Job::new(&script.code, &self.catalog, context.caller.reader()));
        let job = Job { input: &input, waited: waited.as_deref(), echoes_log: true, ..job };
        self.run_script(job, &context, calls).await.map_err(|failure| {
            let is_own_limit =
                failure.kind == FailureKind::Timeout && own_deadline.is_some_and(|own| own <= Instant::now());
            if is_own_limit { failure.hint(RAISE_TIMEOUT) } else { failure }
        })
    }

    pub(super) async fn run_script(
        &self,
        job: Job<'_>,
        context: &CallContext,
        calls: &Calls,
    ) -> Result<Outcome, Failure> {
        let scripts = self.scripts.as_ref().ok_or_else(|| invalid("this runner was given no engine for scripts"))?;
        calls.count(true, scripts.run(job, context)).await
    }

    async fn evaluate(&self, evaluation: Evaluation) -> Evaluated {
        let (turn, flows) = (EVALUATORS.acquire().await, self.flows.clone());
        // The thread holds the permit, since it keeps running even if the run is cancelled.
        let evaluated = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            evaluation(&flows)
        });
        evaluated.await.unwrap_or_else(|_| Err(Failure::new(FailureKind::Trap, "its evaluation was interrupted")))
    }
}

async fn admit(
    checkpoint: &Checkpoint,
    name: &str,
    input: Option<Data>,
    context: &CallContext,
) -> Result<CallContext, Failure> {
    match input {
        Some(input) => checkpoint.enter(name, || input.into_value(), context).await,
        None => Ok(checkpoint.inside(name, context)),
    }
}
