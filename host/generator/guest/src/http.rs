//! One request over `wasi:http`.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use greentic_plan::Request;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme};
use wasip2::io::streams::StreamError;

use crate::reply::Reply;

/// The most to ask for in one read. The host gives what has arrived.
const READ_BYTES: u64 = 1 << 20;

pub(crate) fn send(method: &str, request: Request) -> Result<Reply, String> {
    let Request { https, authority, path_and_query, headers, body } = request;
    let headers: Vec<_> = headers.into_iter().map(|(name, value)| (name, value.into_bytes())).collect();
    let outgoing = OutgoingRequest::new(Fields::from_list(&headers).map_err(|_| "the host refused a header")?);
    if method != "GET" {
        outgoing.set_method(&Method::Other(method.to_owned())).map_err(|()| "the host refused the method")?;
    }
    outgoing
        .set_scheme(Some(if https { &Scheme::Https } else { &Scheme::Http }))
        .and_then(|()| outgoing.set_authority(Some(&authority)))
        .and_then(|()| outgoing.set_path_with_query(Some(&path_and_query)))
        .map_err(|()| "the request's URL is not valid, or is too long")?;

    let sink = if body.is_empty() { None } else { outgoing.body().ok() };
    let failed = |code| format!("the request to {authority} failed: {}", cause(code));
    let pending = outgoing_handler::handle(outgoing, None).map_err(failed)?;
    if let Some(sink) = sink {
        // A server may answer before it has read everything, and its answer says more than the broken write.
        let _ = write(sink, &body);
    }
    drop(body);
    pending.subscribe().block();
    let response = pending.get().and_then(Result::ok).ok_or("the host gave no reply")?.map_err(failed)?;
    let body = read(&response).ok_or_else(|| format!("the reply from {authority} was cut short"))?;
    Ok(Reply { status: response.status(), target: path_and_query, headers: response.headers().entries(), body })
}

fn write(sink: OutgoingBody, mut bytes: &[u8]) -> Option<()> {
    let stream = sink.write().ok()?;
    while !bytes.is_empty() {
        match stream.check_write().ok()? {
            0 => stream.subscribe().block(),
            room => stream.write(bytes.split_off(..room.min(bytes.len() as u64) as usize)?).ok()?,
        }
    }
    drop(stream);
    OutgoingBody::finish(sink, None).ok()
}

fn read(response: &IncomingResponse) -> Option<Vec<u8>> {
    let source = response.consume().ok()?;
    let stream = source.stream().ok()?;
    let mut body = Vec::new();
    loop {
        match stream.blocking_read(READ_BYTES) {
            Ok(chunk) if body.is_empty() => body = chunk,
            Ok(chunk) => body.extend(chunk),
            Err(StreamError::Closed) => return Some(body),
            Err(StreamError::LastOperationFailed(_)) => return None,
        }
    }
}

fn cause(code: ErrorCode) -> String {
    match code {
        ErrorCode::InternalError(Some(message)) => return message,
        ErrorCode::HttpRequestDenied | ErrorCode::DestinationIpProhibited => "the host does not allow it",
        ErrorCode::DnsError(_) | ErrorCode::DnsTimeout => "the name did not resolve",
        ErrorCode::ConnectionRefused => "the connection was refused",
        ErrorCode::ConnectionTimeout | ErrorCode::ConnectionReadTimeout | ErrorCode::HttpResponseTimeout => {
            "it timed out"
        }
        ErrorCode::TlsCertificateError | ErrorCode::TlsProtocolError => "TLS could not be set up",
        _ => "the connection broke",
    }
    .to_owned()
}
