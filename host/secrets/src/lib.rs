//! The encrypted secret store, and the OAuth tokens that the host gets and renews.
//!
//! Start at [`Secrets`], which gives egress the value of any secret source. [`Store`] is the file behind `store:`.

mod cipher;
mod key;
mod oauth;
mod resolver;
mod sealer;
mod store;

pub use oauth::{
    KnownClient, Login, LoginFlow, LoginLife, LoginOptions, LoginStep, Provider, ServerLogin, finish_refreshes,
};
pub use resolver::Secrets;
pub use sealer::Sealer;
pub use store::{Kind, Listed, MAX_SECRET_BYTES, Store};
