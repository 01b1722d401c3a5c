use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use greentic_catalog::{Attempt, Failure, FailureKind, Notice, Outcome, Tool, ToolList, ToolSource, Trace};
use greentic_catalog::{MAX_NAME_LENGTH, Mask, async_trait, safe_name};
use greentic_egress::{Egress, Gate};
use greentic_policy::{Origin, ServerBinding, Transport};
use greentic_storage::Home;
use http::{HeaderMap, Request, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::cache::{Dated, ListCache};
use super::connection::Connection;
use super::inbox::Fault;
use super::kept::Kept;
use super::results::{self, CallResult, Retry, Round};
use super::trouble;
use crate::protocol::{headers, size_in_words};

const LIST_GOOD_FOR: Duration = Duration::from_secs(5 * 60);
/// A name that is not in a list older than this may be a new tool, so the server is asked again.
const MISS_GOOD_FOR: Duration = Duration::from_secs(10);
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
/// `npx` and `uvx` download the server on its first start.
const TIME_TO_START: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 1000;
/// Of a call that the server hands back with no question, only to be made again.
const MAX_ROUNDS: usize = 10;

/// One remote server. It connects on first use, and again when its session or process is lost.
pub(crate) struct Remote {
    server: ServerBinding,
    home: Home,
    trace: Trace,
    /// For the traffic itself, which is never recorded: ids and sessions differ from run to run.
    wire: Arc<Gate>,
    /// Records or replays whole requests and their results.
    tape: Option<Arc<Gate>>,
    connection: Kept<Arc<Connection>>,
    tools: Kept<Dated>,
    tools_changed: Arc<AtomicBool>,
}

#[derive(Serialize)]
struct Call<'a> {
    name: &'a str,
    arguments: &'a Value,
    #[serde(flatten)]
    retry: &'a Retry,
}

impl Remote {
    /// `trace` hears of handshakes and listings, and what a child writes to stderr.
    pub(crate) fn new(server: ServerBinding, home: &Home, egress: &Egress, trace: &Trace) -> Self {
        let gate = |egress| Gate::new(egress, &server.name, server.effective_grant(), Vec::new());
        Self {
            wire: gate(egress.unrecorded()),
            tape: (egress.is_recording() || egress.is_replaying()).then(|| gate(egress.clone())),
            server,
            home: home.clone(),
            trace: trace.clone(),
            connection: Kept::default(),
            tools: Kept::default(),
            tools_changed: Arc::default(),
        }
    }

    /// The tools as the server lists them now. The cache is renewed.
    pub(crate) async fn refresh(&self) -> Result<Arc<ToolList>, Failure> {
        self.listed_within(Duration::ZERO).await
    }

    /// The protocol revision that the server and we agree on.
    pub(crate) async fn revision(&self) -> Result<String, Failure> {
        Ok(self.connect().await?.revision().to_string())
    }

    pub(crate) fn forget(home: &Home, server: &ServerBinding) {
        std::fs::remove_file(ListCache::path(home, server)).ok();
    }

    /// For connecting and for listing, which belong to no call.
    fn own_attempt(&self) -> Attempt {
        let usual =
            if matches!(self.server.transport, Transport::Stdio { .. }) { TIME_TO_START } else { TIME_TO_CONNECT };
        Attempt::new(
            self.trace.clone(),
            usual.max(Duration::from_millis(self.server.grant.limits.timeout_ms.unwrap_or(0))),
        )
    }

    async fn in_time<T>(
        &self,
        attempt: &Attempt,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::time::timeout(attempt.timeout(), work).await.unwrap_or_else(|_| {
            let what = format!("did not answer within {} s", attempt.timeout().as_secs());
            Err(trouble(FailureKind::Timeout, &self.server.name, what)
                .fix("allow it longer with its `limits: {timeout_ms: N}`"))
        })
    }

