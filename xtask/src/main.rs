//! `cargo xtask`: whatever needs more than a Rust toolchain, or a release build.

mod guests;
mod shell;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Rebuild the committed guest components
    Guests(guests::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Guests(args) => guests::run(&args),
    }
}
