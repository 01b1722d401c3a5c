//! What every end-to-end test stands on.

mod api;
mod project;
mod proxy;
mod terminal;
mod tracker;

pub(crate) use api::{Api, Received, json_reply, raw_server, reply};
pub(crate) use project::{Project, Run, guest, repo};
pub(crate) use proxy::Proxy;
pub(crate) use terminal::Terminal;
pub(crate) use tracker::Tracker;

/// A secret's value, with characters that each encoding spells differently.
pub(crate) const KEY: &str = "s3cr3t/k3y+0123456789=";
