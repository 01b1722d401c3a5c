//! `tools/call`.

use futures::FutureExt;
use greentic_catalog::{CallContext, FailureKind, Tool, Trace};
use rmcp::model::ErrorData;
use serde_json::{Map, Value};

use super::Server;
use super::progress::reporting_progress;
use super::request::{Reply, Request};
use super::result::tool_reply;
use super::search::Searched;
use crate::protocol::headers;

impl Server {
    pub(super) async fn call_tool(&self, mut request: Request<'_>, trace: &Trace) -> Result<Reply, ErrorData> {
        let mut name = request.text("name")?.to_owned();
        let mut arguments = match request.take("arguments") {
            Value::Null => Value::Object(Map::new()),
            given => given,
        };
        let mut is_direct = true;
        if self.options.search {
            match self.search_tool(&name, &mut arguments).boxed().await {
                Ok(Searched::NotOurs) => {}
                Ok(Searched::Call(inner)) => (name, is_direct) = (inner, false),
                Ok(Searched::Done(outcome)) => return Ok(tool_reply(&request, None, Ok(*outcome))),
                Err(failure) => return Ok(tool_reply(&request, None, Err(failure))),
            }
        }
        let listed = match self.find(&self.catalog(), &name).await {
            Ok(listed) => listed,
            Err(failure) if failure.kind == FailureKind::NotFound && is_direct => {
                return Err(ErrorData::invalid_params(failure.to_string(), None));
            }
            Err(failure) => return Ok(tool_reply(&request, None, Err(failure))),
        };
        if is_direct {
            check_mirrored(&request, &listed.tool, &arguments)?;
        }
        let options = CallContext { trace: reporting_progress(trace, &request), ..CallContext::default() };
        let mut question = None;
        if request.params["requestState"].is_null() {
            match listed.entry.call(&listed.tool, &arguments, &options).await {
                Ok(outcome) if outcome.elicitation.is_some() => question = outcome.elicitation,
                result => return Ok(tool_reply(&request, Some(&listed.tool), result)),
            }
        }
        self.converse(&request, &listed, &arguments, options, question).boxed().await
    }
}

/// A proxy may have routed or authorised the call by its `Mcp-Param-*` headers, so they must tell the truth.
fn check_mirrored(request: &Request<'_>, tool: &Tool, arguments: &Value) -> Result<(), ErrorData> {
    let Some(sent) = request.client.headers.as_ref().filter(|_| request.terms.is_stateless()) else { return Ok(()) };
    (headers::mirrored(&tool.input_schema).unwrap_or_default().iter())
        .try_for_each(|argument| headers::check(sent, &argument.header, argument.value(arguments).as_deref()))
        .map_err(|fault| ErrorData::header_mismatch(fault, None))
}
