//! Greentic's own bindings files: the generated `.gtbind` and the host's `bindings.yaml`. Both have a `tenant`.

use std::path::PathBuf;

use greentic_document::{Diagnostic, child, name_list};
use serde_json::Value;

use crate::grant_format::Reader;
use crate::{Bindings, DeclaredSecret, Grant, SecretGrant, SecretSource, normal_name};

/// For each map, the keys that have an effect here. `*` stands for every key or item.
const USED_KEYS: [(&str, &[&str]); 9] = [
    (
        "",
        &["env_passthrough", "network_allow", "secrets_required", "mcp_servers", "flow_type_bindings", "mcp", "retry"],
    ),
    ("/flow_type_bindings/*", &["secrets"]),
    ("/mcp", &["store", "runtime", "security", "retry"]),
    ("/mcp/store", &["kind", "path"]),
    ("/mcp/runtime", &["timeout_ms", "max_memory_mb"]),
    ("/mcp/security", &["require_signature", "required_digests", "trusted_signers"]),
    ("/mcp/retry", &["max_attempts", "base_delay_ms"]),
    ("/retry", &["max_attempts", "base_delay_ms"]),
    ("/mcp_servers/*", &["name", "transport", "endpoint", "caps"]),
];

impl Reader<'_> {
    pub(crate) fn upstream_bindings(&self) -> Result<Bindings, Diagnostic> {
        let document = self.document;
        let required = DeclaredSecret::list(document, "/secrets_required")?;
        let allowed = self.each_key("/flow_type_bindings", |_, at| self.list::<String>(&child(at, "secrets")))?;
        let names = required.iter().map(|secret| secret.name.clone()).chain(allowed.into_iter().flatten());
        let retry = if document.value.get("retry").is_some() { "/retry" } else { "/mcp/retry" };
        let attempts: Option<u32> = document.typed_at(&child(retry, "max_attempts"))?;

        let mut grant = Grant { secrets: names.map(from_variable).collect(), ..Grant::default() };
        grant.network.allow = self.parsed_list("/network_allow")?;
        grant.env.passthrough = self.list("/env_passthrough")?;
        grant.limits.timeout_ms = document.typed_at("/mcp/runtime/timeout_ms")?;
        grant.limits.memory_mb = document.typed_at("/mcp/runtime/max_memory_mb")?;
        grant.limits.max_retries = attempts.map(|attempts| attempts.saturating_sub(1));
        grant.limits.retry_backoff_ms = document.typed_at(&child(retry, "base_delay_ms"))?;

        let store: Option<PathBuf> = document.typed_at("/mcp/store/path")?;
        Ok(Bindings {
            grants: vec![(None, grant)],
            servers: self.servers("/mcp_servers")?,
            trust: self.trust(
                "/mcp/security/require_signature",
                "/mcp/security/trusted_signers",
                "/mcp/security/required_digests",
            )?,
            component_folders: store.iter().map(|folder| self.path(folder)).collect(),
            required_secrets: required.into_iter().filter(|secret| secret.required).map(|secret| secret.name).collect(),
            notes: self.unused_keys().into_iter().collect(),
            ..Bindings::default()
        })
    }

    fn unused_keys(&self) -> Option<Diagnostic> {
        let mut unused = Vec::new();
        for (pointer, used) in USED_KEYS {
            let maps: Vec<&Value> =
                match (self.document.value.pointer(pointer.trim_end_matches("/*")), pointer.ends_with('*')) {
                    (Some(Value::Array(items)), true) => items.iter().collect(),
                    (Some(Value::Object(items)), true) => items.values().collect(),
                    (map, _) => map.into_iter().collect(),
                };
            let keys = maps.into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
            let paths =
                keys.filter(|key| !used.contains(&key.as_str())).map(|key| child(pointer, key)[1..].replace('/', "."));
            crate::grant::add_new(&mut unused, paths);
        }
        let message = format!("these keys have no effect here: {}", name_list(unused.iter().map(String::as_str)));
        let note = Diagnostic::new("ignored-keys", self.document.file(), message).warning();
        match unused.iter().any(|key| key == "mcp.http_enabled") {
            true => Some(note.fix("HTTP is granted by origin, with `network_allow` or --allow-net")),
            false => (!unused.is_empty()).then_some(note),
        }
    }
}

/// Binds a secret to the environment variable of the same name, since these files name no source. `--secret` can
/// override that.
fn from_variable(name: String) -> SecretGrant {
    let is_variable = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let variable = if is_variable { name.clone() } else { normal_name(&name).to_ascii_uppercase() };
    SecretGrant { is_host_wide: true, ..SecretGrant::new(name, SecretSource::Env(variable)) }
}
