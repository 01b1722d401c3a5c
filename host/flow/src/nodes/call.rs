//! `mcp.exec`, and every other way to write a call of one tool.

use std::sync::Arc;
use std::time::Duration;

use greentic_builtin::{DATA_TRANSFORM, FILE_READ, FILE_WRITE, HTTP_REQUEST, LOCAL};
use greentic_catalog::{Answer, CallContext, Catalog, Elicitation, Entry, Failure, FailureKind, Retry, Tool};
use greentic_document::name_list;
use serde_json::Map;

use super::limits::{RAISE_TIMEOUT, read_retry, read_timeout};
use crate::data::Data;
use crate::engine::Context;
use crate::flow::Flow;
use crate::mapping::Mapping;
use crate::question::{must_ask, sort_out};
use crate::reader::{Reader, Spot};
use crate::state::{Halt, Pause, Progress, Record, Resume, Scope};
use crate::{Question, Waiting};

/// The keys of `component.exec` that are not arguments.
const EXEC_KEYS: [&str; 5] = ["component", "operation", "op", "input", "config"];

pub(crate) struct Call {
    pub(crate) component: String,
    /// The same, to share with each summary.
    pub(crate) label: Arc<str>,
    /// Absent where the component has only one tool.
    pub(crate) action: Option<String>,
    pub(crate) arguments: Mapping,
    pub(crate) places: Places,
    /// Written as an MCP server, which a component of the same name must not hide.
    is_remote: bool,
    /// The key that an `mcp` node puts its result under.
    output_key: Option<String>,
    retry: Option<Retry>,
    timeout: Option<Duration>,
}

/// Where its parts stand in the document.
pub(crate) struct Places {
    pub(crate) component: String,
    pub(crate) action: String,
    pub(crate) arguments: String,
}

/// A name, and where it stands.
type Named<'a> = (&'a str, String);

