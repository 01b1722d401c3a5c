//! `cargo xtask`: whatever needs more than a Rust toolchain, or a release build.

mod bench;
mod demos;
mod deny;
mod dist;
mod fuzz;
mod guests;
mod interop;
mod optimised;
mod specs;

use clap::Parser;
use xtask::shell;

#[derive(Parser)]
enum Task {
    /// Time every interface in release mode, beside Wassette and FastMCP
    Bench(bench::Args),
    /// Check the demo archives of Greentic in a folder, and press the buttons of their cards
    Demos(demos::Args),
    /// Check the dependencies' licences, sources, duplicates and advisories
    Deny,
    /// Make the release archive, the wheel and the npm package
    Dist(dist::Args),
    /// Fuzz the readers of flows, pack manifests and API descriptions
    Fuzz(fuzz::Args),
    /// Rebuild the committed guest components
    Guests(guests::Args),
    /// Test against the official MCP clients, reference server and conformance suite, and other real peers
    Interop(interop::Args),
    /// Generate, list and test every description in a folder
    Specs(specs::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(args) => bench::run(&args),
        Task::Demos(args) => demos::run(&args),
        Task::Deny => deny::run(),
        Task::Dist(args) => dist::run(&args),
        Task::Fuzz(args) => fuzz::run(&args),
        Task::Guests(args) => guests::run(&args),
        Task::Interop(args) => interop::run(&args),
        Task::Specs(args) => specs::run(&args),
    }
}
