use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use greentic_catalog::{Attempt, Denial, MAX_MESSAGE_BYTES, Mask, Trace};
use greentic_policy::{DeclaredSecret, Grant, NetworkRefusal, Origin, address_class};

use crate::{Egress, Session};

/// One component's way to the network, under its grant.
pub struct Gate {
    pub(crate) egress: Egress,
    component: String,
    grant: Grant,
    pub(crate) declared: Vec<DeclaredSecret>,
}

impl Gate {
    pub fn new(egress: Egress, component: impl Into<String>, grant: Grant, declared: Vec<DeclaredSecret>) -> Arc<Self> {
        Arc::new(Self { egress, component: component.into(), grant, declared })
    }

    pub fn open(self: &Arc<Self>, attempt: &Attempt) -> Session {
        Session::new(self.clone(), attempt.clone())
    }

    /// See [`greentic_catalog::ToolSource::mask`].
    pub async fn audit_mask(self: &Arc<Self>) -> Option<Arc<dyn Mask>> {
        self.open(&Attempt::new(Trace::default(), Duration::MAX)).audit_mask().await
    }

    pub fn component(&self) -> &str {
        &self.component
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    pub fn egress(&self) -> &Egress {
        &self.egress
    }

    /// The largest request, reply or result, in bytes.
    pub fn message_limit(&self) -> usize {
        self.grant.limits.message_mb.map_or(MAX_MESSAGE_BYTES, |megabytes| (megabytes as usize) << 20)
    }

    /// A denial whose message is the component's name, then `wanted`.
    pub fn denial(&self, wanted: impl std::fmt::Display, fix: impl Into<String>) -> Denial {
        Denial::new(&self.component, format!("`{}` {wanted}", self.component), fix)
    }

    /// How to say that `line` belongs in this component's part of a bindings file.
    pub fn bindings_line(&self, line: impl std::fmt::Display) -> String {
        format!("`{line}` under `components.{}` in a --bindings file", self.component)
    }

    pub(crate) fn network_denial(&self, origin: &Origin, refusal: NetworkRefusal) -> Denial {
        let reason = match refusal {
            NetworkRefusal::NotAllowed => "which is not on its allowlist".to_owned(),
            NetworkRefusal::NotPublic(class) => format!("a {class} address, which no wildcard covers"),
        };
        let line = self.bindings_line(format_args!("network: {{allow: [\"{origin}\"]}}"));
        self.denial(
            format_args!("may not reach {origin}, {reason}"),
            format!("allow it with --allow-net {origin}, or {line}"),
        )
    }

    pub(crate) fn address_denial(&self, origin: &Origin, address: IpAddr) -> Denial {
        let class = address_class(address).unwrap_or("refused");
        let line = self.bindings_line(format_args!("network: {{allow: [\"{origin}\"], private: [\"{address}\"]}}"));
        let wanted = format!("may not reach {origin}, which resolves to the {class} address {address}");
        self.denial(wanted, format!("if that is your own network, put {line}"))
    }
}
