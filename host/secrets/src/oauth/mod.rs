//! OAuth 2.0 as a client: client credentials, refresh tokens, service accounts, and signing in.

mod credentials;
mod device;
mod endpoint;
mod login;
mod redirect;
mod rotation;
mod stored;
mod tokens;

pub(crate) use credentials::{Client, Credentials, ServiceAccount};
pub(crate) use endpoint::Endpoints;
pub use login::{Login, LoginFlow, LoginLife, LoginOptions, LoginStep};
pub(crate) use stored::{OnlyToken, StoredLogin};
pub(crate) use tokens::Tokens;
pub use tokens::finish_refreshes;
