//! `agent`: a model that may call the tools that the node names, round after round, until it has a reply.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use greentic_catalog::{
    AGENT, CHAT, CallContext, Catalog, End, Entry, Failure, FailureKind, Filter, Listed, Retry, Start, qualified_name,
};
use greentic_document::did_you_mean;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::chat::{Model, Reply, ToolCall};
use super::limits::{read_retry, read_timeout, within};
use crate::data::Data;
use crate::engine::Context;
use crate::mapping::Mapping;
use crate::reader::{Reader, Spot};
use crate::run::over_limit;
use crate::state::{Halt, Progress, Record, Resume, Scope, invalid};

/// In events, the tool of [`AGENT`] that stands for a call that could not be made. Its arguments are the `name` and
/// `arguments` that the model gave: the model's own text must not become a label of metrics.
pub const INVALID_CALL: &str = "invalid_call";

const DEFAULT_ROUNDS: u64 = 8;
const MAX_ROUNDS: u64 = 64;

/// The most that OpenAI's endpoint takes.
const MAX_TOOLS: usize = 128;

const PARALLEL_CALLS: usize = 8;

/// Of one tool's result, as the model sees it. More would fill its context.
const MAX_RESULT_BYTES: usize = 64 << 10;

/// The fields of a request that the node sets itself.
const OWN_FIELDS: [&str; 5] = ["model", "messages", "tools", "stream", "n"];

pub(crate) struct Agent {
    endpoint: Mapping,
    model: Mapping,
    instructions: Option<Mapping>,
    prompt: Mapping,
    options: Mapping,
    pub(crate) secret: Option<String>,
    include: Vec<String>,
    filter: Filter,
    pub(crate) tools_pointer: String,
    max_rounds: u32,
    retry: Option<Retry>,
    timeout: Option<Duration>,
}

