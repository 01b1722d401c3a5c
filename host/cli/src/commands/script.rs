use std::path::PathBuf;

use anyhow::Context;
use greentic_catalog::{CallContext, Failure, FailureKind, Outcome};
use greentic_document::Document;
use greentic_runtime::{Host, Workspace};
use greentic_script::{LOG_KEY, ToolOptions, WRITES_KEY};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::serve::stop_signal;
use super::{allow, json_argument};
use crate::grants::{self, GrantArgs, Workload};
use crate::{Exit, approval, output};

/// Run JavaScript that calls tools, and print what it returns
#[derive(clap::Args)]
#[command(after_help = "Examples:
  greentic script packs/weather --replay packs/weather/samples.yaml \\
    -e 'return (await tools.weather.forecast_weather({q: \"Oslo\", days: 3})).location.name'
  greentic script gitea.json mcp:linear --file triage.js --input '{\"repo\":\"web\"}'")]
pub(crate) struct Args {
    /// Sources, and mcp:SERVER for a registered server. With none, every server
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// The body of an async function
    #[arg(short, long, value_name = "CODE", required_unless_present = "file", allow_hyphen_values = true)]
    eval: Option<String>,
    /// A file with that code, or - for standard input
    #[arg(long, conflicts_with = "eval")]
    file: Option<PathBuf>,
    /// What the script sees as `input`: JSON, @FILE, or - for standard input
    #[arg(long, value_name = "JSON", default_value = "null")]
    input: String,
    /// Print the result or error as JSON, with the script's writes and what it printed
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    grants: GrantArgs,
}

impl Args {
    fn code(&self) -> anyhow::Result<String> {
        match (&self.eval, &self.file) {
            (_, Some(file)) if file.as_os_str() == "-" => {
                std::io::read_to_string(std::io::stdin()).context("cannot read stdin")
            }
            (_, Some(file)) => Ok(Document::read_text(file)?),
            (code, None) => Ok(code.clone().unwrap_or_default()),
        }
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let (arguments, input) = (json!({"code": args.code()?}), json_argument("--input", &args.input)?);
    let host = args.grants.host(Workload::Session).await?;
    let (workspace, _) = tokio::join!(load(&host, &args.sources), host.scripts().prepare());
    let stop = CancellationToken::new();
    let options = ToolOptions { input, echoes_log: !args.json, stop: Some(stop.clone()) };
    let script = host.scripts().as_tool(workspace?.catalog, options);
    let signal = stop_signal()?;
    let stopper = stop.clone();
    tokio::spawn(async move {
        signal.await;
        stopper.cancel();
    });

    let context = CallContext { trace: host.trace().clone(), ..CallContext::default() };
    loop {
        let failure = match script.entry.call(&script.tool, &arguments, &context).await {
            Ok(outcome) => return Ok(print(outcome, args.json)),
            Err(failure) => failure,
        };
        let Some(request) = &failure.approval else { return Ok(fail(failure, args.json)) };
        if stop.run_until_cancelled(approval::ask_at_terminal(&host, request)).await.transpose()? != Some(true) {
            return Ok(fail(failure, args.json));
        }
    }
}

/// Loads the sources, after offering to grant what they ask for.
async fn load(host: &Host, references: &[String]) -> anyhow::Result<Workspace> {
    let (workspace, mut has_granted) = (grants::load(host, references).await?, false);
    for source in &workspace.sources {
        has_granted |= allow::offer(host, source, |_| true).await?;
    }
    if has_granted { host.load_references(references).await } else { Ok(workspace) }
}

fn print(outcome: Outcome, as_json: bool) -> Exit {
    outcome.notes.iter().for_each(output::warning);
    match as_json {
        true => {
            let mut report = report(true, &outcome);
            report["payload"] = outcome.into_payload();
            output::json(&report);
        }
        false => match outcome.into_payload() {
            Value::Null => {}
            payload => output::payload(&payload),
        },
    }
    Exit::Success
}

fn fail(failure: Failure, as_json: bool) -> Exit {
    let outcome = failure.outcome.as_deref().cloned().unwrap_or_default();
    if as_json {
        let mut report = report(false, &outcome);
        report["error"] = json!(failure);
        output::json(&report);
    }
    output::error(&failure);
    outcome.notes.iter().for_each(output::warning);
    match failure.kind {
        FailureKind::InvalidArguments => Exit::Usage,
        FailureKind::Cancelled => Exit::Cancelled,
        _ => Exit::Failure,
    }
}

fn report(is_ok: bool, outcome: &Outcome) -> Value {
    let log = outcome.meta.get(LOG_KEY).and_then(Value::as_str).unwrap_or_default();
    let writes = outcome.meta.get(WRITES_KEY).cloned().unwrap_or_else(|| json!([]));
    json!({"ok": is_ok, "writes": writes, "log": log.lines().collect::<Vec<_>>(), "notes": outcome.notes})
}
