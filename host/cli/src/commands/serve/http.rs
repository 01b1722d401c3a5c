//! The flags of `serve --http`.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::FutureExt;
use greentic_catalog::{Attempt, Trace};
use greentic_document::Problem;
use greentic_egress::Gate;
use greentic_mcp::{Authentication, FetchKeys, HttpOptions, HttpServer, Jwt, Server};
use greentic_policy::{AllowRule, Grant, Origin, Scheme};
use greentic_runtime::Host;
use greentic_service::Service;

use crate::output;

const TIME_TO_FETCH_KEYS: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
pub(super) struct HttpArgs {
    /// Serve at this address, or at this port of loopback: MCP under /mcp, and flows under /flows
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub(super) http: Option<SocketAddr>,
    /// Require this bearer token: env:VAR, file:PATH or store:NAME
    #[arg(long, value_name = "SOURCE", requires = "http", conflicts_with = "jwt_keys")]
    pub(super) token: Option<String>,
    /// Require a JWT signed with one of these keys: a JWK set or a PEM public key
    #[arg(long, value_name = "FILE|URL", requires_all = ["http", "jwt_issuer", "jwt_audience"])]
    jwt_keys: Option<String>,
    /// The `iss` that a JWT must have
    #[arg(long, value_name = "URL", requires = "jwt_keys")]
    jwt_issuer: Option<String>,
    /// The `aud` that a JWT must have: this server's public URL
    #[arg(long, value_name = "URL", requires = "jwt_keys")]
    jwt_audience: Option<String>,
    /// Accept requests for this host name, beside loopback's
    #[arg(long, value_name = "NAME", requires = "http", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Let this web page call the server
    #[arg(long, value_name = "ORIGIN", requires = "http", value_delimiter = ',')]
    allow_origin: Vec<String>,
    /// Serve Prometheus metrics at /metrics, behind the same authentication
    #[arg(long, requires = "http")]
    pub(super) metrics: bool,
    /// The key that replicas share, so that one can take the answer to another's question
    #[arg(long, value_name = "SOURCE", requires = "http")]
    pub(super) state_key: Option<String>,
}

impl HttpArgs {
    pub(super) async fn bind(
        self,
        address: SocketAddr,
        server: Arc<Server>,
        service: &Arc<Service>,
        host: &Host,
    ) -> anyhow::Result<HttpServer> {
        let authentication = match (&self.jwt_keys, self.jwt_issuer, self.jwt_audience) {
            (Some(keys), Some(issuer), Some(audience)) => {
                let jwt = Jwt::new(issuer, audience, key_fetcher(keys, host)?).await.context("--jwt-keys")?;
                Some(Authentication::jwt(jwt))
            }
            _ => super::secret(host, "--token", self.token.as_deref())
                .await?
                .as_ref()
                .map(Authentication::token)
                .transpose()?,
        };
        let metrics = crate::telemetry::metrics().map(|metrics| Box::new(move || metrics.text()) as _);
        let (allowed_hosts, allowed_origins) = (self.allow_host, self.allow_origin);
        let options = HttpOptions { authentication, allowed_hosts, allowed_origins, metrics };
        let bound = HttpServer::bind_with(server, address, options, |site| service.add_routes(site))?;
        output::note(format_args!("listening on http://{}/mcp", bound.address()?));
        Ok(bound)
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.trim_start_matches("localhost").trim_start_matches(':').parse();
    let address = on_loopback.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port))).or_else(|_| text.parse());
    address.map_err(|_| "write a port, or an IP address and a port, such as 127.0.0.1:8080")
}

fn key_fetcher(place: &str, host: &Host) -> anyhow::Result<FetchKeys> {
    let place = place.to_owned();
    if !place.contains("://") {
        return Ok(Box::new(move || std::future::ready(fs_err::read(&place).map_err(Into::into)).boxed()));
    }
    let origin = Origin::of_url(&place).map_err(|cause| anyhow!("--jwt-keys: {cause}"))?;
    ensure!(
        origin.scheme == Scheme::Https || origin.is_private(),
        Problem::new("--jwt-keys: anyone on the way could replace keys that come over plain HTTP").fix("use https://")
    );
    let mut network = host.bindings().grant_for("jwt-keys", |_| false).network;
    network.allow = vec![AllowRule::Exact(origin)];
    let gate = Gate::new(host.egress().unrecorded(), "jwt-keys", Grant { network, ..Grant::default() }, Vec::new());
    Ok(Box::new(move || fetch(gate.clone(), place.clone()).boxed()))
}

async fn fetch(gate: Arc<Gate>, url: String) -> anyhow::Result<Vec<u8>> {
    let session = gate.open(&Attempt::new(Trace::default(), TIME_TO_FETCH_KEYS));
    let fetching = async {
        let response = session.send(::http::Request::get(&url).body(Default::default())?).await?;
        ensure!(response.status().is_success(), "{url} answered {}", response.status());
        Ok(response.into_body().bytes().await?.into())
    };
    tokio::time::timeout(TIME_TO_FETCH_KEYS, fetching).await.with_context(|| format!("{url} did not answer"))?
}