impl Call {
    pub(super) fn read<'a>(reader: &mut Reader<'a>, kind: &'a str, at: &Spot<'a>, node: &Spot<'a>) -> Option<Self> {
        let (retry, timeout) = (read_retry(reader, node), read_timeout(reader, node));
        let here = |name: &'a str| (name, at.pointer.clone());
        let (component, action, arguments) = match kind {
            "mcp.exec" | "mcp" => {
                let keys = ["component", "server", "action", "tool", "args", "arguments", "output"];
                reader.keys(at, &keys)?;
                (name(reader, at, &keys[..2]), name(reader, at, &keys[2..4]), reader.optional(at, &keys[4..6]))
            }
            "component.exec" => {
                (name(reader, at, &["component"]), name(reader, at, &["operation", "op"]), at.get("input"))
            }
            HTTP_REQUEST | FILE_READ | FILE_WRITE => (Some(here(LOCAL)), Some(here(kind)), Some(at.clone())),
            _ if kind.starts_with("local.") => {
                (Some(here(LOCAL)), Some(here(&kind["local.".len()..])), Some(at.clone()))
            }
            _ => match kind.rsplit_once('.').filter(|_| !kind.starts_with("mcp:") && node.get("operation").is_none()) {
                Some((component, action)) => (Some(here(component)), Some(here(action)), Some(at.clone())),
                None => (Some(here(kind)), None, Some(at.clone())),
            },
        };
        let action = match (action, name(reader, node, &["operation"])) {
            (Some((inner, _)), Some((outer, _))) if inner != outer => {
                let message = format!("the operation is given as both `{inner}` and `{outer}`");
                return reader.fail("invalid-node", &node.get("operation")?, message, "keep one of them");
            }
            (inner, outer) => inner.or(outer),
        };
        let is_address = |(name, _): &Named<'_>| name.starts_with("mcp:");
        let (component, action) = match (component, action) {
            (None, action) if action.as_ref().is_some_and(is_address) => (action?, None),
            (None, _) => return reader.required(at, &[if kind == "mcp" { "server" } else { "component" }]).and(None),
            (Some(component), action) => (component, action),
        };
        let is_remote = kind == "mcp" || is_address(&component);
        let (component, action) = match component
            .0
            .strip_prefix("mcp:")
            .map(|address| (address, address.split_once('#')))
        {
            Some((_, Some(_))) if action.is_some() => {
                return reader.fail("invalid-node", at, "the tool is named twice", "`mcp:server#tool` needs no action");
            }
            Some((_, Some((server, tool)))) => ((server, component.1.clone()), Some((tool, component.1))),
            Some((server, None)) => ((server, component.1), action),
            None => (component, action),
        };
        let arguments = arguments.filter(|spot| !spot.value.is_null());
        let local_tool = action.as_ref().map(|(action, _)| *action).filter(|_| component.0 == LOCAL);
        let mut mapping = read_arguments(reader, local_tool, arguments.as_ref())?;
        if kind == "component.exec" {
            mapping = add_loose_arguments(reader, at, mapping)?;
        }
        Some(Self {
            component: component.0.to_owned(),
            label: component.0.into(),
            places: Places {
                action: action.as_ref().map_or(&component.1, |(_, pointer)| pointer).clone(),
                component: component.1,
                arguments: arguments.map_or_else(|| at.pointer.clone(), |spot| spot.pointer),
            },
            action: action.map(|(action, _)| action.to_owned()),
            arguments: mapping,
            is_remote,
            output_key: ["mcp.exec", "mcp"]
                .contains(&kind)
                .then(|| Some(name(reader, at, &["output"])?.0.to_owned()))
                .flatten(),
            retry,
            timeout,
        })
    }

    /// The secret that a built-in request names.
    pub(crate) fn secret(&self, flow: &Flow) -> Option<String> {
        let secret = self.arguments.known_at(&["auth", "secret"], &flow.parameters)?;
        secret.as_str().filter(|_| self.component == LOCAL).map(str::to_owned)
    }

    pub(crate) fn entry<'c>(&self, catalog: &'c Catalog) -> Result<&'c Arc<Entry>, Failure> {
        let server = self.is_remote.then(|| catalog.entries().filter(|entry| entry.name == self.component).last());
        server.flatten().map_or_else(|| catalog.entry(&self.component), Ok)
    }

    pub(crate) async fn tool(&self, entry: &Entry) -> Result<Arc<Tool>, Failure> {
        if let Some(action) = &self.action {
            return entry.tool(action).await;
        }
        match &entry.tools().await?[..] {
            [only] => Ok(only.clone()),
            tools => Err(Failure::new(
                FailureKind::NotFound,
                format!("the node does not say which tool of `{}` to call", entry.name),
            )
            .hint(format!("add `action:` with one of {}", name_list(tools.iter().map(|tool| tool.name.as_str()))))),
        }
    }

    pub(super) async fn run(
        &self,
        context: Context<'_>,
        scope: Scope<'_>,
        resume: Option<Resume>,
    ) -> Result<Record, Halt> {
        let (arguments, answer) = match resume {
            Some(Resume { pause: Pause { progress: Progress::Approval { arguments, answer }, .. }, .. }) => {
                (arguments, answer)
            }
            Some(resume) => answer(resume).map(|(arguments, answer)| (arguments, Some(answer)))?,
            None => (self.arguments.evaluate(scope)?, None),
        };
        let entry = self.entry(&context.turn.runner.catalog)?;
        let tool = self.tool(entry).await?;
        let (timeout, retry) = (self.timeout, self.retry);
        let options = CallContext { timeout, retry, convert_text: true, answer, ..context.call.nested(context.trace) };
        let called = context.turn.call(entry, &tool, &*arguments.value()?, &options).await;
        let mut outcome = called.map_err(|failure| match timeout {
            Some(own) if failure.kind == FailureKind::Timeout && own < entry.policy.timeout => {
                failure.hint(RAISE_TIMEOUT).into()
            }
            _ => Halt::of(failure, || Progress::Approval { arguments: arguments.clone(), answer: options.answer }),
        })?;
        if let Some(elicitation) = outcome.elicitation.take() {
            return Err(ask(&self.component, *elicitation, arguments));
        }
        let meta = (!outcome.meta.is_empty()).then(|| Data::of(std::mem::take(&mut outcome.meta)));
        let payload = Data::of(outcome.into_payload());
        let payload = Some(self.output_key.iter().fold(payload, |payload, key| Data::map([(key, payload)])));
        Ok(Record { payload, meta, error: None })
    }
}

