//! The nodes that turn to a person: `qa.process`, `session.wait` and `confirm`.

use std::sync::Arc;

use greentic_catalog::Failure;

use super::step::Step;
use super::task::{Halt, Message, Site};
use super::{Request, Response};
use crate::model::{Ask, Confirm, Data, Origin, Question, Template, Wait, must_ask, sort_out};
use crate::run::Waiting;
use crate::run::evaluate::{Scope, in_input};
use crate::run::frame::Record;
use crate::run::pause::{Progress, Resume};

/// Gives the answers of a `qa.process` node, or pauses for those that the input lacks.
pub(super) fn ask<'f>(
    ask: &Arc<Ask>,
    site: &mut Site<'f>,
    resume: Option<Box<Resume>>,
    is_resumed: bool,
    step: &mut Step<'_, 'f>,
) -> Result<Data, Halt> {
    let frame = site.frame_mut();
    if let Some(mut reply) = resume.map(|resume| resume.reply) {
        // An answer may not rewrite input that earlier nodes have already acted on.
        let is_asked = |id: &String| ask.questions().any(|question| question.id == *id);
        reply.retain(|id, _| is_asked(id) || in_input(&frame.input, &[id]).is_none());
        frame.receive(reply);
    }
    if ask.questions.is_empty() {
        let ask = ask.clone();
        let welcome = step.evaluate(site, move |scope| wording(&ask.welcome, scope))?;
        return Ok(Data::map(welcome.map(|text| ("text", Data::of(text).with_origin(Origin::Author)))));
    }
    let given = |id: &str| in_input(&frame.input, &[id]).filter(|_| !frame.answered.contains(id))?.into_value().ok();
    let (mut answers, open) = sort_out(ask.questions(), given);
    if must_ask(&open) || step.shared.audience.is_attended && !is_resumed && answers.is_empty() {
        let ask = ask.clone();
        return Err(Halt::pause(step.evaluate(site, move |scope| put_questions(&ask, &open, scope))?, Progress::Input));
    }
    let payload = Data::map(ask.questions().map(|Question { id, schema, .. }| {
        // A sub-flow's input can answer a question with what a tool returned.
        let origin = Data::origin_of(&in_input(&frame.input, &[id])).max(Origin::Person);
        (id, Data::of(answers.remove(id).unwrap_or_else(|| schema["default"].clone())).with_origin(origin))
    }));
    frame.answered.extend(ask.questions().map(|question| question.id.clone()));
    frame.add_input(payload.entries());
    Ok(payload)
}

/// The `open` questions with their prompts filled in.
fn put_questions(ask: &Ask, open: &[Question], scope: Scope<'_>) -> Result<Waiting, Failure> {
    let mut questions = open.to_vec();
    for (written, prompt) in &ask.questions {
        if let Some(question) = questions.iter_mut().find(|question| question.id == written.id) {
            question.prompt = prompt.render(scope, None)?;
        }
    }
    Ok(Waiting { message: wording(&ask.welcome, scope)?, questions, ..Waiting::default() })
}

fn wording(template: &Option<Template>, scope: Scope<'_>) -> Result<Option<String>, Failure> {
    template.as_ref().map(|template| template.render(scope, None)).transpose()
}

/// Pauses a `session.wait` node, and gives the new input when it is resumed.
pub(super) fn wait<'f>(
    wait: &Arc<Wait>,
    site: &mut Site<'f>,
    resume: Option<Box<Resume>>,
    step: &mut Step<'_, 'f>,
) -> Result<Data, Halt> {
    let Some(resume) = resume else {
        let wait = wait.clone();
        let message = step.evaluate(site, move |scope| wording(&wait.reason, scope))?;
        return Err(Halt::pause(Waiting { message, ..Waiting::default() }, Progress::Input));
    };
    site.frame_mut().receive(resume.reply);
    Ok(site.frame.response.clone())
}

/// It never looks at a reply. Only the dispatcher knows whether a person has said yes.
pub(super) struct ConfirmTask<'f> {
    confirm: &'f Arc<Confirm>,
    site: Site<'f>,
    /// The text and the token, once they have been asked with.
    asked: Option<(String, String)>,
}

impl<'f> ConfirmTask<'f> {
    pub(super) fn new(confirm: &'f Arc<Confirm>, site: Site<'f>, resume: Option<Box<Resume>>) -> Self {
        let asked = match resume.map(|resume| resume.pause.progress) {
            Some(Progress::Confirm { text, token }) => Some((text, token)),
            _ => None,
        };
        Self { confirm, site, asked }
    }

    pub(super) fn advance(&mut self, message: Message, step: &mut Step<'_, 'f>) -> Result<Record, Halt> {
        let confirm = self.confirm.clone();
        let (text, token) = match self.asked.take() {
            Some(asked) => asked,
            None => (step.evaluate(&self.site, move |scope| confirm.text.render(scope, None))?, step.token()),
        };
        if let Message::Response(_, Response::Confirmed(ruling)) = message {
            ruling.map_err(|failure| Halt::refused(failure, || Progress::Confirm { text, token }))?;
            return Ok(Record::default());
        }
        self.asked = Some((text.clone(), token.clone()));
        step.request(0, Request::Confirm { flow: &self.site.flow.id, text, token });
        Err(Halt::Pending)
    }
}
