//! The three commands: arguments, printing and exit codes.

mod approval;
mod commands;
mod dialogue;
mod grants;
mod model;
mod output;
mod program;
mod rules;
mod sandbox;
mod sign_in;
mod telemetry;

pub use program::{Program, main};

use program::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
