//! The guest as our own host shares it among descriptions. It has no plan, and each call brings its operation.

use alloc::string::String;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use greentic_plan::{Operation, Plan, Request};

use crate::greentic::generated::http::fetch;
use crate::reply::Reply;

/// The host passes the operation in place of the tool's name.
pub(crate) fn operation(encoded: &str) -> Option<Operation> {
    Operation::decode(&STANDARD.decode(encoded).ok()?)
}

pub(crate) fn plan() -> Plan<'static> {
    panic!("the host reads the plan itself")
}

/// This is one call to the host, where `wasi:http` takes over twenty.
pub(crate) fn send(method: &str, request: Request) -> Result<Reply, String> {
    let Request { https, authority, path_and_query: target, headers, body } = request;
    let (status, headers, body) = fetch(method, https, &authority, &target, &headers, &body)?;
    Ok(Reply { status, target, headers, body })
}
