use std::path::PathBuf;
use std::time::Duration;

use greentic_catalog::{CallPolicy, Denial, Retry};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{DeclaredSecret, FixedHeader, Network, Sandbox, SecretGrant, SecretSource};

/// Everything that one component may do. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    pub network: Network,
    pub headers: Vec<FixedHeader>,
    /// The granted secrets. If several match a name, the last one wins.
    pub secrets: Vec<SecretGrant>,
    /// Secrets that were bound without naming a component, and do not clearly belong to this one. They are kept only to
    /// explain a denial.
    pub unassigned_secrets: Vec<SecretGrant>,
    /// The unassigned secrets that no loaded component declares. They are kept only to notice a mistake.
    pub stray_secrets: Vec<SecretGrant>,
    pub env: Env,
    pub dirs: Vec<Dir>,
    /// Whether the component may read and change its source's state.
    pub state: bool,
    /// The sandbox, if this is the grant of a confined stdio server.
    pub sandbox: Option<Sandbox>,
    pub args: Map<String, Value>,
    pub limits: Limits,
    /// Tools that may be repeated after a write.
    pub idempotent: Vec<String>,
    /// Tools that only read, whatever methods they send.
    pub read_only: Vec<String>,
    /// The registered MCP servers that a pack's flows may use.
    pub servers: Vec<String>,
    /// Whether a recorded grant was ignored because it was given to other code. This is kept only to explain a denial.
    pub has_lapsed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Env {
    pub passthrough: Vec<String>,
    pub set: IndexMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dir {
    pub host: PathBuf,
    pub guest: String,
    #[serde(default)]
    pub write: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<u32>,
    /// The largest request, reply or result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_mb: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_retries: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_backoff_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_in_flight: Option<u32>,
    /// The memory budget for all calls together. Only the top level of a bindings file may set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_memory_mb: Option<u32>,
    /// The rate limit for each caller, across all tools. It is not part of a grant, so it is never recorded with one.
    #[serde(skip_serializing)]
    pub calls_per_minute: Option<u32>,
}

impl Grant {
    /// Merges in `more`, which wins for every setting that can have only one value.
    pub fn add(&mut self, more: Self) {
        add_new(&mut self.network.allow, more.network.allow);
        add_new(&mut self.network.private, more.network.private);
        self.network.ca_file = more.network.ca_file.or(self.network.ca_file.take());
        self.network.proxy = more.network.proxy.or(self.network.proxy.take());
        self.network.client_certificate = more.network.client_certificate.or(self.network.client_certificate.take());
        self.headers.retain(|old| !more.headers.iter().any(|new| new.name == old.name));
        self.headers.extend(more.headers);
        self.secrets.retain(|old| !more.secrets.iter().any(|new| new.name == old.name));
        self.secrets.extend(more.secrets);
        self.unassigned_secrets.extend(more.unassigned_secrets);
        self.stray_secrets.extend(more.stray_secrets);
        // Otherwise a value set earlier would hide the variable that is now passed through.
        self.env.set.retain(|name, _| !more.env.passthrough.contains(name) || std::env::var_os(name).is_none());
        add_new(&mut self.env.passthrough, more.env.passthrough);
        self.env.set.extend(more.env.set);
        self.dirs.retain(|old| !more.dirs.iter().any(|new| new.guest == old.guest));
        self.dirs.extend(more.dirs);
        self.state |= more.state;
        self.sandbox = more.sandbox.or(self.sandbox.take());
        self.args.extend(more.args);
        add_new(&mut self.idempotent, more.idempotent);
        add_new(&mut self.read_only, more.read_only);
        add_new(&mut self.servers, more.servers);
        self.has_lapsed |= more.has_lapsed;
        let (old, new) = (self.limits, more.limits);
        self.limits = Limits {
            timeout_ms: new.timeout_ms.or(old.timeout_ms),
            memory_mb: new.memory_mb.or(old.memory_mb),
            message_mb: new.message_mb.or(old.message_mb),
            max_retries: new.max_retries.or(old.max_retries),
            retry_backoff_ms: new.retry_backoff_ms.or(old.retry_backoff_ms),
            max_in_flight: new.max_in_flight.or(old.max_in_flight),
            total_memory_mb: new.total_memory_mb.or(old.total_memory_mb),
            calls_per_minute: new.calls_per_minute.or(old.calls_per_minute),
        };
    }

    /// Returns what remains of a recorded grant once its code has changed: the restrictions, and none of the
    /// permissions.
    pub fn lapsed(&self) -> Self {
        let restrictions = Self { args: self.args.clone(), limits: self.limits, ..Self::default() };
        Self { has_lapsed: restrictions != *self, ..restrictions }
    }

    /// Builds a denial whose message is `holder` followed by `wanted`. It also says if a recorded grant has lapsed.
    pub fn denial(&self, holder: &str, wanted: impl std::fmt::Display, fix: String) -> Denial {
        if !self.has_lapsed {
            return Denial::new(holder, format!("`{holder}` {wanted}"), fix);
        }
        let message = format!("`{holder}` {wanted} (its code has changed since its grant was recorded)");
        Denial::new(holder, message, format!("if you trust the new code, run `greentic allow` on it again; or {fix}"))
    }

    /// Merges the grant `given` for this command into a recorded grant.
    ///
    /// A recorded rule that is broader than a given route is dropped, since the operator wrote that route to allow
    /// less. If callers are to use their own keys, the operator's recorded keys are dropped too: one bound under
    /// another scheme's name would be sent instead of the caller's.
    pub fn add_given(&mut self, given: Self) {
        if given.own_secrets().next().is_some() {
            let is_own = |secret: &SecretGrant| !secret.source.own_parts().is_empty();
            self.secrets.retain(is_own);
            self.headers.retain(|header| header.secret.iter().all(is_own));
        }
        self.network.allow.retain(|recorded| !given.network.allow.iter().any(|route| recorded.defeats(route)));
        self.add(given);
    }

    /// Returns `base`, overridden by the limits that the operator has set.
    pub fn call_policy(&self, base: CallPolicy) -> CallPolicy {
        let Limits { timeout_ms, max_retries, retry_backoff_ms, max_in_flight, .. } = self.limits;
        let usual = base.retry.unwrap_or_default();
        let chosen = (max_retries.is_some() || retry_backoff_ms.is_some()).then(|| Retry {
            max_retries: max_retries.unwrap_or(usual.max_retries),
            backoff: retry_backoff_ms.map_or(usual.backoff, Duration::from_millis),
        });
        let timeout = timeout_ms.map_or(base.timeout, Duration::from_millis);
        CallPolicy { timeout, retry: chosen.or(base.retry), idempotent: self.idempotent.clone(), max_in_flight }
    }

    /// The granted and stray secrets that the component does not declare. A component that declares nothing may ask for
    /// any name, so it has none of these.
    pub fn undeclared_secrets(&self, declared: &[DeclaredSecret]) -> impl Iterator<Item = &SecretGrant> {
        let all = self.secrets.iter().chain(&self.stray_secrets);
        all.filter(move |secret| !declared.is_empty() && !secret.is_among(declared))
    }

    /// The names that the operator most likely meant for the component's secrets. There are none once the component
    /// has a secret that it declares.
    pub fn misnamed_secrets(&self, declared: &[DeclaredSecret]) -> Vec<&str> {
        if self.secrets.iter().any(|secret| secret.is_among(declared)) {
            return Vec::new();
        }
        let typed = self.undeclared_secrets(declared).filter(|secret| !secret.is_host_wide);
        typed.map(|secret| secret.name.as_str()).collect()
    }

    /// The secrets that requests may carry: those that the component asks for, and those in fixed headers.
    pub fn request_secrets(&self) -> impl Iterator<Item = &SecretGrant> {
        self.secrets.iter().chain(self.headers.iter().filter_map(|header| header.secret.as_ref()))
    }

    /// The secrets that the host uses on the component's behalf, and that the component never asks for.
    pub fn host_secrets(&self) -> impl Iterator<Item = (&str, &SecretSource)> {
        let in_headers = self.headers.iter().filter_map(|header| header.secret.as_ref());
        let proxy_login = self.network.proxy.as_ref().and_then(|choice| choice.proxy()?.login_source());
        in_headers
            .map(|secret| (secret.name.as_str(), &secret.source))
            .chain(proxy_login.map(|source| ("network.proxy_auth", source)))
            .chain(self.network.client_certificate.iter().map(|client| ("network.client_key", &client.key)))
    }

    pub fn secret(&self, name: &str) -> Option<&SecretGrant> {
        self.secrets.iter().rev().find(|secret| secret.matches(name))
    }
}

impl Env {
    /// The variables that the component sees. One that is passed through but unset is left out.
    pub fn values(&self) -> IndexMap<String, String> {
        let passed = self.passthrough.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        passed.chain(self.set.clone()).collect()
    }
}

pub(crate) fn add_new<T: PartialEq>(items: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !items.contains(&item) {
            items.push(item);
        }
    }
}
