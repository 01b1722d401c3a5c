//! `qa.process`, `session.wait` and `confirm`.

use greentic_document::did_you_mean;
use serde_json::{Value, json};

use crate::data::Data;
use crate::engine::Context;
use crate::flow::Flow;
use crate::question::{must_ask, sort_out};
use crate::reader::{Reader, Setting, Spot};
use crate::reference::in_input;
use crate::state::{Frame, Halt, Progress, Resume, Scope};
use crate::template::Template;
use crate::{Question, Waiting};

/// With the JSON type of each.
const ANSWER_TYPES: [(&str, &str); 5] =
    [("text", "string"), ("string", "string"), ("number", "number"), ("integer", "integer"), ("boolean", "boolean")];

pub(crate) struct Ask {
    welcome: Option<Template>,
    /// Each with its prompt.
    questions: Vec<(Question, Template)>,
}

pub(crate) struct Wait {
    reason: Option<Template>,
}

pub(crate) struct Confirm {
    text: Template,
}

fn read_wording<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Template> {
    let text = reader.scalar(at)?;
    Template::read(reader, at, &text, Setting::Plain)
}

impl Ask {
    pub(super) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        reader.keys(at, &["welcome", "questions"])?;
        let welcome = at.get("welcome").and_then(|spot| read_wording(reader, &spot));
        let mut questions: Vec<(Question, Template)> = Vec::new();
        let Some(list) = at.get("questions") else { return Some(Self { welcome, questions }) };
        if !list.value.is_array() {
            return reader.fail("invalid-value", &list, "`questions` must be a list", "start each with `- id: NAME`");
        }
        let mut ids = std::collections::HashSet::new();
        for spot in list.items() {
            let Some(question) = read_question(reader, &spot) else { continue };
            if !ids.insert(question.0.id.clone()) {
                reader.fail::<()>(
                    "invalid-value",
                    &spot,
                    format!("`{}` is asked twice", question.0.id),
                    "give it another id",
                );
            }
            questions.push(question);
        }
        Some(Self { welcome, questions })
    }

    pub(super) fn questions(&self) -> impl Iterator<Item = &Question> {
        self.questions.iter().map(|(question, _)| question)
    }

    pub(super) fn run(
        &self,
        flow: &Flow,
        frame: &mut Frame,
        resume: Option<Resume>,
        is_attended: bool,
    ) -> Result<Data, Halt> {
        let is_first_visit = resume.is_none();
        if let Some(Resume { mut reply, .. }) = resume {
            // An answer may not rewrite input that earlier nodes have already acted on.
            let is_asked = |id: &String| self.questions().any(|question| question.id == *id);
            reply.retain(|id, _| is_asked(id) || in_input(&frame.input, &[id]).is_none());
            frame.receive(reply);
        }
        let given =
            |id: &str| in_input(&frame.input, &[id]).filter(|_| !frame.answered.contains(id))?.into_value().ok();
        let (mut answers, mut open) = sort_out(self.questions(), given);
        let scope = Scope::new(flow, frame);
        let welcome = || self.welcome.as_ref().map(|welcome| welcome.render(scope, None)).transpose();
        if self.questions.is_empty() {
            return Ok(Data::map(welcome()?.map(|text| ("text", Data::of(text)))));
        }
        if must_ask(&open) || is_attended && is_first_visit && answers.is_empty() {
            for (written, prompt) in &self.questions {
                if let Some(question) = open.iter_mut().find(|question| question.id == written.id) {
                    question.prompt = prompt.render(scope, None)?;
                }
            }
            return Err(Halt::pause(
                Waiting { message: welcome()?, questions: open, ..Waiting::default() },
                Progress::Input,
            ));
        }
        let mut answer =
            |question: &Question| answers.remove(&question.id).unwrap_or_else(|| question.schema["default"].clone());
        let payload =
            Data::of(self.questions().map(|question| (question.id.clone(), answer(question))).collect::<Value>());
        frame.answered.extend(self.questions().map(|question| question.id.clone()));
        frame.add_input(payload.entries());
        Ok(payload)
    }
}

