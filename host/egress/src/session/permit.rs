//! Whether the grant covers a request.

use greentic_catalog::Failure;
use greentic_policy::{IpNet, Origin};
use http::Method;

use super::Session;
use crate::handle::Outgoing;

/// Many servers take the real method from one of these.
pub(super) const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

impl Session {
    /// Returns the non-public ranges that the origin may resolve to.
    pub(super) fn permit(&self, origin: &Origin, _outgoing: &mut Outgoing) -> Result<&[IpNet], Failure> {
        match self.gate.grant().network.check(origin) {
            Err(refusal) if !self.gate.egress.is_replaying() => {
                Err(self.attempt.deny(self.gate.network_denial(origin, refusal)))
            }
            checked => Ok(checked.unwrap_or_default()),
        }
    }
}

impl Outgoing {
    pub(super) fn may_write(&self) -> bool {
        ![Method::GET, Method::HEAD, Method::OPTIONS].contains(&self.method)
            || METHOD_OVERRIDES.iter().any(|name| self.headers.contains_key(*name))
    }
}
