mod permit;
mod secrets;
mod wire;

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use greentic_catalog::{Attempt, End, Failure, FailureKind, Start};
use greentic_policy::Origin;
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{Request, Response, Uri};

use crate::handle::Outgoing;
use crate::mask::Masker;
use crate::recording::Message;
use crate::tape::Take;
use crate::{Gate, Reply};

/// One attempt's use of a gate. Its secret handles end with it. Clones share them.
#[derive(Clone)]
pub struct Session {
    gate: Arc<Gate>,
    attempt: Attempt,
    vault: Arc<Mutex<secrets::Vault>>,
}

impl Session {
    pub(crate) fn new(gate: Arc<Gate>, attempt: Attempt) -> Self {
        Self { gate, attempt, vault: Arc::default() }
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    pub fn attempt(&self) -> &Attempt {
        &self.attempt
    }

    /// Sends a request with an absolute URL. A redirect is returned, never followed.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Reply>, Failure> {
        self.attempt.note_request();
        let result = self.check_and_send(request).await;
        if let Err(failure) = &result {
            self.attempt.note_cause(failure.clone());
        }
        result
    }

    /// Records or replays an exchange that does not go over HTTP. `live` runs unless a recording is being played.
    pub async fn through_tape(
        &self,
        request: Request<Bytes>,
        live: impl Future<Output = Result<Response<Bytes>, Failure>>,
    ) -> Result<Response<Bytes>, Failure> {
        let Some(tape) = &self.gate.egress.tape else { return live.await };
        if let Some(handler) = tape.handler() {
            return Ok(handler(request));
        }
        let masker = self.masker().await;
        let (uri, outgoing) = split(request);
        let origin = format!("{}://{}", uri.scheme_str().unwrap_or_default(), uri.host().unwrap_or_default());
        let described = self.describe(&origin, &outgoing, masker.as_deref());
        if let Some(reply) = tape.play(&described) {
            return reply;
        }
        let response = live.await?;
        let mut take = Take::new(tape.clone(), described, &response);
        take.body = masker.map_or_else(|| response.body().to_vec(), |masker| masker.mask(response.body()).into_owned());
        take.save().map(|()| response)
    }

    async fn check_and_send(&self, request: Request<Bytes>) -> Result<Response<Reply>, Failure> {
        let authority = request.uri().authority().map_or("", |authority| authority.as_str());
        let origin = Origin::new(request.uri().scheme_str().unwrap_or_default(), authority)
            .map_err(|cause| self.refuse(format!("made a request that cannot be sent: {cause}"), "correct the URL"))?;
        if request.headers().contains_key(HOST) {
            return Err(self.refuse("may not set its own Host header", "leave it out; it comes from the URL"));
        }
        if request.body().len() > self.gate.message_limit() {
            return Err(self.request_too_large());
        }
        let tape = self.gate.egress.tape.as_ref();
        if let Some(handler) = tape.and_then(|tape| tape.handler()) {
            return Ok(handler(request).map(Reply::from));
        }
        let (_, mut outgoing) = split(request);
        // The length is the body's own, once secrets are in it.
        outgoing.headers.remove(CONTENT_LENGTH);
        outgoing.headers.remove(TRANSFER_ENCODING);

        let private = self.permit(&origin, &mut outgoing)?;
        let masker = self.masker().await;
        let trace = self.attempt.trace();
        let shown = if trace.is_heard() { self.hide(&format!("{origin}{}", outgoing.path)) } else { String::new() };
        let span = trace.span(Start::Http { method: outgoing.method.as_str(), url: &shown });
        let described = tape.map(|tape| (tape, self.describe(&origin.to_string(), &outgoing, masker.as_deref())));
        let mut result = match described.as_ref().and_then(|(tape, request)| tape.play(request)) {
            Some(reply) => self.replay(&outgoing, reply),
            None => self.transmit(&origin, private, outgoing, masker).await,
        };
        if let (Ok(response), Some((tape, request))) = (&mut result, described.filter(|(tape, _)| tape.is_recording()))
        {
            response.body_mut().take = Some(Take::new(tape.clone(), request, response));
        }
        span.end(result.as_ref().map_or_else(End::Failed, |response| End::Status(response.status().as_u16())));
        result
    }

    pub fn request_too_large(&self) -> Failure {
        let (component, megabytes) = (self.gate.component(), self.gate.message_limit() >> 20);
        Failure::new(
            FailureKind::Limit,
            format!("`{component}` made a request larger than the limit of {megabytes} MiB"),
        )
        .fix("send less, or raise `limits: {message_mb: N}` in a bindings file")
    }

    /// The request as a recording holds it, with `{{secret:NAME}}` for handles and for revealed values.
    fn describe(&self, origin: &str, outgoing: &Outgoing, masker: Option<&Masker>) -> Message {
        let label = |name: &str| format!("{{{{secret:{name}}}}}");
        let hide =
            |bytes: &[u8]| masker.map_or_else(|| bytes.to_vec(), |masker| masker.label(bytes, label).into_owned());
        let mut shown = outgoing.clone();
        self.issued().iter().for_each(|secret| shown.label(&secret.handle, &label(&secret.name)));
        for value in shown.headers.values_mut() {
            *value = hide(value.as_bytes()).try_into().unwrap_or(http::HeaderValue::from_static(crate::mask::MASK));
        }
        let mut message = Message::with_headers(&shown.headers);
        message.method = Some(shown.method.to_string());
        message.url = Some(format!("{origin}{}", String::from_utf8_lossy(&hide(shown.path_and_query().as_bytes()))));
        message.set_body(hide(&shown.body));
        message
    }

    fn refuse(&self, wanted: impl std::fmt::Display, fix: &str) -> Failure {
        self.attempt.deny(self.gate.denial(wanted, fix))
    }
}

fn split(request: Request<Bytes>) -> (Uri, Outgoing) {
    let (parts, body) = request.into_parts();
    let (path, query) = (parts.uri.path().to_owned(), parts.uri.query().map(str::to_owned));
    (parts.uri, Outgoing { method: parts.method, path, query, headers: parts.headers, body })
}