/// Which tool runs is the flow's to say, never its input's.
fn name<'a>(reader: &mut Reader<'a>, at: &Spot<'a>, keys: &[&str]) -> Option<Named<'a>> {
    let spot = reader.optional(at, keys)?;
    let name = reader.text(&spot)?;
    if name.contains("{{") {
        reader.fail::<()>(
            "invalid-value",
            &spot,
            "this name cannot be a template",
            "choose between calls with `logic.switch`",
        );
    }
    Some((name, spot.pointer))
}

fn read_arguments<'a>(reader: &mut Reader<'a>, local_tool: Option<&str>, at: Option<&Spot<'a>>) -> Option<Mapping> {
    let Some(at) = at else { return Some(Mapping::empty()) };
    if local_tool == Some(DATA_TRANSFORM) {
        // The expression is taken as it is written, so that no input can become one.
        let expression = reader.required(at, &["expression"])?;
        let source = reader.scalar(&expression)?;
        crate::condition::compile(reader, &expression, &source)?;
        let mut entries =
            Mapping::read_entries(reader, at.entries().filter(|(key, _)| *key != "expression"))?.into_entries().ok()?;
        entries.push(("expression".to_owned(), Mapping::Constant(Data::of(source))));
        return Some(Mapping::Map(entries));
    }
    let mut mapping = Mapping::read(reader, at)?;
    if let (Some(HTTP_REQUEST), Mapping::Map(entries)) = (local_tool, &mut mapping)
        && let Some((_, Mapping::Template(url))) = entries.iter_mut().find(|(key, _)| key == "url")
    {
        url.treat_as_url();
    }
    if matches!(mapping, Mapping::List(_)) || mapping.constant().is_some_and(|constant| !constant.is_object()) {
        return reader.fail("invalid-value", at, "the arguments must be a map", "write `NAME: VALUE` for each");
    }
    Some(mapping)
}

/// `component.exec` also takes arguments beside `component`, and its `config` is one.
fn add_loose_arguments<'a>(reader: &mut Reader<'a>, at: &Spot<'a>, input: Mapping) -> Option<Mapping> {
    let is_argument = |(key, spot): &(&str, Spot<'_>)| match *key {
        "config" => spot.value.as_object().map_or(!spot.value.is_null(), |config| !config.is_empty()),
        _ => !EXEC_KEYS.contains(key),
    };
    let loose: Vec<_> = at.entries().filter(is_argument).collect();
    let Some((first, spot)) = loose.first().cloned() else { return Some(input) };
    let Ok(mut entries) = input.into_entries() else {
        return reader.fail(
            "invalid-value",
            &spot,
            format!("`{first}` cannot be added to this `input`"),
            "write `input` as a map",
        );
    };
    entries.extend(Mapping::read_entries(reader, loose.into_iter())?.into_entries().ok()?);
    Some(Mapping::Map(entries))
}

/// A tool never gets answers from the flow's input, or it could ask for any field of it.
fn ask(component: &str, elicitation: Elicitation, arguments: Data) -> Halt {
    let title = elicitation.title.map(|title| format!("{title}: ")).unwrap_or_default();
    let message = Some(format!("`{component}` asks: {title}{}", elicitation.message));
    let waiting = Waiting { message, questions: Question::from_schema(&elicitation.schema), ..Waiting::default() };
    Halt::pause(waiting, Progress::Call { arguments, state: elicitation.state, answers: Map::new() })
}

/// The arguments of the call that asked, and its answer once that is complete.
fn answer(Resume { pause: Pause { waiting, progress }, reply }: Resume) -> Result<(Data, Answer), Halt> {
    let Progress::Call { arguments, state, mut answers } = progress else {
        return Err(crate::saved::mismatch().into());
    };
    let (accepted, questions) = sort_out(waiting.questions.iter(), |id| reply.get(id).cloned());
    answers.extend(accepted);
    if must_ask(&questions) {
        return Err(Halt::pause(Waiting { questions, ..waiting }, Progress::Call { arguments, state, answers }));
    }
    answers.extend(questions.into_iter().map(|question| (question.id, question.schema["default"].clone())));
    answers.retain(|_, answer| !answer.is_null());
    Ok((arguments, Answer { values: answers, state }))
}