impl Agent {
    pub(super) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>, node: &Spot<'a>) -> Option<Self> {
        reader
            .keys(at, &["endpoint", "model", "secret", "instructions", "prompt", "tools", "max_rounds", "options"])?;
        let mut required = |key| reader.required(at, &[key]).and_then(|spot| Mapping::read(reader, &spot));
        let (endpoint, model, prompt) = (required("endpoint"), required("model"), required("prompt"));
        let mut optional = |key| at.get(key).and_then(|spot| Mapping::read(reader, &spot));
        let (instructions, options) = (optional("instructions"), optional("options"));
        if let Some(options) = at.get("options") {
            if !options.value.is_object() {
                reader.fail::<()>("invalid-value", &options, "this must be a map", "write `options: {temperature: 0}`");
            }
            for (key, spot) in options.entries().filter(|(key, _)| OWN_FIELDS.contains(key)) {
                reader.fail::<()>("unsupported-key", &spot, format!("the node sets `{key}` itself"), "remove it");
            }
        }
        let tools = at.get("tools");
        let (include, exclude) = match &tools {
            Some(spot) if spot.value.is_object() => {
                reader.keys(spot, &["include", "exclude"])?;
                (reader.required(spot, &["include"]), spot.get("exclude"))
            }
            list => (list.clone(), None),
        };
        let mut globs =
            |spot: Option<Spot<'_>>| spot.and_then(|spot| reader.typed::<Vec<String>>(&spot)).unwrap_or_default();
        let (include, exclude) = (globs(include), globs(exclude));
        let tools = tools.unwrap_or_else(|| at.clone());
        let filter = Filter::new(&include, &exclude).map_or_else(
            |failure| reader.fail("invalid-value", &tools, failure.message, failure.hint.unwrap_or_default()),
            Some,
        );
        Some(Self {
            secret: at.get("secret").and_then(|spot| reader.text(&spot)).map(str::to_owned),
            max_rounds: at
                .get("max_rounds")
                .and_then(|spot| reader.count(&spot, 1, MAX_ROUNDS))
                .unwrap_or(DEFAULT_ROUNDS) as u32,
            retry: read_retry(reader, node),
            timeout: read_timeout(reader, node),
            endpoint: endpoint?,
            model: model?,
            instructions,
            prompt: prompt?,
            options: options.unwrap_or_else(Mapping::empty),
            include,
            filter: filter?,
            tools_pointer: tools.pointer,
        })
    }

    pub(crate) fn has_tools(&self) -> bool {
        !self.include.is_empty()
    }

    /// The entries that its patterns may match. One that starts `source__` leaves the other sources unloaded.
    pub(crate) fn sources<'c>(&self, catalog: &'c Catalog) -> impl Iterator<Item = &'c Arc<Entry>> {
        let start = |entry: &Entry| qualified_name(&entry.prefix, "");
        let names_a_source = move |glob: &String| catalog.entries().any(|entry| glob.starts_with(&start(entry)));
        let may_match = move |glob: &String, entry: &Entry| glob.starts_with(&start(entry)) || !names_a_source(glob);
        catalog.entries().filter(move |entry| self.include.iter().any(|glob| may_match(glob, entry)))
    }

    /// What the model is offered. A pattern that matches nothing is an error, since it is nearly always a slip.
    pub(crate) async fn tools(&self, catalog: &Catalog, context: &CallContext) -> Result<Vec<Listed>, Failure> {
        let listing = Catalog::new(self.sources(catalog).cloned()).list_for(context).await;
        for glob in &self.include {
            let filter = Filter::new(std::slice::from_ref(glob), &[])?;
            let mut matches = false;
            for entry in self.sources(catalog) {
                matches = matches
                    || entry.tools().await.is_ok_and(|tools| tools.iter().any(|tool| filter.allows(entry, tool)));
            }
            if !matches {
                let unknown = Failure::new(FailureKind::NotFound, format!("`{glob}` matches no tool"));
                let names = listing.tools.iter().map(|listed| listed.name.as_str());
                return Err(listing
                    .problems
                    .first()
                    .cloned()
                    .unwrap_or_else(|| unknown.hint(did_you_mean(glob, names))));
            }
        }
        let tools: Vec<_> =
            listing.tools.into_iter().filter(|listed| self.filter.allows(&listed.entry, &listed.tool)).collect();
        if tools.len() > MAX_TOOLS {
            return Err(over_limit(
                format!("it names {} tools, and the limit is {MAX_TOOLS}", tools.len()),
                "narrow `tools`",
            ));
        }
        Ok(tools)
    }

    pub(super) async fn run(
        &self,
        context: Context<'_>,
        scope: Scope<'_>,
        resume: Option<Resume>,
    ) -> Result<Record, Halt> {
        let mut conversation = match resume.map(|resume| resume.pause.progress) {
            Some(Progress::Agent(conversation)) => conversation,
            _ => Box::new(self.open(scope)?),
        };
        let result = within(self.timeout, self.converse(context, &mut conversation)).await;
        result.map_err(|failure| Halt::of(failure, || Progress::Agent(conversation)))
    }

    fn open(&self, scope: Scope<'_>) -> Result<Conversation, Failure> {
        let text = |mapping: &Mapping| Ok::<_, Failure>(mapping.evaluate(scope)?.text()?.into_owned());
        let (model, endpoint, prompt) = (text(&self.model)?, text(&self.endpoint)?, text(&self.prompt)?);
        let instructions = self.instructions.as_ref().map(text).transpose()?;
        let system = instructions.iter().map(|text| json!({"role": "system", "content": text}));
        let messages = system.chain([json!({"role": "user", "content": prompt})]).collect();
        let mut request = self.options.evaluate(scope)?.into_value()?;
        request.as_object_mut().ok_or_else(|| invalid("`options` must be a map"))?.extend([
            ("model".to_owned(), model.as_str().into()),
            ("stream".to_owned(), true.into()),
            ("messages".to_owned(), messages),
        ]);
        let unjudged =
            Some(json!({"endpoint": endpoint, "model": model, "instructions": instructions, "prompt": prompt}));
        Ok(Conversation { endpoint, model, unjudged, request, number: 1, log: Vec::new(), unanswered: None })
    }

    async fn converse(&self, context: Context<'_>, conversation: &mut Conversation) -> Result<Record, Failure> {
        let (runner, outer) = (context.turn.runner, context.call.nested(context.trace));
        let model = Model::new(runner.agent_gate.clone(), &conversation.endpoint, self.secret.clone())?;
        let call = match &conversation.unjudged {
            Some(input) => runner.agent_checkpoint.enter(CHAT, || Ok(input.clone()), &outer).await?,
            None => runner.agent_checkpoint.inside(CHAT, &outer),
        };
        conversation.unjudged = None;
        let tools = self.tools(&runner.catalog, &call).await?;
        if !tools.is_empty() {
            conversation.request["tools"] = tools.iter().map(describe).collect();
        }
        loop {
            let number = conversation.number;
            let span = context.trace.span(Start::Round { number, model: &conversation.model });
            let round =
                Round { context: Context { trace: span.trace(), call: &call, ..context }, agent: self, tools: &tools };
            let result = round.run(&model, conversation).await;
            span.end(result.as_ref().err().filter(|failure| failure.approval.is_none()).map_or(End::Done, End::Failed));
            if let Some(Reply { text, finish_reason, .. }) = result? {
                let meta = json!({"rounds": number, "finish_reason": finish_reason, "tool_calls": conversation.log});
                return Ok(Record { meta: Some(Data::of(meta)), ..Record::of(Data::of(json!({"text": text}))) });
            }
            conversation.number += 1;
        }
    }

    fn out_of_rounds(&self) -> Failure {
        let message = format!("the model still calls tools after {} rounds", self.max_rounds);
        over_limit(message, "raise `max_rounds`, or say in the instructions when to stop")
    }
}

fn describe(listed: &Listed) -> Value {
    let mut parameters = listed.tool.input_schema.value().clone();
    // OpenAI refuses an object schema without it.
    parameters.as_object_mut().map(|schema| schema.entry("properties").or_insert(Map::new().into()));
    json!({"type": "function", "function": {"name": listed.name, "description": listed.tool.description, "parameters": parameters}})
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Conversation {
    endpoint: String,
    model: String,
    /// What rules see as the agent's arguments, until it has been admitted.
    unjudged: Option<Value>,
    request: Value,
    number: u32,
    log: Vec<Value>,
    /// The model's latest reply, with the result of each of its calls that has finished.
    unanswered: Option<(Reply, Vec<Option<Told>>)>,
}

type Told = Result<String, String>;

struct Round<'a> {
    context: Context<'a>,
    agent: &'a Agent,
    tools: &'a [Listed],
}

