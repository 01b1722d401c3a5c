//! Every figure is a median of rounds that alternate between the sides, and every reply is checked, so that a
//! side which fails fast cannot look fast.

mod api;
mod bare;
mod cold;
mod compiled;
mod confined;
mod flows;
mod generate;
mod http_clients;
mod load;
mod oversight;
mod own_keys;
mod report;
mod runs;
mod scripts;
mod search;
mod setup;
mod shell;
mod slow;
mod stdio;
mod tasks;
mod training;
mod tunnel;
mod upstream;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use report::Report;
use setup::Setup;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Group = fn(&Setup, &mut Report) -> Result<()>;

const GROUPS: [(&str, Group); 20] = [
    ("slow", slow::run),
    ("compiled", compiled::run),
    ("proxy", stdio::proxies),
    ("confined", confined::run),
    ("cold", cold::run),
    ("shell", shell::run),
    ("generate", generate::run),
    ("stdio", stdio::components),
    ("described", stdio::descriptions),
    ("http", http_clients::run),
    ("own-keys", own_keys::run),
    ("tunnel", tunnel::run),
    ("runs", runs::run),
    ("scripts", scripts::run),
    ("search", search::run),
    ("tasks", tasks::run),
    // Before the groups that leave this process's heap large.
    ("load", load::run),
    ("api", api::calls),
    ("oversight", oversight::run),
    ("flows", flows::run),
];

#[derive(Parser)]
struct Args {
    /// Where the peers are installed
    #[arg(long, default_value = "target/peers")]
    peers: PathBuf,
    /// Time nothing, and exercise an instrumented build for this many rounds
    #[arg(long, value_name = "ROUNDS", exclusive = true)]
    train: Option<usize>,
    /// Real API descriptions to time generation and search on
    #[arg(long)]
    spec: Vec<PathBuf>,
    /// Write a chart of the ratios to this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Only these groups
    #[arg(value_parser = GROUPS.map(|(name, _)| name))]
    groups: Vec<String>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let (setup, mut report) = (Setup::new(&args.peers, args.spec)?, Report::default());
    if let Some(rounds) = args.train {
        return training::run(&setup, rounds);
    }
    setup.prepare_wassette()?;
    let mut failed = Vec::new();
    for (name, group) in
        GROUPS.iter().filter(|(name, _)| args.groups.is_empty() || args.groups.iter().any(|it| it == name))
    {
        report.start_group(name);
        if let Err(error) = group(&setup, &mut report) {
            eprintln!("error: {error:#}");
            failed.push(*name);
        }
    }
    if let Some(path) = args.chart {
        fs_err::write(path, report.chart())?;
    }
    anyhow::ensure!(failed.is_empty(), "these groups failed: {}", failed.join(", "));
    Ok(())
}
