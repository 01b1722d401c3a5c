//! A server that has been reached, and the revision that it speaks.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use greentic_catalog::{Attempt, Failure, FailureKind, Trace};
use greentic_egress::Gate;
use greentic_policy::Transport;
use greentic_storage::Home;
use http::{HeaderMap, HeaderValue};
use rmcp::model::{ErrorCode, ProtocolVersion, RequestId};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::child::Process;
use super::endpoint::{Endpoint, in_own_entry};
use super::inbox::{Expected, Fault, Inbox, Response};
use super::sse::EventStream;
use super::streamable::Streamable;
use super::trouble;
use crate::protocol::{self, headers, known_revision, meta};

const TIME_TO_CANCEL: Duration = Duration::from_secs(5);

pub(super) struct Connection {
    server: String,
    link: Link,
    inbox: Arc<Inbox>,
    /// Unset until a handshake has settled it.
    revision: OnceLock<ProtocolVersion>,
    /// Whether the server is a host like this one, which bounds results unless it is asked not to.
    bounds_results: AtomicBool,
    last_id: AtomicI64,
}

enum Link {
    Child(Process),
    Streamable(Streamable),
    Events(EventStream),
}

#[derive(Serialize)]
struct Params<'a, T> {
    #[serde(flatten)]
    own: T,
    #[serde(rename = "_meta", skip_serializing_if = "Meta::is_empty")]
    meta: Meta<'a>,
}

struct Meta<'a> {
    /// Set in a revision without a handshake, where each request says who sends it.
    revision: Option<&'a ProtocolVersion>,
    traceparent: Option<String>,
    progress_token: Option<&'a RequestId>,
    wants_whole_results: bool,
}

impl Meta<'_> {
    fn is_empty(&self) -> bool {
        self.revision.is_none()
            && self.traceparent.is_none()
            && self.progress_token.is_none()
            && !self.wants_whole_results
    }
}

impl Serialize for Meta<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        static CLIENT: LazyLock<[Value; 2]> =
            LazyLock::new(|| [json!(protocol::implementation()), json!({"elicitation": {"form": {}}})]);
        let mut map = writer.serialize_map(None)?;
        if let Some(revision) = self.revision {
            map.serialize_entry(meta::VERSION, revision)?;
            map.serialize_entry(meta::CLIENT_INFO, &CLIENT[0])?;
            map.serialize_entry(meta::CLIENT_CAPABILITIES, &CLIENT[1])?;
        }
        self.traceparent.iter().try_for_each(|parent| map.serialize_entry(meta::TRACEPARENT, parent))?;
        self.progress_token.iter().try_for_each(|token| map.serialize_entry(meta::PROGRESS_TOKEN, token))?;
        if self.wants_whole_results {
            map.serialize_entry(meta::WHOLE_RESULTS, &true)?;
        }
        map.end()
    }
}

