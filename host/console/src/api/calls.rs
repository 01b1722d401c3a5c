//! Calling a tool and running a flow.

use anyhow::{Context, Result};
use greentic_catalog::{Answer, Body, CallContext, Content, Denial, Elicitation, Failure, Outcome, Schema, Tool};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::Api;
use super::sources::FlowName;
use crate::feed::Scope;

#[derive(Deserialize)]
pub(super) struct Request<T> {
    #[serde(flatten)]
    target: T,
    input: Value,
    /// The page's name for the run, which its events carry. An answer goes on under the same one.
    run: String,
    answer: Option<Answer>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Ending {
    Failed { error: Failure },
    Asking { question: Box<Elicitation>, denials: Vec<Denial> },
    Done { payload: Box<RawValue>, media: Vec<Content>, denials: Vec<Denial> },
}

impl Api {
    pub(super) async fn call(&self, request: Request<super::Named>) -> Result<Ending> {
        let mut options = self.options(&request, Scope::Call);
        let call = async {
            let listed = self.loaded().catalog.find(&request.target.name).await?;
            // An older server's question is kept open only for a caller that can answer it.
            options.can_answer = listed.entry.is_server();
            listed.entry.call(&listed.tool, &request.input, &options).await
        };
        Ending::of(call.await)
    }

    pub(super) async fn run(&self, request: Request<FlowName>) -> Result<Ending> {
        let loaded = self.loaded();
        let source = loaded.source(&request.target.source)?;
        let flows = source.tools.entries().nth(source.components.len()).context("this source has no flows")?;
        // With no schema to meet, the flow asks for what is missing, and an internal flow can be run too.
        let tool = std::sync::Arc::new(Tool::new(&request.target.id, "", Schema::open()));
        Ending::of(flows.call(&tool, &request.input, &self.options(&request, Scope::Flow)).await)
    }

    fn options<T>(&self, request: &Request<T>, scope: Scope) -> CallContext {
        let trace = self.feed.follow(self.host.trace(), &request.run, scope);
        CallContext { trace, answer: request.answer.clone(), ..CallContext::default() }
    }
}

impl Ending {
    fn of(result: Result<Outcome, Failure>) -> Result<Self> {
        let mut outcome = match result {
            Err(error) => return Ok(Self::Failed { error }),
            Ok(Outcome { elicitation: Some(question), denials, .. }) => return Ok(Self::Asking { question, denials }),
            Ok(outcome) => outcome,
        };
        let is_media = |block: &mut Content| matches!(block.body, Body::Image { .. } | Body::Audio { .. });
        let media = outcome.content.extract_if(.., is_media).collect();
        let denials = std::mem::take(&mut outcome.denials);
        // Text that is JSON goes as it came, since parsing could round a number.
        let text = outcome.only_text().filter(|_| outcome.structured.is_none());
        let payload = match text.and_then(|text| serde_json::from_str(text).ok()) {
            Some(json) => json,
            None => to_raw_value(&outcome.into_payload())?,
        };
        Ok(Self::Done { payload, media, denials })
    }
}
