//! Installs and starts other programs, for the tasks and for the benchmark.

pub mod conda;
pub mod daemon;
pub mod gitea;
pub mod postgres;
pub mod relay;
pub mod shell;
pub mod temporal;