impl Connection {
    /// A child with no `cwd` starts in `folder`. `tools_changed` is set whenever the server says so.
    pub(super) async fn open(
        gate: &Arc<Gate>,
        transport: &Transport,
        (home, folder): (&Home, &Path),
        attempt: &Attempt,
        tools_changed: &Arc<AtomicBool>,
    ) -> Result<Arc<Self>, Failure> {
        let inbox = Inbox::new(tools_changed.clone());
        let over = |link| {
            let server = gate.component().to_owned();
            let (revision, bounds_results, last_id) = Default::default();
            Arc::new(Self { server, link, inbox: inbox.clone(), revision, bounds_results, last_id })
        };
        let (connection, greeted) = match transport {
            Transport::Stdio { command, args, cwd } => {
                if cwd.is_none() && gate.grant().sandbox.is_none() {
                    // If this fails, so does the start, and that names the folder.
                    greentic_storage::create_private_dir(folder).ok();
                }
                let process = Process::start(
                    gate.open(attempt),
                    (command, args),
                    cwd.as_deref().unwrap_or(folder),
                    (home, cwd.as_deref()),
                    inbox.clone(),
                );
                let connection = over(Link::Child(process.await.map_err(|failure| in_own_entry(gate, failure))?));
                // The handshake goes first, because older servers ignore a request that precedes it, or exit.
                let greeted = match connection.initialize(attempt).await {
                    Err(refused @ Fault::Rpc(_)) => connection.discover(attempt).await.or(Err(refused)),
                    greeted => greeted,
                };
                (connection, greeted)
            }
            Transport::Http { endpoint, sse, headers } => {
                let endpoint = Arc::new(Endpoint::new(gate.clone(), endpoint, headers)?);
                let mut refusal = None;
                if !sse {
                    let connection = over(Link::Streamable(Streamable::new(endpoint.clone())));
                    let greeted = match connection.discover(attempt).await {
                        Err(fault) if may_be_older(&fault) => connection.initialize(attempt).await,
                        greeted => greeted,
                    };
                    match greeted.map_err(|fault| connection.failure(fault)) {
                        Err(failure) if matches!(failure.status, Some(400 | 404 | 405)) => refusal = Some(failure),
                        greeted => return greeted.map(|()| connection),
                    }
                }
                let stream = EventStream::open(&endpoint, attempt, inbox.clone()).await;
                let stream = stream
                    .map_err(|failure| refusal.filter(|_| failure.kind != FailureKind::Denied).unwrap_or(failure))?;
                let connection = over(Link::Events(stream));
                let greeted = connection.initialize(attempt).await;
                (connection, greeted)
            }
        };
        greeted.map_err(|fault| connection.failure(fault))?;
        Ok(connection)
    }

    async fn discover(self: &Arc<Self>, attempt: &Attempt) -> Result<(), Fault> {
        let latest = ProtocolVersion::V_2026_07_28;
        let result = self.exchange(Some(&latest), attempt, "server/discover", json!({}), HeaderMap::new()).await?;
        let result: Value = serde_json::from_str(result.get()).unwrap_or_default();
        if !result["supportedVersions"].as_array().is_some_and(|all| all.iter().any(|it| it == latest.as_str())) {
            return Err(Fault::Rpc(rmcp::ErrorData::unsupported_protocol_version(latest, &[])));
        }
        self.agree(latest, &result);
        Ok(())
    }

    fn agree(&self, revision: ProtocolVersion, greeting: &Value) {
        let bounds_results = greeting["capabilities"]["experimental"].get(meta::WHOLE_RESULTS).is_some();
        self.bounds_results.store(bounds_results, Ordering::Relaxed);
        self.revision.get_or_init(|| revision);
    }

    /// Elicitation is not offered: the call would have to stay open while a flow waits, perhaps in another process.
    async fn initialize(self: &Arc<Self>, attempt: &Attempt) -> Result<(), Fault> {
        let (newest, client) = (ProtocolVersion::LATEST_WITH_INITIALIZE, protocol::implementation());
        let params = json!({"protocolVersion": newest, "capabilities": {}, "clientInfo": client});
        let result = self.exchange(None, attempt, "initialize", params, HeaderMap::new()).await?;
        let result: Value = serde_json::from_str(result.get()).unwrap_or_default();
        let named = &result["protocolVersion"];
        let revision =
            named.as_str().and_then(known_revision).filter(ProtocolVersion::has_initialize).ok_or_else(|| {
                trouble(FailureKind::Unavailable, &self.server, format!("speaks the unknown protocol version {named}"))
            })?;
        self.agree(revision, &result);
        self.notify(attempt, "notifications/initialized", json!({})).await
    }

    pub(super) fn is_open(&self) -> bool {
        !self.inbox.is_closed()
    }

    pub(super) fn revision(&self) -> &ProtocolVersion {
        self.revision.get().expect("a connection is handed out after its handshake")
    }

    /// Whether requests repeat parts of their bodies as headers.
    pub(super) fn mirrors(&self) -> bool {
        matches!(self.link, Link::Streamable(_)) && !self.revision().has_initialize()
    }

    /// Dropping the future cancels the request.
    pub(super) async fn request(
        self: &Arc<Self>,
        attempt: &Attempt,
        method: &str,
        params: impl Serialize,
        headers: HeaderMap,
    ) -> Response {
        let response = self.exchange(Some(self.revision()), attempt, method, params, headers).await;
        if let Err(Fault::SessionLost(cause)) = &response {
            self.inbox.close(cause.clone());
        }
        response
    }

