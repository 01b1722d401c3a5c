//! The encrypted secret store, and the OAuth tokens that the host gets and renews.

mod cipher;
mod key;
mod oauth;
mod resolver;
mod store;

pub use oauth::{Login, LoginOptions, finish_refreshes};
pub use resolver::Secrets;
pub use store::{Kind, Listed, MAX_SECRET_BYTES, Store};
