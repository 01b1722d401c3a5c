//! OAuth 2.0 as a client: client credentials, refresh tokens, service accounts, and signing in.

mod credentials;
mod device;
mod discovery;
mod endpoint;
mod login;
mod redirect;
mod registration;
mod rotation;
mod stored;
mod tokens;

pub(crate) use credentials::{Client, Credentials, ServiceAccount};
pub use discovery::Provider;
pub(crate) use endpoint::Endpoints;
pub use login::{Login, LoginFlow, LoginLife, LoginOptions, LoginStep, ServerLogin};
pub use registration::KnownClient;
pub(crate) use stored::{OnlyToken, StoredLogin};
pub(crate) use tokens::Tokens;
pub use tokens::finish_refreshes;
