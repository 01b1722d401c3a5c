use greentic_console::{Console, Subject};

use crate::grants::{self, GrantArgs, Workload};
use crate::{Exit, output};

/// Serve a local page for trying tools and flows, and seeing their traces
#[derive(clap::Args)]
#[command(after_help = "Example:\n  greentic console packs/trip-planner --replay packs/trip-planner/samples.yaml")]
pub(crate) struct Args {
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    #[command(flatten)]
    grants: GrantArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let host = args.grants.host(Workload::Server).await?;
    let workspace = grants::load(&host, &args.sources).await?;
    let subject = Subject { host, workspace, references: args.sources, flags: flags(&args.grants) };
    let console = Console::bind(subject, args.port).await?;
    let stop = super::serve::stop_signal()?;
    output::note(format_args!(
        "Open {}\nWhoever has that address can call the tools. Ctrl-C stops the console.",
        console.url()
    ));
    console.run(stop).await?;
    Ok(Exit::Success)
}

/// Without --record, since a copied command would write over the console's recording.
fn flags(grants: &GrantArgs) -> Vec<String> {
    fn each(flag: &str, values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
        values.into_iter().flat_map(|value| [flag.to_owned(), value.to_string()]).collect()
    }
    [
        each("--bindings", grants.bindings.iter().map(|file| file.display())),
        each("--allow-net", grants.allow_net()),
        each("--allow-server", &grants.allow_server),
        each("--allow-env", &grants.allow_env),
        Vec::from_iter(grants.allow_state.then(|| "--allow-state".to_owned())),
        each("--secret", &grants.secret),
        each("--timeout-ms", grants.timeout_ms),
        each("--component", &grants.component),
        each("--replay", grants.replay.iter().map(|file| file.display())),
        grants.rules.to_words(),
    ]
    .concat()
}
