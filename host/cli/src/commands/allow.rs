use anyhow::bail;
use greentic_catalog::Failure;
use greentic_policy::{Grant, SecretGrant, StoredGrants};
use greentic_runtime::{Host, LoadedSource, Proposal};

use crate::grants::{self, GrantArgs, Workload};
use crate::{Exit, output};

/// Show what a source asks for, and record your grant
#[derive(clap::Args)]
#[command(after_help = "Example:\n  greentic allow packs/weather --secret ApiKeyAuth=env:WEATHER_KEY")]
pub(crate) struct Args {
    source: String,
    /// Record it without asking
    #[arg(long, short)]
    yes: bool,
    /// Forget everything that was granted to this source
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
    #[command(flatten)]
    grants: GrantArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let host = Host::new(args.grants.options(Workload::OneCall)?);
    if args.revoke {
        let identity = host.open(&args.source).await?.identity;
        StoredGrants::new(host.home()).remove(&identity)?;
        output::note(format_args!("{identity} now has no grants"));
        return Ok(Exit::Success);
    }
    let workspace = grants::load(&host, &[&args.source]).await?;
    let Some(source) = workspace.sources.first() else {
        bail!("an MCP server has no grant of its own\nhint: see `greentic server add --help`");
    };
    let mut faults = Vec::new();
    for component in &source.components {
        faults.extend(component.world().await.err().map(Failure::from));
    }
    if !faults.is_empty() && faults.len() == source.grantees().len() {
        return Err(faults.remove(0).into());
    }
    faults.iter().for_each(output::warning);

    let mut proposals = Vec::new();
    for (component, asks) in source.asks().await {
        proposals.push(Proposal::new(component, asks, true).await.map_err(Failure::from)?);
    }
    let is_taken =
        |secret: &&SecretGrant| proposals.iter().any(|proposal| proposal.grant.secret(&secret.name).is_some());
    if let Some(SecretGrant { name, source, .. }) = host.bindings().shared_secrets().find(|secret| !is_taken(secret)) {
        bail!(
            "no single component declares the secret `{name}`\nhint: say whose it is with --secret COMPONENT:{name}={source}"
        );
    }
    let is_asking = !args.yes && output::is_interactive();
    complete(&mut proposals, is_asking)?;
    output::line(describe(source, &proposals));
    if !args.yes && !is_asking {
        bail!("nothing was recorded, since there is no terminal to ask on\nhint: add --yes to record this grant");
    }
    Ok(if record(&proposals, is_asking)? { Exit::Success } else { Exit::Failure })
}

/// On a terminal, offers to record what the components that are about to run ask for and lack.
/// Says whether it did, in which case the source must be loaded again.
pub(crate) async fn offer(host: &Host, source: &LoadedSource, will_run: impl Fn(&str) -> bool) -> anyhow::Result<bool> {
    if !output::is_interactive() || host.egress().is_replaying() {
        return Ok(false);
    }
    let mut proposals = Vec::new();
    for (component, asks) in source.asks_of(will_run).await {
        let proposal = Proposal::new(component, asks, false).await.map_err(Failure::from)?;
        let in_force = component.grant().await.map_err(Failure::from)?;
        let lacking = proposal.asks.beyond(in_force);
        let lacks_network =
            lacking.network.iter().any(|rule| proposal.refused.iter().all(|origin| origin.to_string() != *rule));
        // One of several declared secrets is usually all that an API needs.
        let lacks_secret = in_force.secrets.is_empty() && lacking.secrets.iter().any(|secret| secret.required);
        if lacks_network || lacks_secret || !lacking.env.is_empty() {
            proposals.push(proposal);
        }
    }
    if proposals.is_empty() {
        return Ok(false);
    }
    output::note(format_args!("`{}` asks for access that you have not granted", source.source.name));
    complete(&mut proposals, true)?;
    output::note(describe(source, &proposals));
    record(&proposals, true)
}

