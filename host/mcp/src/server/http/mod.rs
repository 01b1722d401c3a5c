//! MCP over Streamable HTTP, as routes of a [`greentic_web::Site`]. A replica keeps nothing between requests, so any
//! load balancer will do.

mod endpoint;
mod response;
mod session;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::routing::get;
use greentic_web::{Hosts, Site, SiteOptions, WebServer, whole};
use http::StatusCode;

pub use greentic_web::{Authentication, FetchKeys, Jwt};

use super::Server;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Default)]
pub struct HttpOptions {
    pub authentication: Option<Authentication>,
    /// Names beside loopback's that a request's `Host` may have. With authentication and none here, any may.
    pub allowed_hosts: Vec<String>,
    /// Web pages that may call the server.
    pub allowed_origins: Vec<String>,
    /// The text of `/metrics`.
    pub metrics: Option<Box<dyn Fn() -> String + Send + Sync>>,
}

/// An MCP server that is bound to its address.
pub struct HttpServer {
    web: WebServer,
    server: Arc<Server>,
}

impl HttpServer {
    pub fn bind(server: Arc<Server>, address: SocketAddr, options: HttpOptions) -> anyhow::Result<Self> {
        Self::bind_with(server, address, options, |site| site)
    }

    /// As [`Self::bind`], with further routes behind the same checks.
    pub fn bind_with(
        server: Arc<Server>,
        address: SocketAddr,
        options: HttpOptions,
        add_routes: impl FnOnce(Site) -> Site,
    ) -> anyhow::Result<Self> {
        let HttpOptions { authentication, allowed_hosts, allowed_origins, metrics } = options;
        let allows_any_host = authentication.is_some() && allowed_hosts.is_empty();
        let mut site = Site::new(SiteOptions {
            authentication,
            hosts: if allows_any_host { Hosts::Any } else { Hosts::LoopbackAnd(allowed_hosts) },
            origins: allowed_origins,
            max_body_bytes: server.options.max_message_bytes,
            memory: server.options.memory.clone(),
            has_health_check: true,
            headers: &[],
            not_found: "nothing is here; the MCP endpoint is /mcp",
            refusal_json: response::refusal_json,
            warn: server.options.warn,
        });
        let mut routes = vec![("/mcp", endpoint::route(server.clone(), site.bodies()))];
        if let Some(text) = metrics.map(Arc::new) {
            routes.push(("/metrics", get(move || std::future::ready(whole(StatusCode::OK, OPEN_METRICS, text())))));
        }
        for (path, route) in routes {
            site = site.protected(path, route.clone()).protected(&format!("{path}/"), route);
        }
        Ok(Self { web: add_routes(site).bind(address)?, server })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.web.address()
    }

    /// Serves until `stop` completes, then finishes the calls in flight. It is fastest on a current-thread runtime,
    /// beside which it starts a thread for each further core.
    pub async fn run(self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        Ok(self.web.run(stop, &self.server.closing, self.server.options.drain).await?)
    }
}
