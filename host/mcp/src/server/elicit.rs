//! A tool's questions. An older client is asked while its call waits. A stateless one gets the question as a result,
//! with sealed state, and calls again.

use std::time::{Duration, SystemTime};

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use greentic_catalog::{Answer, CallOptions, Elicitation, Failure, FailureKind, Listed, Schema, safe_name};
use rmcp::model::{ElicitResult, ElicitationAction, ErrorCode, ErrorData, RequestId};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Server;
use super::request::{Extras, Reply, Request};
use super::result::tool_reply;
use crate::protocol::{self, Waiting};

/// A person has to read the question and may have to look something up.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15 * 60);

/// Questions that clients have yet to answer, by the id that they were sent under. An error arrives as `None`.
pub(super) type Questions = Waiting<RequestId, oneshot::Sender<Option<Box<RawValue>>>>;

impl Server {
    /// Goes on from the `question` that a call ended in, or else from the one in the request's state.
    pub(super) async fn converse(
        &self,
        request: &Request<'_>,
        listed: &Listed,
        arguments: &Value,
        mut options: CallOptions,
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
        let mut responses = Some(&request.params["inputResponses"]);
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
    let checked = Schema::from(question.schema).check(&given, false).map_err(|failure| Failure {
        message: format!("the answer does not fit the question: {}", failure.message),
        ..failure
    })?;
    Ok(Answer { values: checked.as_object().cloned().unwrap_or_default(), state: question.state })
}

/// State is good only for the caller, tool and arguments that it was made for.
fn identify(request: &Request<'_>, listed: &Listed, arguments: &Value) -> Vec<u8> {
    let mut call = json!([request.client.caller, listed.name, arguments]);
    call.sort_all_objects();
    call.to_string().into_bytes()
}

/// Encrypts as well as signs, because a flow's state holds results that were never meant for the client.
pub(super) struct Sealer([u8; 32]);

const NONCE_BYTES: usize = 12;

impl Sealer {
    pub(super) fn new(key: Option<&SecretString>) -> Self {
        // The context names the format, so state of another version does not open.
        let derive =
            |key: &SecretString| blake3::derive_key("greentic request state 1", key.expose_secret().as_bytes());
        Self(key.map_or_else(rand::random, derive))
    }

    fn seal(&self, question: &Elicitation, call: &[u8]) -> String {
        self.seal_until(SystemTime::now() + TIME_TO_ANSWER, question, call)
    }

    fn seal_until(&self, expiry: SystemTime, question: &Elicitation, call: &[u8]) -> String {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let plain = json!([expiry, question]).to_string();
        let sealed =
            Aes256Gcm::new(&self.0.into()).encrypt(&nonce.into(), Payload { msg: plain.as_bytes(), aad: call });
        BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed.expect("state is far below GCM's limit")].concat())
    }

    fn open(&self, state: &str, call: &[u8]) -> Option<Box<Elicitation>> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(state).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let plain = Aes256Gcm::new(&self.0.into()).decrypt(&(*nonce).into(), Payload { msg, aad: call }).ok()?;
        let (expiry, question): (SystemTime, _) = serde_json::from_slice(&plain).ok()?;
        (SystemTime::now() < expiry).then_some(question)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_opens_only_in_time_with_the_same_key_for_the_same_call() {
        let question = Elicitation { title: None, message: "Why?".into(), schema: json!({}), state: Some("s".into()) };
        let sealer = |key: &str| Sealer::new(Some(&key.into()));
        let state = sealer("one").seal(&question, b"call");
        assert_eq!(sealer("one").open(&state, b"call").as_deref(), Some(&question));
        assert_eq!(sealer("two").open(&state, b"call"), None);
        assert_eq!(sealer("one").open(&state, b"another call"), None);
        let expired = sealer("one").seal_until(SystemTime::UNIX_EPOCH, &question, b"call");
        assert_eq!(sealer("one").open(&expired, b"call"), None);
    }
}
