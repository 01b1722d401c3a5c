//! A tool's questions. An older client is asked while its call waits. A stateless one gets the question as a result,
//! with sealed state, and calls again.

use std::time::Duration;

use greentic_catalog::{Answer, CallContext, Elicitation, Failure, FailureKind, Listed, Schema, safe_name};
use rmcp::model::{ElicitResult, ElicitationAction, ErrorCode, ErrorData, RequestId};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Server;
use super::request::{Extras, Reply, Request};
use super::result::tool_reply;
use crate::protocol::{self, Waiting};

/// A person has to read the question and may have to look something up.
pub(super) const TIME_TO_ANSWER: Duration = Duration::from_secs(15 * 60);

/// Questions that clients have yet to answer, by the id that they were sent under. An error arrives as `None`.
pub(super) type Questions = Waiting<RequestId, oneshot::Sender<Option<Box<RawValue>>>>;

impl Server {
    /// Goes on from the `question` that a call ended in, or else from the one in the request's state.
    pub(super) async fn converse(
        &self,
        request: &Request<'_>,
        listed: &Listed,
        arguments: &Value,
        mut options: CallContext,
        question: Option<Box<Elicitation>>,
    ) -> Result<Reply, ErrorData> {
        let call = identify(request, listed, arguments);
        let mut question = match question {
            Some(question) => question,
            None => self.sealer.open(request.text("requestState")?, &call).ok_or_else(|| {
                let message = "`requestState` has expired, was changed or belongs to another call; call again without \
                               it\nhint: replicas need the same --state-key";
                ErrorData::invalid_params(message, None)
            })?,
        };
        let (mut responses, mut state) =
            (Some(&request.params["inputResponses"]), request.params["requestState"].as_str());
        loop {
            let response = if request.terms.is_stateless() {
                // They answer one round: a tool that asks the same thing again is asking the user again.
                match responses.take().and_then(|given| ElicitResult::deserialize(&given[key(&question)]).ok()) {
                    Some(response) => Ok(response),
                    None => return self.input_required(request, &question, &call),
                }
            } else {
                self.ask(request, &question).await
            };
            let result = match response.and_then(|response| accepted(*question, response)) {
                Ok(_) if state.take().is_some_and(|state| !self.sealer.spend(state)) => {
                    return Err(ErrorData::invalid_params("`requestState` has been used; call again without it", None));
                }
                Ok(answer) => {
                    options.answer = Some(answer);
                    listed.entry.call(&listed.tool, arguments, &options).await
                }
                Err(failure) => Err(failure),
            };
            match result {
                Ok(greentic_catalog::Outcome { elicitation: Some(next), .. }) => question = next,
                result => return Ok(tool_reply(request, Some(&listed.tool), result)),
            }
        }
    }

    fn input_required(&self, request: &Request<'_>, question: &Elicitation, call: &[u8]) -> Result<Reply, ErrorData> {
        if !request.terms.elicits {
            let needed = json!({"requiredCapabilities": {"elicitation": {}}});
            let message = cannot_ask(question).to_string();
            return Err(ErrorData::new(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, message, Some(needed)));
        }
        let result = json!({
            "inputRequests": {key(question): {"method": "elicitation/create", "params": form(question)}},
            "requestState": self.sealer.seal(question, call),
        });
        Ok(request.reply(result, Extras { needs_input: true, ..Extras::default() }))
    }

    async fn ask(&self, request: &Request<'_>, question: &Elicitation) -> Result<ElicitResult, Failure> {
        if !request.terms.elicits {
            return Err(cannot_ask(question));
        }
        // Over HTTP anyone could post a response, so the id must not be guessable.
        let id = RequestId::String(format!("{:032x}", rand::random::<u128>()).into());
        let (sender, response) = oneshot::channel();
        let _registered = self.questions.register(id.clone(), sender);
        request.client.outbox.send(protocol::request(&id, "elicitation/create", form(question))).await;
        let response = self.closing.run_until_cancelled(tokio::time::timeout(TIME_TO_ANSWER, response)).await;
        response.and_then(|response| serde_json::from_str(response.ok()?.ok()??.get()).ok()).ok_or_else(|| {
            Failure::new(FailureKind::Cancelled, format!("the client gave no answer to: {}", question.message))
        })
    }
}

fn form(question: &Elicitation) -> Value {
    let mut schema = question.schema.as_object().cloned().unwrap_or_default();
    schema.insert("type".to_owned(), "object".into());
    schema.entry("properties").or_insert_with(|| json!({}));
    json!({"message": question.message, "requestedSchema": schema})
}

/// What a question goes by in `inputRequests` and `inputResponses`.
fn key(question: &Elicitation) -> String {
    question.title.as_deref().map_or("input".to_owned(), |title| safe_name(title, greentic_catalog::MAX_NAME_LENGTH))
}

fn cannot_ask(question: &Elicitation) -> Failure {
    let message = format!("the tool needs an answer, and this client cannot show a form: {}", question.message);
    Failure::new(FailureKind::InvalidArguments, message)
        .hint(format!("if the tool takes them as arguments, call it again with: {}", question.schema["properties"]))
}

fn accepted(question: Elicitation, response: ElicitResult) -> Result<Answer, Failure> {
    if response.action != ElicitationAction::Accept {
        let message = format!("the user chose not to answer: {}", question.message);
        return Err(Failure::new(FailureKind::Cancelled, message));
    }
    let given = response.content.unwrap_or_else(|| json!({}));
    let schema = Schema::from(question.schema);
    let checked = schema.check(&given, false).map_err(|failure| Failure {
        message: format!("the answer does not fit the question: {}", failure.message),
        ..failure
    })?;
    let mut values = checked.as_object().cloned().unwrap_or_default();
    // Answers join the arguments, so one that was not asked for could replace an argument that the operator fixed.
    values.retain(|name, _| schema.value()["properties"].get(name).is_some());
    Ok(Answer { values, state: question.state })
}

/// State is good only for the caller, tool and arguments that it was made for.
fn identify(request: &Request<'_>, listed: &Listed, arguments: &Value) -> Vec<u8> {
    let mut call = json!([request.client.caller.id(), listed.name, arguments]);
    call.sort_all_objects();
    call.to_string().into_bytes()
}