fn complete(proposals: &mut [Proposal], is_asking: bool) -> anyhow::Result<()> {
    for proposal in proposals {
        for secret in proposal.unbound_secrets().iter().filter(|secret| is_asking && secret.required) {
            let component = proposal.component().name().to_owned();
            let question = format!(
                "Source of the secret `{}` for `{component}` (env:VAR, file:PATH or store:NAME; Enter for none):",
                secret.name
            );
            while let Some(typed) = output::ask(&question)?.filter(|typed| !typed.is_empty()) {
                match typed.parse() {
                    Ok(source) => {
                        proposal.grant.secrets.push(SecretGrant::new(&secret.name, source));
                        break;
                    }
                    Err(cause) => output::error(cause),
                }
            }
        }
        proposal.pin_secrets()?;
    }
    Ok(())
}

fn record(proposals: &[Proposal], is_asking: bool) -> anyhow::Result<bool> {
    let agrees = |answer: String| ["y", "yes"].contains(&answer.to_lowercase().as_str());
    if is_asking && !output::ask("Record this grant? [y/N]")?.is_some_and(agrees) {
        output::note("Nothing was recorded");
        return Ok(false);
    }
    proposals.iter().try_for_each(Proposal::record)?;
    output::note("Recorded. Undo it with `greentic allow SOURCE --revoke`");
    Ok(true)
}

fn describe(source: &LoadedSource, proposals: &[Proposal]) -> String {
    let mut lines = vec![format!("{} ({})", source.source.name, source.source.identity)];
    for proposal in proposals {
        lines.push(format!("  {}", proposal.component().name()));
        let mut rows = granted(&proposal.grant);
        rows.extend(
            proposal
                .refused
                .iter()
                .map(|origin| ("not granted", format!("{origin}, a private address: add --allow-net {origin}"))),
        );
        rows.extend(proposal.unbound_secrets().iter().map(|secret| {
            let need = if secret.required { "the secret" } else { "the optional secret" };
            ("not granted", format!("{need} {0}: add --secret {0}=env:VAR", greentic_policy::plain_name(&secret.name)))
        }));
        if rows.is_empty() {
            rows.push(("nothing", "only clocks and randomness".to_owned()));
        }
        lines.extend(rows.iter().map(|(kind, what)| format!("    {kind:12} {}", what.replace('\n', " "))));
    }
    let servers = source.source.hints.servers.iter();
    lines.extend(
        servers.map(|server| format!("  expects the MCP server {server:?}: add it with `greentic server add`")),
    );
    lines.join("\n")
}

fn granted(grant: &Grant) -> Vec<(&'static str, String)> {
    let list = |items: Vec<String>| items.join(", ");
    let mut rows: Vec<_> = grant.network.allow.iter().map(|rule| ("network", rule.to_string())).collect();
    rows.extend(grant.network.private.iter().map(|range| ("private", range.to_string())));
    rows.extend(grant.network.ca_file.iter().map(|file| ("trusted CA", file.display().to_string())));
    rows.extend(grant.secrets.iter().map(|secret| {
        let origins = list(secret.origins.iter().map(ToString::to_string).collect());
        let places = list(secret.places.iter().map(ToString::to_string).collect());
        let reach =
            if secret.reveal { "shown to the component".to_owned() } else { format!("sent to {origins} in {places}") };
        ("secret", format!("{} from {}, {reach}", secret.name, secret.source))
    }));
    rows.extend(
        grant.env.passthrough.iter().map(|name| ("variable", format!("{name}, whose value the component sees"))),
    );
    rows.extend(grant.env.set.iter().map(|(name, value)| ("variable", format!("{name}={value}"))));
    rows.extend(grant.dirs.iter().map(|dir| {
        (
            "folder",
            format!("{} as {}, {}", dir.host.display(), dir.guest, if dir.write { "writable" } else { "read-only" }),
        )
    }));
    rows.extend(grant.args.iter().map(|(name, value)| ("argument", format!("{name} = {value}"))));
    rows
}
