//! `greentic-mcp-gen`, which is also `greentic gen` and `greentic-dev mcp gen`.

mod discovery;
mod fetch;
mod settings;
mod test;
mod write;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use greentic_document::did_you_mean;
use greentic_generator::{Api, GeneratedTool, Profile};

use crate::{Exit, output};
use settings::Settings;

/// Make a component from an OpenAPI, Swagger or Google Discovery document
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:
  greentic-mcp-gen --spec api.yaml --output-dir out
  greentic-mcp-gen --spec api.yaml --list-tools --read-only
  greentic-mcp-gen test --spec api.yaml"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// One description, in JSON or YAML
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    /// Without --spec, the folder whose descriptions are all generated
    #[arg(long, value_name = "DIR", default_value = "input", conflicts_with = "spec")]
    input_dir: PathBuf,
    /// Where <stem>.component.wasm and <stem>.component-meta.json go
    #[arg(long, value_name = "DIR", default_value = "output")]
    output_dir: PathBuf,
    /// Print the tools' names, and write nothing
    #[arg(long, requires = "spec", group = "show")]
    list_tools: bool,
    /// Print a tool's input schema, and write nothing
    #[arg(long, value_name = "NAME", requires = "spec", group = "show")]
    tool_schema: Option<String>,
    /// Print how a tool's arguments become a request, and write nothing
    #[arg(long, value_name = "NAME", requires = "spec", group = "show")]
    tool_plan: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a component from a Google Discovery document
    #[command(after_help = "Example:
  greentic-mcp-gen discovery --url 'https://sheets.googleapis.com/$discovery/rest?version=v4' --profile sheets-crm --out out")]
    Discovery(discovery::Args),
    /// Convert a Google Discovery document to OpenAPI 3.0
    #[command(after_help = "Example:\n  greentic-mcp-gen discovery-to-openapi --url sheets.json --out sheets.yaml")]
    DiscoveryToOpenapi(discovery::Args),
    /// Show the built-in choices of operations
    #[command(subcommand, after_help = "Example:\n  greentic-mcp-gen profiles show sheets-crm > mine.yaml")]
    Profiles(Profiles),
    Test(test::Args),
}

#[derive(clap::Subcommand)]
enum Profiles {
    /// Print each built-in profile's name and purpose
    #[command(after_help = "Example:\n  greentic-mcp-gen profiles list")]
    List,
    /// Print a profile's file
    #[command(after_help = "Example:\n  greentic-mcp-gen profiles show sheets-crm")]
    Show { name: String },
}

pub(crate) async fn run(args: Box<Args>) -> anyhow::Result<Exit> {
    // Generation is CPU-bound, so it runs on a blocking thread and uses the runtime only to fetch or call something.
    tokio::task::spawn_blocking(move || match (&args.command, &args.spec) {
        (Some(Command::Discovery(args)), _) => discovery::component(args),
        (Some(Command::DiscoveryToOpenapi(args)), _) => discovery::openapi(args),
        (Some(Command::Profiles(command)), _) => profiles(command),
        (Some(Command::Test(args)), _) => test::run(args),
        (None, Some(spec)) => one(&args, spec),
        (None, None) => write::batch(&args.input_dir, &args.output_dir, &args.settings),
    })
    .await?
}

fn one(args: &Args, spec: &Path) -> anyhow::Result<Exit> {
    let description = greentic_generator::Description::read(spec)?;
    let api = args.settings.lower(&description)?;
    if args.list_tools {
        output::line(api.tools.iter().map(|tool| tool.listing.name.as_str()).collect::<Vec<_>>().join("\n"));
    } else if let Some(name) = &args.tool_schema {
        output::json(&serde_json::from_str::<serde_json::Value>(&tool(&api, name)?.listing.input_schema)?);
    } else if let Some(name) = &args.tool_plan {
        output::json(&tool(&api, name)?.operation);
    } else {
        write::component(&api, &write::stem(spec), &args.output_dir)?;
    }
    // Freeing a large document takes a third as long as reading it, and the process is about to end.
    std::mem::forget((description, api));
    Ok(Exit::Success)
}

fn tool<'a>(api: &'a Api, name: &str) -> anyhow::Result<&'a GeneratedTool> {
    let names = || api.tools.iter().map(|tool| tool.listing.name.as_str());
    let found = api.tools.iter().find(|tool| tool.listing.name == name);
    found.with_context(|| format!("there is no tool `{name}`\nhint: {}", did_you_mean(name, names())))
}

fn profiles(command: &Profiles) -> anyhow::Result<Exit> {
    match command {
        Profiles::List => {
            for (name, _) in Profile::BUILT_IN {
                output::line(format!("{name}\t{}", Profile::load(name)?.description));
            }
        }
        Profiles::Show { name } => {
            let document = Profile::document(name)?;
            document.typed::<Profile>()?;
            output::line(document.text().trim_end());
        }
    }
    Ok(Exit::Success)
}

/// A command that writes must not lose the description that it was given.
fn refuse_to_overwrite(input: &Path, output: &Path) -> anyhow::Result<()> {
    if input.canonicalize().is_ok_and(|input| output.canonicalize().is_ok_and(|output| input == output)) {
        bail!("{} is the input\nhint: give --out another file", output.display());
    }
    Ok(())
}
