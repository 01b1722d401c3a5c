use std::convert::Infallible;
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body_util::{BodyExt, Full};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio_rustls::TlsAcceptor;

#[derive(Clone, Debug)]
pub(crate) struct Received {
    pub(crate) method: String,
    /// The path and query, as sent.
    pub(crate) target: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Received {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn query(&self, name: &str) -> Option<String> {
        let pairs = url::form_urlencoded::parse(self.target.split_once('?')?.1.as_bytes());
        pairs.into_owned().find_map(|(key, value)| (key == name).then_some(value))
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub(crate) fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response<Bytes> {
    let response = headers.iter().fold(Response::builder(), |response, (name, value)| response.header(*name, *value));
    response.status(status).body(body.into()).unwrap()
}

pub(crate) fn json_reply(body: Value) -> Response<Bytes> {
    reply(200, &[("content-type", "application/json")], body.to_string())
}

/// An HTTP server on loopback that keeps what it receives. A handler may block.
pub(crate) struct Api {
    /// Such as `http://127.0.0.1:40123`.
    pub(crate) origin: String,
    received: Arc<Mutex<Vec<Received>>>,
    connections: Arc<AtomicUsize>,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Api {
    pub(crate) fn start(handler: impl Fn(&Received) -> Response<Bytes> + Send + Sync + 'static) -> Self {
        Self::serve(None, handler)
    }

    pub(crate) fn replying(body: Value) -> Self {
        Self::start(move |_| json_reply(body.clone()))
    }

    /// At `https://localhost:PORT`, with the PEM certificate that a client must trust.
    pub(crate) fn start_tls(handler: impl Fn(&Received) -> Response<Bytes> + Send + Sync + 'static) -> (Self, String) {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        let config = rustls::ServerConfig::builder_with_provider(greentic_egress::tls_provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key);
        (Self::serve(Some(Arc::new(config.unwrap()).into()), handler), identity.cert.pem())
    }

    /// At `https://localhost:PORT`. It speaks HTTP/2 if `config` offers that, and a request's target is then a whole URL.
    pub(crate) fn start_with(
        config: rustls::ServerConfig,
        handler: impl Fn(&Received) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        Self::serve(Some(Arc::new(config).into()), handler)
    }

    fn serve(tls: Option<TlsAcceptor>, handler: impl Fn(&Received) -> Response<Bytes> + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let host = if tls.is_some() { "https://localhost" } else { "http://127.0.0.1" };
        let origin = format!("{host}:{}", listener.local_addr().unwrap().port());
        let (received, handler) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(handler));
        let log = received.clone();
        let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
            let (log, handler) = (log.clone(), handler.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
                let received = Received {
                    method: head.method.to_string(),
                    target: head.uri.to_string(),
                    headers: head.headers,
                    body,
                };
                log.lock().unwrap().push(received.clone());
                let response = tokio::task::spawn_blocking(move || handler(&received)).await.unwrap();
                Ok::<_, Infallible>(response.map(Full::new))
            }
        });
        let connections = Arc::<AtomicUsize>::default();
        let accepted = connections.clone();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                accepted.fetch_add(1, SeqCst);
                let (service, tls, server) = (service.clone(), tls.clone(), http1::Builder::new());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => {
                            let stream = tls.accept(stream).await.ok()?;
                            if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
                                let server = http2::Builder::new(TokioExecutor::new());
                                return server.serve_connection(TokioIo::new(stream), service).await.ok();
                            }
                            server.serve_connection(TokioIo::new(stream), service).await.ok()
                        }
                        None => server.serve_connection(TokioIo::new(stream), service).await.ok(),
                    }
                });
            }
        });
        Self { origin, received, connections, runtime: Some(runtime) }
    }

    /// How many connections it has accepted.
    pub(crate) fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub(crate) fn requests(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn only_request(&self) -> Received {
        let mut requests = self.requests();
        assert_eq!(requests.len(), 1, "{requests:#?}");
        requests.remove(0)
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

/// The origin of a loopback server that reads each request's head and leaves the rest to `answer`, for replies that
/// drip, break off or never end.
pub(crate) fn raw_server(answer: impl Fn(&mut TcpStream) -> std::io::Result<()> + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                answer(&mut stream)
            });
        }
    });
    origin
}
