//! Keeps web pages out. A page can post to loopback, and by DNS rebinding it can do so under its own name.

use std::net::IpAddr;

use anyhow::Context;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue};
use url::Url;

use super::HttpOptions;

pub(super) struct Guard {
    /// `None` lets any through: a page that rebinds its name still has no token.
    hosts: Option<Vec<Authority>>,
    origins: Vec<String>,
}

impl Guard {
    pub(super) fn new(options: &HttpOptions) -> anyhow::Result<Self> {
        let host = |text: &String| {
            text.parse().with_context(|| format!("`{text}` is not a host\nhint: write one like mcp.example.com"))
        };
        let origin = |text: &String| {
            let url = Url::parse(text).ok().filter(|url| url.has_host() && matches!(url.path(), "" | "/"));
            (url.map(|url| url[..url::Position::AfterPort].to_owned()))
                .with_context(|| format!("`{text}` is not an origin\nhint: write one like https://app.example.com"))
        };
        let hosts: Vec<_> = options.allowed_hosts.iter().map(host).collect::<Result<_, _>>()?;
        Ok(Self {
            hosts: (options.authentication.is_none() || !hosts.is_empty()).then_some(hosts),
            origins: options.allowed_origins.iter().map(origin).collect::<Result<_, _>>()?,
        })
    }

    /// The origin of the page that may read the response, if a page sent the request; or why it is refused.
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<Option<HeaderValue>, String> {
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = host.ok_or("the request has no valid Host header")?;
        let is_listed = |allowed: &Authority| *allowed == host || allowed.as_str().eq_ignore_ascii_case(host.host());
        if !is_loopback(&host) && self.hosts.as_ref().is_some_and(|hosts| !hosts.iter().any(is_listed)) {
            return Err(format!("the host `{host}` is not allowed\nhint: serve with --allow-host {}", host.host()));
        }
        let Some(origin) = headers.get(ORIGIN) else { return Ok(None) };
        let text = origin.to_str().unwrap_or_default();
        let is_own = is_loopback(&host) && text.strip_prefix("http://") == Some(host.as_str());
        if is_own || self.origins.iter().any(|allowed| allowed == text) {
            return Ok(Some(origin.clone()));
        }
        Err(format!("the origin `{text}` is not allowed\nhint: serve with --allow-origin {text}"))
    }
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