    async fn connect(&self) -> Result<Arc<Connection>, Failure> {
        let open = || async {
            let folder = self.home.data.join("servers").join(safe_name(&self.server.name, MAX_NAME_LENGTH));
            let attempt = self.own_attempt();
            let opening = Connection::open(
                &self.wire,
                &self.server.transport,
                (&self.home, &folder),
                &attempt,
                &self.tools_changed,
            );
            self.in_time(&attempt, opening).await
        };
        self.connection.get(|connection| connection.is_open(), open).await
    }

    /// `call` is the tool and its arguments, for the headers that repeat them.
    async fn request<T: DeserializeOwned>(
        &self,
        attempt: &Attempt,
        method: &str,
        params: impl Serialize + Sync,
        call: Option<(&Tool, &Value)>,
    ) -> Result<(T, usize), Failure> {
        let live = self.request_live(attempt, method, &params, call);
        let result = match &self.tape {
            None => live.await?,
            Some(gate) => {
                let url = format!("mcp://{}/{method}", safe_name(&self.server.name, MAX_NAME_LENGTH));
                let request =
                    Request::post(url).body(json!(params).to_string().into()).expect("the name is safe in a URL");
                gate.open(attempt).through_tape(request, async { live.await.map(Response::new) }).await?.into_body()
            }
        };
        greentic_catalog::check_parsed_size("the server's result", &result, self.wire.message_limit())?;
        let malformed =
            |error| trouble(FailureKind::Tool, &self.server.name, format!("gave a malformed result: {error}"));
        let parsed = serde_json::from_slice(&result)
            .or_else(|_| serde_json::from_slice(&results::without_half_characters(&result)));
        Ok((parsed.map_err(malformed)?, result.len()))
    }

    async fn request_live(
        &self,
        attempt: &Attempt,
        method: &str,
        params: impl Serialize,
        call: Option<(&Tool, &Value)>,
    ) -> Result<Bytes, Failure> {
        let mut may_reconnect = true;
        loop {
            let connection = self.connect().await?;
            let headers = call.filter(|_| connection.mirrors()).map(mirror).unwrap_or_default();
            match connection.request(attempt, method, &params, headers).await {
                Ok(result) => return Ok(Box::<str>::from(result).into_boxed_bytes().into()),
                Err(Fault::SessionLost(_)) if std::mem::take(&mut may_reconnect) => attempt.write_had_no_effect(),
                Err(fault) => return Err(connection.failure(fault)),
            }
        }
    }

    async fn listed_within(&self, age: Duration) -> Result<Arc<ToolList>, Failure> {
        let is_good = |dated: &Dated| {
            dated.listed_at.elapsed().is_ok_and(|elapsed| elapsed < age) && !self.tools_changed.load(Ordering::Relaxed)
        };
        let load = || async {
            let cache = match self.tape {
                None => Some(ListCache::open(&self.home, &self.server, &self.wire).await),
                Some(_) => None,
            };
            if let Some(dated) = cache.as_ref().and_then(ListCache::read).filter(is_good) {
                return Ok(dated);
            }
            self.prepare().await?;
            self.tools_changed.store(false, Ordering::Relaxed);
            let attempt = self.own_attempt();
            let dated = Dated {
                tools: Arc::new(self.in_time(&attempt, self.list(&attempt)).await?),
                listed_at: SystemTime::now(),
            };
            cache.into_iter().for_each(|cache| cache.write(&dated));
            Ok(dated)
        };
        Ok(self.tools.get(is_good, load).await?.tools)
    }

