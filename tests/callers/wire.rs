//! A client that keeps its connections and sends every caller's requests over them, as a proxy does.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::replace;
use crate::support::Project;

pub(super) const TLS_FLAGS: [&str; 4] = ["--tls-cert", "cert.pem", "--tls-key", "key.pem"];

/// Writes the files of [`TLS_FLAGS`], for `localhost`.
pub(super) fn new_certificate(project: &Project) -> CertificateDer<'static> {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    replace(project, "key.pem", identity.signing_key.serialize_pem());
    replace(project, "cert.pem", identity.cert.pem());
    identity.cert.der().clone()
}

pub(super) async fn connect_tls(
    address: &str,
    trusted: &CertificateDer<'static>,
    protocols: &[&str],
) -> std::io::Result<TlsStream<TcpStream>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(trusted.clone()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(greentic_egress::tls_provider());
    let mut config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), stream).await
}

pub(super) enum Wire {
    Http1(Box<Client<HttpConnector, Full<Bytes>>>),
    /// One connection.
    Http2(SendRequest<Full<Bytes>>),
}

impl Wire {
    pub(super) fn http1() -> Self {
        Self::Http1(Box::new(Client::builder(TokioExecutor::new()).build_http()))
    }

    pub(super) async fn http2(address: &str, trusted: &CertificateDer<'static>) -> Self {
        let stream = connect_tls(address, trusted, &["h2", "http/1.1"]).await.unwrap();
        let (sender, connection) = handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self::Http2(sender)
    }

    /// `target` is a host and a path.
    pub(super) async fn send(
        &self,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Response<Incoming> {
        let request = Request::builder().method(method).header("content-type", "application/json");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let to = |scheme: &str| request.uri(format!("{scheme}://{target}")).body(Full::from(body)).unwrap();
        match self {
            Self::Http1(client) => client.request(to("http")).await.unwrap(),
            Self::Http2(sender) => sender.clone().send_request(to("https")).await.unwrap(),
        }
    }
}

pub(super) async fn body_of(response: Response<Incoming>) -> String {
    let bytes = http_body_util::BodyExt::collect(response.into_body()).await.unwrap().to_bytes();
    String::from_utf8(bytes.into()).unwrap()
}
