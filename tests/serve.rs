//! `greentic serve`.

pub(crate) mod client;
mod config;
mod guard;
mod http;
mod listing;
mod questions;
mod reload;
mod stdio;
mod tools;
