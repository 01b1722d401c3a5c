//! `tools/call`.

use std::cell::LazyCell;
use std::ops::ControlFlow;

use futures::FutureExt;
use greentic_catalog::{DenialKind, Failure, FailureKind, Tool};
use rmcp::model::ErrorData;
use serde_json::{Map, Value};

use super::Server;
use super::elicit::Question;
use super::progress::reporting_progress;
use super::request::{Reply, Request};
use super::search::Searched;
use crate::protocol::headers;

impl Server {
    pub(super) async fn call_tool(&self, mut request: Request<'_>) -> Result<Reply, ErrorData> {
        let mut name = request.text("name")?.to_owned();
        let mut arguments = match request.take("arguments") {
            Value::Null => Value::Object(Map::new()),
            given => given,
        };
        let mut is_direct = true;
        if self.options.search {
            match self.search_tool(&name, &mut arguments, &request.context).boxed().await {
                Ok(Searched::NotOurs) => {}
                Ok(Searched::Call(inner)) => (name, is_direct) = (inner, false),
                Ok(Searched::Done(outcome)) => return Ok(self.tool_reply(&request, None, Ok(*outcome))),
                Err(failure) => return Ok(self.tool_reply(&request, None, Err(failure))),
            }
        }
        let listed = match self.find(&name, &request.context).await {
            Ok(listed) => listed,
            Err(failure) if failure.kind == FailureKind::NotFound && is_direct => {
                return Err(ErrorData::invalid_params(self.for_client(&request, failure).to_string(), None));
            }
            Err(failure) => return Ok(self.tool_reply(&request, None, Err(failure))),
        };
        if is_direct {
            check_mirrored(&request, &listed.tool, &arguments)?;
        }
        request.context.trace = reporting_progress(&request.context.trace, &request);
        let mut question = None;
        if request.params["requestState"].is_null() {
            match Question::of(listed.entry.call(&listed.tool, &arguments, &request.context).await, &request, None) {
                ControlFlow::Continue(asked) => question = Some(asked),
                // A tool that a flag hides is unknown to the client, as one that does not exist is.
                ControlFlow::Break(Err(failure))
                    if is_excluded(&failure) && !listed.entry.may_use(&listed.tool, &request.context) =>
                {
                    let message = format!("there is no tool `{name}` here: {}", self.for_client(&request, failure));
                    let unknown = Failure::new(FailureKind::NotFound, message);
                    return match is_direct {
                        true => Err(ErrorData::invalid_params(unknown.message, None)),
                        false => Ok(self.tool_reply(&request, None, Err(unknown))),
                    };
                }
                ControlFlow::Break(result) => return Ok(self.tool_reply(&request, Some(&listed.tool), result)),
            }
        }
        self.converse(&request, &listed, &arguments, question).boxed().await
    }
}

fn is_excluded(failure: &Failure) -> bool {
    failure.denials.iter().any(|denial| denial.kind == DenialKind::Excluded)
}

/// A proxy may have routed or authorised the call by its `Mcp-Param-*` headers, so they must tell the truth.
fn check_mirrored(request: &Request<'_>, tool: &Tool, arguments: &Value) -> Result<(), ErrorData> {
    let Some(sent) = request.client.headers.as_ref().filter(|_| request.terms.is_stateless()) else { return Ok(()) };
    let marked = headers::mirrored(&tool.input_schema).unwrap_or_default();
    // A marked value can also come to light when an object that was given as text is parsed.
    let mended = LazyCell::new(|| tool.input_schema.final_arguments(arguments).ok());
    (marked.iter())
        .try_for_each(|argument| {
            let value = argument.value(arguments).or_else(|| argument.value(mended.as_deref()?));
            headers::check(sent, &argument.header, value.as_deref())
        })
        .map_err(|fault| ErrorData::header_mismatch(fault, None))
}