    async fn list(&self, attempt: &Attempt) -> Result<ToolList, Failure> {
        let (name, limit) = (&self.server.name, self.wire.message_limit());
        let (mut tools, mut params, mut total) = (Vec::new(), json!({}), 0);
        for _ in 0..MAX_PAGES {
            let (mut page, bytes): (serde_json::Map<_, _>, _) =
                self.request(attempt, "tools/list", params, None).await?;
            total += bytes;
            if total > limit {
                break;
            }
            let Some(Value::Array(listed)) = page.remove("tools") else {
                return Err(trouble(FailureKind::Tool, name, "gave a list without `tools`"));
            };
            for listed in listed {
                let called = listed["name"].to_string();
                let checked = results::tool(listed)
                    .and_then(|tool| headers::mirrored(&tool.input_schema).map(drop).map(|()| tool));
                tools.extend(checked.inspect_err(|fault| {
                    self.trace
                        .notice(Notice::Log { source: name, text: &format!("the tool {called} is left out: {fault}") });
                }));
            }
            match page.get("nextCursor").and_then(Value::as_str).filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok(tools.into_iter().collect()),
            }
        }
        let what = format!("lists more than {MAX_PAGES} pages or {} of tools", size_in_words(limit));
        Err(trouble(FailureKind::Limit, name, what))
    }
}

fn mirror((tool, arguments): (&Tool, &Value)) -> HeaderMap {
    let marked = headers::mirrored(&tool.input_schema).unwrap_or_default();
    let values = marked.iter().filter_map(|it| Some((it.header.clone(), headers::encode(&it.value(arguments)?))));
    values.chain([(headers::NAME, headers::encode(&tool.name))]).collect()
}

#[async_trait]
impl ToolSource for Remote {
    async fn tools(&self) -> Result<Arc<ToolList>, Failure> {
        self.listed_within(LIST_GOOD_FOR).await
    }

    async fn tool(&self, name: &str) -> Result<Option<Arc<Tool>>, Failure> {
        let tool = match self.tools().await?.get(name) {
            Some(tool) => Some(tool.clone()),
            None => self.listed_within(MISS_GOOD_FOR).await?.get(name).cloned(),
        };
        // The caller cannot mend the server's schema, so a flawed one must not make its tool unusable.
        Ok(tool.map(|tool| match tool.input_schema.fault() {
            Some(_) => Arc::new(Tool { input_schema: tool.input_schema.repaired(), ..Tool::clone(&tool) }),
            None => tool,
        }))
    }

    async fn prepare(&self) -> Result<(), Failure> {
        if self.tape.as_ref().is_some_and(|gate| gate.egress().is_replaying()) {
            return Ok(());
        }
        self.connect().await.map(drop)
    }

    /// Without an endpoint's path or a command's arguments, which can hold a key.
    async fn origin(&self) -> Result<String, Failure> {
        Ok(match &self.server.transport {
            Transport::Http { endpoint, .. } => {
                Origin::of_url(endpoint).map(|origin| origin.to_string()).unwrap_or_default()
            }
            Transport::Stdio { .. } => format!("the local MCP server `{}`", self.server.name),
        })
    }

    async fn mask(&self) -> Option<Arc<dyn Mask>> {
        self.wire.audit_mask().await
    }

    fn takes_queries(&self) -> bool {
        false
    }

    async fn call(&self, tool: &Tool, arguments: &Value, attempt: &Attempt) -> Result<Outcome, Failure> {
        if matches!(self.server.transport, Transport::Stdio { .. }) {
            self.wire.check_arguments(arguments)?;
        }
        let (server, mut round) = (&self.server.name, Round::resumed(attempt.answer()));
        for _ in 0..MAX_ROUNDS {
            if let Some(question) = round.question() {
                let unsupported = |method| format!("asked for {method}, and only forms can be answered");
                return question.map_err(|method| trouble(FailureKind::Tool, server, unsupported(method)));
            }
            let params = Call { name: &tool.name, arguments, retry: &round.reply };
            let (mut result, _): (CallResult, _) =
                self.request(attempt, "tools/call", params, Some((tool, arguments))).await?;
            match result.round() {
                Some(next) => round = next,
                None => return result.into_outcome(),
            }
        }
        Err(trouble(FailureKind::Limit, server, format!("had no result after {MAX_ROUNDS} rounds")))
    }
}
