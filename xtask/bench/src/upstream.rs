//! The API that tools call, and the collector that spans go to: a loopback server on a thread of its own.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;

/// Ends every document, so that a reply which holds it is whole.
pub const LAST_WORD: &str = "the-end";
/// How late the slow API answers.
pub const DELAY: Duration = Duration::from_millis(200);

pub struct Upstream {
    pub origin: String,
    pub slow_origin: String,
    waiting: Arc<Waiting>,
    requests: Arc<AtomicUsize>,
    pub tls_origin: String,
    pub certificate: String,
    _runtime: tokio::runtime::Runtime,
}

/// The requests that the slow API is holding.
#[derive(Default)]
struct Waiting {
    now: AtomicUsize,
    most: AtomicUsize,
}

impl Waiting {
    async fn hold(self: Arc<Self>) {
        self.most.fetch_max(self.now.fetch_add(1, Relaxed) + 1, Relaxed);
        // A task of its own counts the request off even if its client hangs up.
        let held = tokio::spawn(async move {
            tokio::time::sleep(DELAY).await;
            self.now.fetch_sub(1, Relaxed);
        });
        held.await.ok();
    }
}

impl Upstream {
    /// The most requests that were at the slow API together since this was last called.
    pub fn most_waiting(&self) -> usize {
        self.waiting.most.swap(0, Relaxed)
    }

    /// How many requests have come since this was last called.
    pub fn take_requests(&self) -> usize {
        self.requests.swap(0, Relaxed)
    }

    pub fn start() -> Result<Self> {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let key = identity.signing_key.serialize_der().try_into().map_err(anyhow::Error::msg)?;
        let config = rustls::ServerConfig::builder_with_provider(greentic_runtime::egress::tls_provider())
            .with_safe_default_protocol_versions()?;
        let config = config.with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let requests = Arc::<AtomicUsize>::default();
        let listen = |tls, slow| -> Result<u16> {
            let (_runtime, socket) = (runtime.enter(), TcpSocket::new_v4()?);
            socket.bind(([127, 0, 0, 1], 0).into())?;
            let listener = socket.listen(8192)?;
            let port = listener.local_addr()?.port();
            runtime.spawn(serve(listener, tls, slow, requests.clone()));
            Ok(port)
        };
        let origin = format!("http://127.0.0.1:{}", listen(None, None)?);
        let waiting = Arc::<Waiting>::default();
        let slow_origin = format!("http://127.0.0.1:{}", listen(None, Some(waiting.clone()))?);
        let tls_origin = format!("https://localhost:{}", listen(Some(Arc::new(config).into()), None)?);
        Ok(Self {
            origin,
            slow_origin,
            waiting,
            requests,
            tls_origin,
            certificate: identity.cert.pem(),
            _runtime: runtime,
        })
    }
}

async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    slow: Option<Arc<Waiting>>,
    requests: Arc<AtomicUsize>,
) {
    let documents = Arc::new(Mutex::new(HashMap::<usize, Bytes>::new()));
    let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
        requests.fetch_add(1, Relaxed);
        let size = request.uri().query().and_then(|query| query.strip_prefix("size=")?.parse().ok()).unwrap_or(1_000);
        let body = documents.lock().unwrap().entry(size).or_insert_with(|| document(size)).clone();
        let slow = slow.clone();
        async move {
            let body = if request.uri().path() == "/v1/traces" { Bytes::new() } else { body };
            request.into_body().collect().await.ok();
            if let Some(slow) = slow {
                slow.hold().await;
            }
            Ok::<_, Infallible>(
                http::Response::builder().header("content-type", "application/json").body(Full::new(body)).unwrap(),
            )
        }
    });
    while let Ok((stream, _)) = listener.accept().await {
        let (service, tls, server) = (service.clone(), tls.clone(), http1::Builder::new());
        tokio::spawn(async move {
            stream.set_nodelay(true).ok()?;
            match tls {
                Some(tls) => server.serve_connection(TokioIo::new(tls.accept(stream).await.ok()?), service).await.ok(),
                None => server.serve_connection(TokioIo::new(stream), service).await.ok(),
            }
        });
    }
}

/// JSON records of about `size` bytes in all.
pub fn document(size: usize) -> Bytes {
    let record = |n: usize| {
        format!(r#"{{"id":{},"name":"station {n:07}","temp":{}.5,"tags":["a","b"]}}"#, 1_000_000 + n, 10 + n % 20)
    };
    let records: Vec<_> = (0..size / (record(0).len() + 1)).map(record).collect();
    format!(r#"{{"items":[{}],"last":"{LAST_WORD}"}}"#, records.join(",")).into()
}
