//! End-to-end tests. They drive the real commands, with real components and loopback servers.

mod support;

mod agent;
mod builtin;
mod calls;
<<<<<<< Updated upstream
mod doctor;
mod flows;
mod packs;
mod toolmaps;
=======
mod generator;
>>>>>>> Stashed changes
