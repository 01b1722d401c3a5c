//! OAuth 2.0 as a client: client credentials, refresh tokens, service accounts, and signing in.

mod credentials;
mod endpoint;
mod login;
mod redirect;
mod rotation;
mod tokens;

pub(crate) use credentials::{Client, Credentials, ServiceAccount};
pub(crate) use endpoint::Endpoints;
pub use login::{Login, LoginOptions};
pub(crate) use tokens::Tokens;
pub use tokens::finish_refreshes;
