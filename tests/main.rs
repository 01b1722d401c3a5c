//! End-to-end tests. They drive the real commands, with real components and loopback servers.

mod support;

mod agent;
mod builtin;
mod calls;
mod doctor;
mod flows;
mod generator;
mod packs;
mod toolmaps;
