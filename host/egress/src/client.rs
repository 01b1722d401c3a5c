//! Pooled connections that go only to checked addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use greentic_policy::{IpNet, Scheme, may_dial};
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Short enough that a dead address leaves time for a retry within the default deadline.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Below the 60 s after which common load balancers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

pub(crate) type Client = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector<Guard>>, Full<Bytes>>;

#[async_trait]
pub trait Resolver: Send + Sync {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>>;
}

pub struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        // RFC 6761 fixes what this name means.
        if host == "localhost" {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        Ok(tokio::net::lookup_host((host, 0)).await?.map(|address| address.ip()).collect())
    }
}

/// A pooled connection skips the resolver, so each address policy has a pool of its own.
struct Pool {
    scheme: Scheme,
    private: Arc<[IpNet]>,
    ca_file: Option<PathBuf>,
    client: Arc<Client>,
}

pub(crate) struct Clients {
    resolver: Arc<dyn Resolver>,
    pools: Mutex<Vec<Pool>>,
    system_roots: OnceLock<RootCertStore>,
}

impl Clients {
    pub(crate) fn new(resolver: Arc<dyn Resolver>) -> Self {
        Self { resolver, pools: Mutex::default(), system_roots: OnceLock::new() }
    }

    pub(crate) fn get(&self, scheme: Scheme, private: &[IpNet], ca_file: Option<&Path>) -> Result<Arc<Client>, String> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        let is_wanted =
            |pool: &&Pool| (pool.scheme, &*pool.private, pool.ca_file.as_deref()) == (scheme, private, ca_file);
        if let Some(pool) = pools.iter().find(is_wanted) {
            return Ok(pool.client.clone());
        }
        let private: Arc<[IpNet]> = private.into();
        let roots = match scheme {
            Scheme::Http => RootCertStore::empty(),
            Scheme::Https => self.roots(ca_file)?,
        };
        let client = Arc::new(build(Guard { resolver: self.resolver.clone(), private: private.clone() }, roots));
        pools.push(Pool { scheme, private, ca_file: ca_file.map(Path::to_owned), client: client.clone() });
        Ok(client)
    }

    fn roots(&self, ca_file: Option<&Path>) -> Result<RootCertStore, String> {
        let system = self.system_roots.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots
        });
        let mut roots = system.clone();
        if let Some(file) = ca_file {
            let certificates = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let certificates =
                certificates.map_err(|error| format!("cannot read the CA file {}: {error}", file.display()))?;
            if roots.add_parsable_certificates(certificates).0 == 0 {
                return Err(format!("the CA file {} holds no PEM certificate", file.display()));
            }
        }
        Ok(roots)
    }
}

#[expect(deprecated, reason = "ring is the one TLS provider in the build")]
pub fn tls_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn build(guard: Guard, roots: RootCertStore) -> Client {
    let mut tcp = HttpConnector::new_with_resolver(guard);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let tls = rustls::ClientConfig::builder_with_provider(tls_provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default TLS versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector =
        HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
    hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(connector)
}

/// The connector's resolver: it hands over only addresses that it has checked, so those are the ones dialled.
#[derive(Clone)]
pub(crate) struct Guard {
    resolver: Arc<dyn Resolver>,
    private: Arc<[IpNet]>,
}

#[derive(Debug)]
pub(crate) struct RefusedAddress(pub(crate) IpAddr);

impl fmt::Display for RefusedAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not a public address", self.0)
    }
}

impl std::error::Error for RefusedAddress {}

impl tower_service::Service<Name> for Guard {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Box<dyn std::error::Error + Send + Sync>;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Self::Error>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let Self { resolver, private } = self.clone();
        Box::pin(async move {
            let found = resolver.resolve(name.as_str()).await?;
            let (allowed, refused): (Vec<_>, Vec<_>) =
                found.into_iter().partition(|address| may_dial(*address, &private));
            match refused.first() {
                Some(address) if allowed.is_empty() => Err(RefusedAddress(*address).into()),
                _ => Ok(allowed.into_iter().map(|address| SocketAddr::new(address, 0)).collect::<Vec<_>>().into_iter()),
            }
        })
    }
}
