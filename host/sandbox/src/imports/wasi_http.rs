//! `wasi:http` on top of egress.

use std::sync::Arc;

use bytes::Bytes;
use greentic_catalog::{Failure, FailureKind};
use greentic_egress::Session;
use http::{Request, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::Semaphore;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

/// Each holds a connection and a body in the host. Further ones wait their turn.
const MAX_REQUESTS_IN_FLIGHT: usize = 16;

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

pub(crate) struct Outbound {
    pub(crate) session: Session,
    turns: Option<Arc<Semaphore>>,
}

impl Outbound {
    pub(crate) fn new(session: Session) -> Self {
        Self { session, turns: None }
    }
}

impl WasiHttpHooks for Outbound {
    fn is_forbidden_header(&mut self, name: &http::HeaderName) -> bool {
        wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS.contains(name)
    }

    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        let session = self.session.clone();
        let turns = self.turns.get_or_insert_with(|| Arc::new(Semaphore::new(MAX_REQUESTS_IN_FLIGHT))).clone();
        Box::new(async move {
            let _turn = turns.acquire().await;
            let (head, body) = request.into_parts();
            let sent = session.send(Request::from_parts(head, whole_body(body, &session).await?));
            let sent = match options.and_then(|options| options.first_byte_timeout) {
                Some(limit) => tokio::time::timeout(limit, sent).await.map_err(|_| Error::ConnectionReadTimeout)?,
                None => sent.await,
            };
            let response = sent.map_err(error_code)?.map(|reply| reply.map_err(error_code).boxed_unsync());
            Ok((response, Box::new(async { Ok(()) }) as Pending<()>))
        })
    }
}

/// Nothing is sent until all of it has been searched for secret handles.
async fn whole_body(body: WasiBody, session: &Session) -> Result<Bytes, Error> {
    match Limited::new(body, session.gate().message_limit()).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            session.attempt().note_cause(session.request_too_large());
            Err(Error::HttpRequestBodySize(None))
        }
        Err(error) => Err(Error::InternalError(Some(error.to_string()))),
    }
}

/// The attempt already holds the whole story, so the guest needs only the kind.
fn error_code(failure: Failure) -> Error {
    match failure.kind {
        FailureKind::Denied => Error::HttpRequestDenied,
        FailureKind::Limit => Error::HttpResponseBodySize(None),
        _ => Error::InternalError(Some(failure.message)),
    }
}
