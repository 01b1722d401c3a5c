use greentic_doctor::{Access, Generator, Permission, Report, ToolReport};
use greentic_document::Severity;

use crate::grants::{GrantArgs, Workload};
use crate::{Exit, output};

/// Check a source without running it, and say how to fix what is wrong
#[derive(clap::Args)]
#[command(after_help = "Example:\n  greentic doctor providers/weather")]
pub(crate) struct Args {
    /// A source, also tried under providers/ and toolmaps/, or an mcpServers file. With none, describe the generator
    target: Option<String>,
    /// Print the report as JSON, even when the target cannot be read
    #[arg(long)]
    json: bool,
    /// Fail on warnings too, such as an unset secret or an absent grant
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    grants: GrantArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let Some(target) = &args.target else {
        let generator = Generator::find();
        if args.json {
            output::json(&generator)
        } else {
            output::line(describe_generator(&generator))
        }
        return Ok(Exit::Success);
    };
    // Nothing is sent, so there is nothing to record, and a recording that exists must not be emptied.
    let report = match (GrantArgs { record: None, ..args.grants }).options(Workload::OneCall) {
        Ok(options) => greentic_doctor::examine(options, target, args.strict).await,
        Err(error) => Report::of_error(target, &error),
    };
    if args.json {
        output::json(&report);
    } else {
        report.findings.iter().for_each(|finding| {
            output::diagnostic(finding);
            output::note("");
        });
        output::line(describe(target, &report));
    }
    Ok(if report.ok { Exit::Success } else { Exit::Failure })
}

fn describe(target: &str, report: &Report) -> String {
    let mut lines = Vec::new();
    let width = report.tools.iter().map(|tool| tool.name.chars().count()).max().unwrap_or(0);
    let tools = report.tools.iter().map(|tool| format!("{:width$}  {}", tool.name, describe_tool(tool)));
    let access = report.access.iter().flat_map(describe_access);
    for (title, rows) in [
        ("Components", tools.collect()),
        ("Flows", report.flows.clone()),
        ("MCP servers, to be bound with --bindings", report.servers.clone()),
        ("Access", access.collect()),
    ] {
        lines.extend((!rows.is_empty()).then(|| title.to_owned()));
        lines.extend(rows.iter().map(|row| format!("  {}", row.replace('\n', " "))));
    }
    let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
    let (name, verdict) = (report.name.as_deref().unwrap_or(target), if report.ok { "ok" } else { "failed" });
    lines.push(format!(
        "{name}: {verdict}, with {} and {}",
        output::counted(errors, "error"),
        output::counted(warnings, "warning")
    ));
    lines.join("\n")
}

fn describe_tool(tool: &ToolReport) -> String {
    match &tool.provides {
        Some(names) => {
            let kilobytes = tool.listing_bytes as f64 / 1000.0;
            format!("{}: {}, {kilobytes:.1} KB to list", tool.component, output::counted(names.len(), "tool"))
        }
        None if tool.exists => format!("{}: not loaded", tool.component),
        None => format!("{}: missing", tool.component),
    }
}

fn describe_access(access: &Access) -> Vec<String> {
    let width = access.permissions.iter().map(|row| row.name.chars().count()).max().unwrap_or(0);
    let row = |row: &Permission| {
        let (asked, granted) = (if row.asked { "asked" } else { "not asked" }, if row.granted { "" } else { "not " });
        let source = row.source.as_ref().map(|source| format!(" from {source}")).unwrap_or_default();
        let unset = if row.set == Some(false) { ", unset" } else { "" };
        format!("  {:7}  {:width$}  {asked}, {granted}granted{source}{unset}", row.kind, row.name)
    };
    [access.component.clone()].into_iter().chain(access.permissions.iter().map(row)).collect()
}

fn describe_generator(generator: &Generator) -> String {
    let found = |is_found| if is_found { "found" } else { "not found" };
    format!(
        "{} {}: {}\ncargo: {}\nthe wasm32-wasip2 target: {}\nOnly components written in Rust need the last two",
        generator.binary_name,
        generator.version,
        generator.resolved_path.as_deref().unwrap_or("not installed, but `greentic gen` does the same"),
        found(generator.cargo_available),
        found(generator.wasm_target_installed),
    )
}
