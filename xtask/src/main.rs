//! `cargo xtask`: whatever needs more than a Rust toolchain, or a release build.

mod guests;
mod shell;
mod specs;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Rebuild the committed guest components
    Guests(guests::Args),
    /// Generate, list and test every description in a folder
    Specs(specs::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Guests(args) => guests::run(&args),
        Task::Specs(args) => specs::run(&args),
    }
}
