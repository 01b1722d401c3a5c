//! The `Host` and `Origin` checks, which keep web pages out. Any page can post to loopback, and by DNS rebinding it can
//! do so under its own name.

use std::net::IpAddr;

use greentic_document::Problem;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, StatusCode};
use url::Url;

use crate::Refusal;

/// The names that a request's `Host` may have.
pub enum Hosts {
    LoopbackAnd(Vec<String>),
    /// Safe only with authentication, since a page that rebinds its name still has no token.
    Any,
}

pub(crate) struct Guard {
    /// Beside loopback's names. `None` allows any.
    hosts: Option<Vec<Authority>>,
    origins: Vec<String>,
}

impl Guard {
    pub(crate) fn new(hosts: &Hosts, origins: &[String]) -> Result<Self, Problem> {
        let host = |text: &String| {
            (text.parse::<Authority>())
                .map_err(|_| Problem::new(format!("`{text}` is not a host")).fix("write one like mcp.example.com"))
        };
        let origin = |text: &String| {
            let url = Url::parse(text).ok().filter(|url| url.has_host() && matches!(url.path(), "" | "/"));
            url.map(|url| url[..url::Position::AfterPort].to_owned()).ok_or_else(|| {
                Problem::new(format!("`{text}` is not an origin")).fix("write one like https://app.example.com")
            })
        };
        let hosts = match hosts {
            Hosts::LoopbackAnd(names) => Some(names.iter().map(host).collect::<Result<_, _>>()?),
            Hosts::Any => None,
        };
        Ok(Self { hosts, origins: origins.iter().map(origin).collect::<Result<_, _>>()? })
    }

    /// Returns the origin of the page that sent the request, if a page did.
    pub(crate) fn check(&self, headers: &HeaderMap) -> Result<Option<HeaderValue>, Refusal> {
        let forbidden = |message: String| Refusal::new(StatusCode::FORBIDDEN, message);
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = host.ok_or_else(|| forbidden("the request has no valid Host header".to_owned()))?;
        let is_listed = |allowed: &Authority| *allowed == host || allowed.as_str().eq_ignore_ascii_case(host.host());
        if !is_loopback(&host) && self.hosts.as_ref().is_some_and(|hosts| !hosts.iter().any(is_listed)) {
            let name = host.host();
            let refusal = forbidden(format!("the host `{name}` is not allowed"));
            return Err(refusal.hint(format!("serve with --allow-host {name}")));
        }
        let Some(origin) = headers.get(ORIGIN) else { return Ok(None) };
        let text = origin.to_str().unwrap_or_default();
        let is_own = is_loopback(&host) && text.strip_prefix("http://") == Some(host.as_str());
        if is_own || self.origins.iter().any(|allowed| allowed == text) {
            return Ok(Some(origin.clone()));
        }
        Err(forbidden(format!("the origin `{text}` is not allowed")).hint(format!("serve with --allow-origin {text}")))
    }
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