impl Round<'_> {
    /// Gives the reply if it is the last. Otherwise it runs the calls, and adds them to the conversation.
    async fn run(&self, model: &Model, conversation: &mut Conversation) -> Result<Option<Reply>, Failure> {
        let (Context { turn, call, trace, .. }, agent) = (self.context, self.agent);
        turn.step().await?;
        let (mut reply, mut results) = match conversation.unanswered.take() {
            Some(unanswered) => unanswered,
            None => {
                let (checkpoint, context) = (&turn.runner.agent_checkpoint, call.nested(trace));
                (model.complete(&conversation.request, agent.retry, checkpoint, &context).await?, Vec::new())
            }
        };
        if reply.calls.is_empty() {
            return Ok(Some(reply));
        }
        // The model would never see their results.
        if conversation.number >= agent.max_rounds {
            return Err(agent.out_of_rounds());
        }
        for (position, call) in reply.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
            call.id = format!("call_{}_{position}", conversation.number);
        }
        results.resize(reply.calls.len(), None);
        let open = reply.calls.iter().zip(&mut results).filter(|(_, result)| result.is_none());
        let running: Vec<_> = open.map(|(call, result)| self.settle(call, result)).collect();
        let waits: Vec<_> = futures::stream::iter(running).buffered(PARALLEL_CALLS).collect().await;
        if let Some(failure) = waits.into_iter().flatten().next() {
            conversation.unanswered = Some((reply, results));
            return Err(failure);
        }
        let mut messages = vec![reply.to_message()];
        for (call, result) in reply.calls.iter().zip(results.into_iter().flatten()) {
            conversation.log.push(json!({"name": call.name, "input": call.parsed().ok(), "ok": result.is_ok()}));
            messages
                .push(json!({"role": "tool", "tool_call_id": call.id, "content": result.unwrap_or_else(|told| told)}));
        }
        conversation.request["messages"].as_array_mut().into_iter().for_each(|earlier| earlier.append(&mut messages));
        Ok(None)
    }

    /// Gives the failure of a call that waits for an approval.
    async fn settle(&self, call: &ToolCall, result: &mut Option<Told>) -> Option<Failure> {
        *result = Some(match self.call(call).await {
            Ok(text) => Ok(shorten(text)),
            Err(failure) if failure.approval.is_some() => return Some(failure),
            Err(failure) => {
                let Failure { message, hint, .. } = failure.for_reader(greentic_catalog::Reader::RemoteClient);
                Err(shorten(format!("Error: {message}{}", hint.map(|hint| format!(" ({hint})")).unwrap_or_default())))
            }
        });
        None
    }

    async fn call(&self, call: &ToolCall) -> Result<String, Failure> {
        let (turn, trace) = (self.context.turn, self.context.trace);
        let options = CallContext { convert_text: true, ..self.context.call.nested(trace) };
        let mut listed = self.tools.iter().find(|listed| listed.name == call.name).cloned();
        if listed.is_none() {
            // A tool that the rules deny is not offered. Its call still goes to the dispatcher, to be denied and audited.
            let sources = Catalog::new(self.agent.sources(&turn.runner.catalog).cloned());
            listed = sources.find_for(&call.name, &options).await.ok().filter(|Listed { entry, tool, .. }| {
                self.agent.filter.allows(entry, tool) && !entry.may_use(tool, &options)
            });
        }
        let listed = listed.ok_or_else(|| {
            let unknown = Failure::new(FailureKind::NotFound, format!("there is no tool `{}`", call.name));
            unknown.hint(did_you_mean(&call.name, self.tools.iter().map(|listed| listed.name.as_str())))
        });
        let arguments = call.parsed().map_err(|cause| invalid(format!("the arguments are not valid JSON: {cause}")));
        let (listed, arguments) = listed.and_then(|listed| Ok((listed, arguments?))).inspect_err(|failure| {
            let arguments = json!({"name": call.name, "arguments": call.arguments});
            trace
                .span(Start::Call { source: AGENT, tool: INVALID_CALL, arguments: &arguments, schema: None })
                .end(End::Failed(failure));
        })?;
        let outcome = turn.call(&listed.entry, &listed.tool, &arguments, &options).await?;
        if let Some(elicitation) = &outcome.elicitation {
            return Err(invalid(format!("the tool needs an answer from the user first: {}", elicitation.message)));
        }
        Ok(Data::of(outcome.into_payload()).text()?.into_owned())
    }
}

fn shorten(mut content: String) -> String {
    let size = content.len();
    if size > MAX_RESULT_BYTES {
        content.truncate(content.floor_char_boundary(MAX_RESULT_BYTES));
        content += &format!("\n[cut short: the whole result has {size} bytes]");
    }
    content
}
