//! How requests share connections. `cargo xtask interop http2` does the same against nginx.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use bytes::Bytes;
use greentic_catalog::{Attempt, Failure, Trace};
use greentic_egress::{Egress, Gate, Reply, SystemResolver};
use greentic_policy::{Grant, LocalSecrets};
use http::{Request, Response};
use http_body_util::Full;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::task::JoinSet;

use super::tls::{Identity, self_signed, server_config};
use crate::support::{Api, Project, Received, reply};

/// A server that offers `protocol`, and a gate that may reach it.
fn start(
    project: &Project,
    protocol: &str,
    handler: impl Fn(&Received) -> Response<Bytes> + Send + Sync + 'static,
) -> (Api, Arc<Gate>) {
    let identity = self_signed(&["localhost"], |_| ());
    let mut config = server_config(&identity, None);
    config.alpn_protocols = vec![protocol.into()];
    let api = Api::start_with(config, handler);
    let gate = gate_to(project, &api.origin, &identity);
    (api, gate)
}

fn gate_to(project: &Project, origin: &str, identity: &Identity) -> Arc<Gate> {
    let mut grant = Grant::default();
    grant.network.allow.push(origin.parse().unwrap());
    grant.network.ca_file = Some(project.write("ca.pem", identity.cert.pem()).path("ca.pem"));
    let egress = Egress::new(Arc::new(LocalSecrets)).with_resolver(Arc::new(SystemResolver));
    Gate::new(egress, "lab", grant, Vec::new())
}

async fn post(gate: Arc<Gate>, url: String, body: String) -> Result<Response<Reply>, Failure> {
    let request = Request::post(url).header("x-padded", " a ").body(Bytes::from(body)).unwrap();
    gate.open(&Attempt::new(Trace::default(), Duration::MAX)).send(request).await
}

/// Each of `count` calls at once must get its own body back.
async fn echo_at_once(api: &Api, gate: &Arc<Gate>, count: usize) {
    let calls = (0..count).map(|number| {
        let sent = post(gate.clone(), api.url("/a?b=c"), number.to_string());
        async move { assert_eq!(sent.await.unwrap().into_body().bytes().await.unwrap(), number.to_string()) }
    });
    JoinSet::from_iter(calls).join_all().await;
}

/// Answers no request until `count` have come.
fn echo_together(count: usize) -> impl Fn(&Received) -> Response<Bytes> {
    let all_here = Barrier::new(count);
    move |request| {
        all_here.wait();
        reply(200, &[], request.body.clone())
    }
}

#[tokio::test]
async fn a_hundred_calls_at_once_share_one_connection() {
    let project = Project::new();
    let (api, gate) = start(&project, "h2", echo_together(100));
    echo_at_once(&api, &gate, 100).await;
    echo_at_once(&api, &gate, 100).await;
    let first = &api.requests()[0];
    assert_eq!((api.connections(), &first.target, first.header("x-padded")), (1, &api.url("/a?b=c"), Some("a")));
}

#[tokio::test]
async fn calls_past_the_servers_limit_on_streams_get_another_connection() {
    let project = Project::new();
    // hyper's server allows 200 streams.
    let (api, gate) = start(&project, "h2", echo_together(300));
    echo_at_once(&api, &gate, 300).await;
    assert!((2..=3).contains(&api.connections()), "{}", api.connections());
}

#[tokio::test]
async fn a_server_without_http2_gets_a_connection_for_each_call_and_keeps_them() {
    let project = Project::new();
    let (api, gate) = start(&project, "http/1.1", echo_together(8));
    echo_at_once(&api, &gate, 8).await;
    echo_at_once(&api, &gate, 8).await;
    assert_eq!((api.connections(), api.requests()[0].target.as_str()), (8, "/a?b=c"));
}

#[tokio::test]
async fn large_replies_that_nobody_reads_stall_no_other_call() {
    let (project, large) = (Project::new(), Bytes::from(vec![b'x'; 3 << 20]));
    let (api, gate) = start(&project, "h2", move |_| reply(200, &[("x-long", &"x".repeat(30_000))], large.clone()));
    let mut unread = Vec::new();
    for _ in 0..4 {
        unread.push(post(gate.clone(), api.url("/"), String::new()).await.unwrap());
    }
    let last = post(gate, api.url("/"), String::new()).await.unwrap().into_body().bytes();
    let last = tokio::time::timeout(Duration::from_secs(120), last).await.unwrap().unwrap();
    assert_eq!((last.len(), api.connections()), (3 << 20, 1));
}

/// Posts to a server that resets the first request with `reason`. Returns the version of the reply, if one came, and
/// how many requests the server got.
async fn post_after_reset(reason: h2::Reason) -> (Option<http::Version>, usize) {
    let (project, identity) = (Project::new(), self_signed(&["localhost"], |_| ()));
    let mut config = server_config(&identity, None);
    config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("https://localhost:{}", listener.local_addr().unwrap().port());
    let (tls, requests) = (tokio_rustls::TlsAcceptor::from(Arc::new(config)), Arc::<AtomicUsize>::default());
    let counted = requests.clone();
    let service = service_fn(move |_| {
        std::future::ready(match counted.fetch_add(1, SeqCst) {
            0 => Err(h2::Error::from(reason)),
            _ => Ok(Response::new(Full::new(Bytes::new()))),
        })
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (stream, service) = (tls.accept(stream).await.unwrap(), service.clone());
            match stream.get_ref().1.alpn_protocol() == Some(b"h2") {
                true => tokio::spawn(
                    http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service),
                ),
                false => tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service)),
            };
        }
    });
    let sent = post(gate_to(&project, &origin, &identity), origin, String::new()).await;
    (sent.ok().map(|response| response.version()), requests.load(SeqCst))
}

#[tokio::test]
async fn a_write_is_sent_again_only_if_the_server_says_that_it_did_not_process_it() {
    assert_eq!(post_after_reset(h2::Reason::REFUSED_STREAM).await, (Some(http::Version::HTTP_2), 2));
    assert_eq!(post_after_reset(h2::Reason::HTTP_1_1_REQUIRED).await, (Some(http::Version::HTTP_11), 2));
    for reason in [h2::Reason::INTERNAL_ERROR, h2::Reason::NO_ERROR, h2::Reason::CANCEL] {
        assert_eq!(post_after_reset(reason).await, (None, 1), "{reason}");
    }
}
