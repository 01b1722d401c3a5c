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
mod grants;
mod handles;
mod network;
mod packs;
mod sandbox;
mod toolmaps;
mod weather;
mod worlds;
