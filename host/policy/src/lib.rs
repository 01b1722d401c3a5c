//! What a source asks for, what the operator grants, and the decisions that follow. This crate opens no socket.

mod address;
mod allowlist;
mod bindings;
mod file;
mod grant;
mod hints;
mod rules;
mod secret;
mod servers;
mod source;
mod stored;
mod upstream;

pub use ipnet::IpNet;
pub use secrecy::{ExposeSecret, SecretString};

pub use address::{address_class, may_dial};
pub use allowlist::{AllowRule, Network, NetworkRefusal, Origin, Scheme};
pub use bindings::{Bindings, Trust};
pub use grant::{Dir, Env, Grant, Limits};
pub use hints::{DeclaredSecret, Hints};
pub use rules::AuditSettings;
pub use secret::{Place, SecretGrant, SecretMatch, SecretPermit, normal_name, plain_name};
pub use servers::{Header, ServerBinding, Transport};
pub use source::{LocalSecrets, OAuth, SecretResolver, SecretSource};
pub use stored::StoredGrants;
