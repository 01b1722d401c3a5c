//! `greentic serve`.

pub(crate) mod client;
mod config;
pub(crate) mod guard;
mod http;
mod listing;
pub(crate) mod questions;
mod reload;
mod stdio;
mod tools;
