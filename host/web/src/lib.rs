//! This crate is the HTTP server layer. MCP and the console are both served through it, so they share its checks.
//!
//! Start with [`Site`]: give it axum routes, each either protected or public, and bind it to get a [`WebServer`]. In
//! `checks`, every request passes the `Host` and `Origin` checks and then [`Authentication`] before it is routed. A
//! handler reads its body through [`Bodies`], which limits size, time and memory, and turns a request away with a
//! [`Refusal`].

mod auth;
mod body;
mod checks;
mod events;
mod guard;
mod http2;
mod public_url;
mod response;
mod server;
mod site;
mod tls;

pub use auth::{Authentication, Fetch, Jwt, JwtOptions, Tokens};
pub use body::{ALWAYS_READ_BYTES, Bodies, ReadBody, size_in_words};
pub use events::{COMMENT, KEEP_ALIVE, event_stream, reads_events};
pub use guard::Hosts;
pub use public_url::PublicUrl;
pub use response::{Refusal, whole};
pub use server::WebServer;
pub use site::{Site, SiteOptions};
pub use tls::Tls;
