//! A call's outcome in the form that the client's revision can read.

use greentic_catalog::{Body, Content, Failure, Outcome, Resource, Tool};
use rmcp::model::ProtocolVersion;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Server;
use super::request::{Extras, Reply, Request};
use crate::protocol::meta;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult<'a> {
    content: Vec<Block<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<&'a RawValue>,
    is_error: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Block<'a> {
    Given(&'a Content),
    Text { r#type: &'static str, text: &'a str },
}

impl Server {
    pub(super) fn tool_reply(
        &self,
        request: &Request<'_>,
        tool: Option<&Tool>,
        result: Result<Outcome, Failure>,
    ) -> Reply {
        let for_client = |mut outcome: Outcome| {
            let reader = request.client.caller.reader();
            outcome.denials = outcome.denials.into_iter().map(|denial| denial.for_reader(reader)).collect();
            outcome
        };
        reply(request, tool, result.map(for_client).map_err(|failure| self.for_client(request, failure)))
    }
}

fn reply(request: &Request<'_>, tool: Option<&Tool>, result: Result<Outcome, Failure>) -> Reply {
    let (mut outcome, failure) = match result {
        Ok(outcome) => (outcome, None),
        Err(mut failure) => (error_outcome(&mut failure), Some(failure)),
    };
    let summary = if failure.is_none() { outcome.summary_for_model() } else { outcome.reply_summary() };
    let denials = failure.as_ref().map_or(&outcome.denials, |failure| &failure.denials);
    outcome.meta.retain(|key, _| !key.starts_with(meta::RESERVED));
    if !denials.is_empty() {
        outcome.meta.insert("greentic/denials".to_owned(), json!(denials));
    }
    let denied = outcome.denials.iter().map(|denial| format!("denied: {denial}"));
    let notes: Vec<_> = denied.chain(outcome.notes.iter().map(|note| format!("note: {note}"))).collect();
    for block in &mut outcome.content {
        block.body.make_readable();
        fit_to_revision(&mut block.body, &request.terms.revision);
    }

    let structured = outcome.structured.as_ref().map(|value| to_raw_value(value).expect("a JSON value serialises"));
    let has_text = outcome.content.iter().any(|block| matches!(block.body, Body::Text { .. }));
    let as_text = structured.as_deref().filter(|_| !has_text).map(RawValue::get);
    // Before 2026-07-28 it must be an object, and clients check even an error's against the output schema.
    let is_readable = (request.terms.is_stateless() || outcome.structured.as_ref().is_some_and(Value::is_object))
        && (failure.is_none() || tool.is_none_or(|tool| tool.output_schema.is_none()));
    let texts = as_text.into_iter().chain(summary.as_deref()).chain(notes.iter().map(String::as_str));
    let result = ToolResult {
        content: (outcome.content.iter().map(Block::Given))
            .chain(texts.map(|text| Block::Text { r#type: "text", text }))
            .collect(),
        structured_content: structured.as_deref().filter(|_| is_readable),
        is_error: failure.is_some(),
    };
    let payload_bytes = outcome.content.iter().map(size).sum::<usize>()
        + as_text.map_or(0, str::len)
        + result.structured_content.map_or(0, |raw| raw.get().len());
    let reply = request.reply(result, Extras { meta: outcome.meta, payload_bytes, ..Extras::default() });
    Reply { failure, ..reply }
}

/// The tool's own error result if it gave one, else the host's account.
fn error_outcome(failure: &mut Failure) -> Outcome {
    let mut outcome = match failure.outcome.take() {
        Some(own) if !own.content.is_empty() || own.structured.is_some() => {
            Outcome { denials: failure.denials.clone(), ..*own }
        }
        _ => Outcome::text(failure.to_string()),
    };
    outcome.meta.insert("greentic/error".to_owned(), failure.kind.as_str().into());
    outcome.meta.insert("greentic/may_have_written".to_owned(), failure.may_have_written.into());
    outcome
        .meta
        .extend(failure.approval.iter().map(|request| ("greentic/approval".to_owned(), request.id.as_str().into())));
    // An API's own refusal says what it did. Any other failure leaves a model guessing, and it would try again.
    if failure.may_have_written && failure.status.is_none_or(|status| status >= 500) && failure.approval.is_none() {
        outcome
            .notes
            .push("the call may have changed something before it failed, so check before you repeat it".to_owned());
    }
    outcome
}

/// A client refuses a whole result over one block of a kind that its revision lacks.
fn fit_to_revision(body: &mut Body, revision: &ProtocolVersion) {
    match body {
        Body::Audio { data, mime_type } if *revision < ProtocolVersion::V_2025_03_26 => {
            let (blob, mime_type) = (Some(std::mem::take(data)), Some(std::mem::take(mime_type)));
            *body =
                Body::Resource { resource: Resource { uri: "audio:result".to_owned(), mime_type, text: None, blob } };
        }
        Body::ResourceLink { uri, name, .. } if *revision < ProtocolVersion::V_2025_06_18 => {
            *body = Body::Text { text: format!("{name}: {uri}") };
        }
        _ => {}
    }
}

fn size(block: &Content) -> usize {
    match &block.body {
        Body::Text { text: data } | Body::Image { data, .. } | Body::Audio { data, .. } => data.len(),
        Body::Resource { resource } => resource.text.iter().chain(&resource.blob).map(String::len).sum(),
        Body::ResourceLink { .. } => 0,
    }
}
