//! End-to-end tests. They drive the real commands, with real components and loopback servers.

mod support;

mod agent;
mod approvals;
mod arguments;
mod audit;
mod authority;
mod builtin;
mod calls;
mod commands;
mod console;
mod doctor;
mod faults;
mod flows;
mod generator;
mod grants;
mod handles;
mod keys;
mod load;
mod manual;
mod network;
mod packs;
mod recordings;
mod remote;
mod results;
mod routes;
mod rules;
mod sandbox;
mod scripts;
mod search;
mod secrets;
mod serve;
mod telemetry;
mod toolmaps;
mod weather;
mod worlds;
