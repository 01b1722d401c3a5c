//! Journalled runs and schedules on Temporal. The crate is empty without its feature `sdk`.
//!
//! Start at [`Temporal`], the orchestrator that a service is given. Temporal decides which replica carries out a run, notices
//! one that has fallen silent, tries again, and keeps the timers of schedules. The flows still run in our own engine under
//! their journal in the store, so Temporal is told only ids and times. `workflows.rs` holds all that it stores.

#![cfg(feature = "sdk")]

mod activities;
mod connection;
mod orchestrator;
mod schedules;
mod settings;
mod worker;
mod workflows;

pub use connection::Fault;
pub use orchestrator::Temporal;
pub use settings::{Certificates, Settings};