fn read_question<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<(Question, Template)> {
    reader.keys(at, &["id", "prompt", "answer_type", "choices", "default", "max_words", "optional"])?;
    let id = reader.required(at, &["id"]).and_then(|spot| reader.scalar(&spot));
    let prompt = reader.required(at, &["prompt"])?;
    let mut schema = json!({"type": "string"});
    if let Some(spot) = at.get("answer_type") {
        let name = reader.text(&spot)?;
        let Some((_, kind)) = ANSWER_TYPES.iter().find(|(known, _)| *known == name) else {
            let fix = did_you_mean(name, ANSWER_TYPES.map(|(known, _)| known));
            return reader.fail("invalid-value", &spot, format!("unknown type of answer `{name}`"), fix);
        };
        schema["type"] = (*kind).into();
    }
    let mut question = Question {
        id: id?,
        prompt: reader.scalar(&prompt)?,
        schema,
        optional: at.get("optional").and_then(|spot| reader.typed(&spot)).unwrap_or(false),
        max_words: at
            .get("max_words")
            .and_then(|spot| reader.count(&spot, 1, u32::MAX.into()))
            .map(|most| most as usize),
        problem: None,
    };
    let as_answer = |reader: &mut Reader<'a>, question: &Question, spot: &Spot<'a>| {
        let typed = reader.scalar(spot)?.into();
        let accepted = question.accept(&typed).or_else(|problem| if typed == "" { Ok(typed) } else { Err(problem) });
        accepted.map_or_else(
            |problem| reader.fail("invalid-value", spot, "this is not an answer to the question", problem),
            Some,
        )
    };
    if let Some(list) = at.get("choices") {
        let choices: Vec<_> = list.items().filter_map(|spot| as_answer(reader, &question, &spot)).collect();
        if choices.is_empty() {
            return reader.fail(
                "invalid-value",
                &list,
                "there is nothing to choose",
                "write `choices: [first, second]`",
            );
        }
        question.schema["enum"] = choices.into();
    }
    if let Some(spot) = at.get("default") {
        question.schema["default"] = as_answer(reader, &question, &spot)?;
    }
    Some((question, read_wording(reader, &prompt)?))
}

impl Wait {
    pub(super) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        let reason = match at.value {
            Value::String(_) => Some(at.clone()),
            _ => reader.keys(at, &["reason"]).map(|()| at.get("reason"))?,
        };
        Some(Self { reason: reason.and_then(|spot| read_wording(reader, &spot)) })
    }

    pub(super) fn run(&self, flow: &Flow, frame: &mut Frame, resume: Option<Resume>) -> Result<Data, Halt> {
        let Some(resume) = resume else {
            let message =
                self.reason.as_ref().map(|reason| reason.render(Scope::new(flow, frame), None)).transpose()?;
            return Err(Halt::pause(Waiting { message, ..Waiting::default() }, Progress::Input));
        };
        frame.receive(resume.reply);
        Ok(frame.response.clone())
    }
}

impl Confirm {
    pub(super) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        let Some(text) = at.value.as_str().filter(|text| !text.trim().is_empty()) else {
            let fix = "write `confirm: \"Delete {{in.name}}?\"`";
            return reader.fail("invalid-value", at, "`confirm` takes the text of its question", fix);
        };
        Some(Self { text: Template::read(reader, at, text, Setting::Plain)? })
    }

    pub(super) async fn run(&self, context: Context<'_>, scope: Scope<'_>, resume: Option<Resume>) -> Result<(), Halt> {
        let (text, token) = match resume.map(|resume| resume.pause.progress) {
            Some(Progress::Confirm { text, token }) => (text, token),
            _ => (self.text.render(scope, None)?, format!("{:032x}", rand::random::<u128>())),
        };
        let (checkpoint, call) = (&context.turn.runner.checkpoint, context.call.nested(context.trace));
        let confirmed = checkpoint.confirm(&scope.flow.id, &text, &token, &call).await;
        confirmed.map_err(|failure| Halt::of(failure, || Progress::Confirm { text, token }))
    }
}