    async fn exchange(
        self: &Arc<Self>,
        revision: Option<&ProtocolVersion>,
        attempt: &Attempt,
        method: &str,
        own: impl Serialize,
        mut headers: HeaderMap,
    ) -> Response {
        let id = RequestId::Number(self.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let meta = Meta {
            revision: revision.filter(|revision| !revision.has_initialize()),
            traceparent: attempt.trace().traceparent(),
            progress_token: attempt.trace().is_heard().then_some(&id),
            wants_whole_results: self.bounds_results.load(Ordering::Relaxed),
        };
        if !matches!(self.link, Link::Child(_)) {
            headers.extend(meta.revision.map(|_| (headers::METHOD, headers::encode(method))));
            if let Some(parent) = &meta.traceparent {
                headers.insert(meta::TRACEPARENT, headers::encode(parent));
            }
            headers.extend(revision.map(version_header));
        }
        let _hears_denials = match &self.link {
            Link::Child(process) => process.confinement.as_ref().map(|confinement| confinement.report_to(attempt)),
            _ => None,
        };
        let mut expected = self.inbox.expect(&id, attempt.trace())?;
        let message = protocol::request(&id, method, Params { own, meta });
        let mut unanswered = Unanswered(self.revision.get().map(|_| (self, id)));
        let response = match self.send(attempt, headers, message, Some(&expected)).await {
            Ok(()) => (&mut expected.response).await.expect("the inbox answers whoever it forgets"),
            Err(fault) => Err(fault),
        };
        unanswered.0 = None;
        response
    }

    async fn notify(&self, attempt: &Attempt, method: &str, params: Value) -> Result<(), Fault> {
        let headers = self.revision.get().map(version_header).into_iter().collect();
        self.send(attempt, headers, protocol::notification(method, params), None).await
    }

    async fn send(
        &self,
        attempt: &Attempt,
        headers: HeaderMap,
        message: Vec<u8>,
        expected: Option<&Expected>,
    ) -> Result<(), Fault> {
        match &self.link {
            Link::Streamable(link) => link.send(attempt, headers, message.into(), (&self.inbox, expected)).await,
            Link::Events(link) => link.send(attempt, headers, message.into()).await,
            Link::Child(process) => {
                // Egress does this for the other two.
                attempt.begin_write(process.mask.as_deref())?;
                process.send(message).await;
                Ok(())
            }
        }
    }

    pub(super) fn failure(&self, fault: Fault) -> Failure {
        let error = match fault {
            Fault::Failed(failure) | Fault::SessionLost(failure) => return failure,
            Fault::Rpc(error) => error,
        };
        let kind =
            if error.code == ErrorCode::INVALID_PARAMS { FailureKind::InvalidArguments } else { FailureKind::Tool };
        trouble(kind, &self.server, format!("answered with error {}: {}", error.code.0, error.message))
    }
}

fn version_header(revision: &ProtocolVersion) -> (http::HeaderName, HeaderValue) {
    (headers::VERSION, headers::encode(revision.as_str()))
}

/// Older servers turn `server/discover` down in many ways. Only a failure that any request would meet is final.
fn may_be_older(fault: &Fault) -> bool {
    match fault {
        Fault::Failed(failure) => {
            failure.kind == FailureKind::Network && !failure.transient && failure.status != Some(401)
        }
        _ => true,
    }
}

/// Tells the server when a request's caller has gone.
struct Unanswered<'a>(Option<(&'a Arc<Connection>, RequestId)>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        // Stateless HTTP is cancelled by closing the response.
        let Some((connection, id)) = self.0.take().filter(|(connection, _)| !connection.mirrors()) else { return };
        let (connection, Ok(runtime)) = (connection.clone(), tokio::runtime::Handle::try_current()) else { return };
        runtime.spawn(async move {
            let attempt = Attempt::new(Trace::default(), TIME_TO_CANCEL);
            let cancel = connection.notify(&attempt, "notifications/cancelled", json!({"requestId": id}));
            tokio::time::timeout(TIME_TO_CANCEL, cancel).await.ok();
        });
    }
}
