use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use futures::future::join_all;
use greentic_adding::{anchored, provider_of};
use greentic_catalog::Failure;
use greentic_document::did_you_mean;
use greentic_mcp::Checked;
use greentic_policy::{AllowRule, Bindings, Header, SecretGrant, SecretSource, ServerBinding};
use greentic_runtime::Host;
use serde_json::json;

use crate::dialogue::Terminal;
use crate::grants::{GrantArgs, Workload};
use crate::sandbox::SandboxArgs;
use crate::sign_in::SignInArgs;
use crate::{Exit, output};

/// Keep a registry of remote MCP servers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  greentic server add linear https://mcp.linear.app/mcp --bearer store:linear
  greentic server add git --allow-env PATH,HOME -- uvx mcp-server-git
  greentic server add notes --sandbox --allow-write ./notes -- notes-server ./notes
  greentic server add --from ~/.cursor/mcp.json")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Register a server, if it lists its tools
    #[command(after_help = "Example:\n  greentic server add linear https://mcp.linear.app/mcp --bearer store:linear")]
    Add(Box<Add>),
    /// Show the registered servers, without connecting
    #[command(after_help = "Example:\n  greentic server list --json")]
    List {
        #[arg(long)]
        json: bool,
    },
    /// Connect to a server and show its tools
    #[command(after_help = "Example:\n  greentic server test linear")]
    Test { name: String },
    /// Sign in to a server by OAuth, afresh or for more rights
    #[command(after_help = "Example:\n  greentic server login linear --scope write")]
    Login {
        name: String,
        #[command(flatten)]
        sign_in: Box<SignInArgs>,
    },
    /// Renew the cached tool list of one server, or of all
    #[command(after_help = "Example:\n  greentic server refresh")]
    Refresh { name: Option<String> },
    /// Forget a server. Commands that are running stop using it
    #[command(after_help = "Example:\n  greentic server remove linear")]
    Remove { name: String },
}

// Sources of secrets are parsed later, since clap's errors repeat the argument, which may be a key given by mistake.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("place").required(true), group = clap::ArgGroup::new("auth").requires("url"))]
struct Add {
    /// What flows and commands will call it
    #[arg(required_unless_present = "from")]
    name: Option<String>,
    /// Its endpoint
    #[arg(group = "place", conflicts_with_all = ["sandbox", "allow_read", "allow_write"])]
    url: Option<String>,
    /// Or the command that starts it
    #[arg(last = true, group = "place")]
    command: Vec<String>,
    /// Or a bindings or mcpServers file, of which NAME or every server is added
    #[arg(long, value_name = "FILE", group = "place", conflicts_with_all = ["header", "allow_net", "allow_env", "secret", "sandbox", "allow_read", "allow_write"])]
    from: Option<PathBuf>,
    /// Send a bearer token from env:VAR, file:PATH or store:NAME
    #[arg(long, value_name = "SOURCE", group = "auth")]
    bearer: Option<String>,
    /// Send Basic credentials, from a secret that holds user:password
    #[arg(long, value_name = "SOURCE", group = "auth")]
    basic: Option<String>,
    /// Send a key in a header of its own
    #[arg(long, value_name = "HEADER=SOURCE", group = "auth")]
    api_key: Option<String>,
    /// Send a header that is no secret
    #[arg(long, value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// Allow an endpoint on loopback or at a private address, or let a confined command reach this host
    #[arg(long, value_name = "ORIGIN")]
    allow_net: Vec<AllowRule>,
    #[command(flatten)]
    confinement: SandboxArgs,
    /// Let the command see this environment variable
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "url")]
    allow_env: Vec<String>,
    /// Give the command a secret as the variable NAME
    #[arg(long, value_name = "NAME=SOURCE", conflicts_with = "url")]
    secret: Vec<String>,
    /// Tag it with something that it can do, for packs whose hints ask for that
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    cap: Vec<String>,
    /// The time limit of each call [default: 30000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    timeout_ms: Option<u64>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let host = Host::new(GrantArgs::default().options(Workload::OneCall)?);
    let registry = host.registry();
    let mut results = Vec::new();
    match args.action {
        Action::Add(add) => {
            for mut server in add.servers()? {
                server.grant.limits.timeout_ms = add.timeout_ms.or(server.grant.limits.timeout_ms);
                server.caps.extend(add.cap.iter().cloned());
                results.push(match registry.add(server.clone()).await {
                    Ok(checked) => Ok(format!("added {}", summary(&server, &checked))),
                    Err(error) if add.name.is_none() || error.is::<Failure>() => Err(format!("{error:#}")),
                    Err(error) => return Err(error),
                });
            }
        }
        Action::List { json } => list(&registry.list()?, json),
        Action::Test { name } => {
            let server = registry.get(&name)?;
            results.push(registry.check(&server).await.map_err(|failure| failure.to_string()).map(|checked| {
                checked.tools.iter().fold(summary(&server, &checked), |lines, tool| lines + "\n  " + &tool.name)
            }));
        }
        Action::Login { name, sign_in } => match log_in(&host, &name, &sign_in).await {
            Err(error) if !error.is::<Failure>() => return Err(error),
            ended => results.push(ended.map_err(|error| format!("{error:#}"))),
        },
        Action::Refresh { name } => {
            let servers = name.map_or_else(|| registry.list(), |name| Ok(vec![registry.get(&name)?]))?;
            let refresh =
                async |server| Ok(summary(server, &registry.check(server).await.map_err(|it| it.to_string())?));
            results = join_all(servers.iter().map(refresh)).await;
        }
        Action::Remove { name } => {
            host.remove_server(&name)?.inspect(|folder| super::remove::note_kept_files(folder));
            results.push(Ok(format!("removed {name}")));
        }
    }
    results.iter().for_each(|result| result.as_ref().map_or_else(output::error, output::line));
    Ok(if results.iter().all(Result::is_ok) { Exit::Success } else { Exit::Failure })
}

async fn log_in(host: &Host, name: &str, options: &SignInArgs) -> anyhow::Result<String> {
    let mut server = host.registry().get(name)?;
    let provider = provider_of(host, &server).await?;
    let provider = provider.with_context(|| format!("`{name}` does not sign people in by OAuth"))?;
    options.read(host).await?.sign_in(host, provider, &mut server, &Terminal::SILENT).await?;
    host.registry().put(server.clone())?;
    Ok(format!("signed in to {}", summary(&server, &host.registry().check(&server).await?)))
}

fn summary(server: &ServerBinding, checked: &Checked) -> String {
    format!("{}: {}, MCP {}", server.name, output::counted(checked.tools.len(), "tool"), checked.revision)
}

fn list(servers: &[ServerBinding], as_json: bool) {
    if as_json {
        let brief =
            |it: &ServerBinding| json!({"name": it.name, "transport": it.transport_name(), "location": it.location()});
        return output::json(&json!({"servers": servers.iter().map(brief).collect::<Vec<_>>()}));
    }
    let Some(width) = servers.iter().map(|server| server.name.chars().count()).max() else {
        return output::note("no server is registered\nhint: add one with `greentic server add`");
    };
    for server in servers {
        output::line(format!("{:width$}  {:5}  {}", server.name, server.transport_name(), server.location()));
    }
}

impl Add {
    fn servers(&self) -> anyhow::Result<Vec<ServerBinding>> {
        let Some(file) = &self.from else { return Ok(vec![self.described()?]) };
        let Bindings { mut servers, notes, .. } = Bindings::read(file)?;
        notes.iter().for_each(output::warning);
        ensure!(!servers.is_empty(), "{} names no MCP server", file.display());
        if let Some(name) = &self.name {
            let known = did_you_mean(name, servers.iter().map(|server| server.name.as_str()));
            servers.retain(|server| server.name == *name);
            ensure!(!servers.is_empty(), "{} has no server `{name}`\nhint: {known}", file.display());
        }
        Ok(servers)
    }

    fn described(&self) -> anyhow::Result<ServerBinding> {
        let name = self.name.as_deref().unwrap_or_default();
        let mut server = match self.command.split_first() {
            Some((command, args)) => {
                ServerBinding::stdio(name, anchored(command), args.iter().map(|word| anchored(word)).collect())
            }
            None => ServerBinding::http(name, self.url.as_deref().unwrap_or_default(), self.headers()?),
        }
        .map_err(anyhow::Error::msg)?;
        if self.allow_env.iter().any(|name| name.contains('=')) {
            bail!("--allow-env takes a name, not a value\nhint: for a key, use --secret NAME=store:NAME");
        }
        if !self.command.is_empty() {
            server.grant.sandbox = self.confinement.to_sandbox(&self.allow_net)?;
        }
        ServerBinding::check_allowlist(&self.allow_net).map_err(|cause| anyhow!("--allow-net: {cause}"))?;
        server.grant.network.allow.extend(self.allow_net.iter().cloned());
        server.grant.env.passthrough.clone_from(&self.allow_env);
        for given in &self.secret {
            let (name, source) = named_source("--secret", given)?;
            server.grant.secrets.push(SecretGrant::new(name, source));
        }
        Ok(server)
    }

    fn headers(&self) -> anyhow::Result<Vec<(String, Header)>> {
        let mut headers = Vec::new();
        for given in &self.header {
            let (name, value) = given.split_once(':').context("--header takes `NAME: VALUE`")?;
            ensure!(
                !name.eq_ignore_ascii_case("authorization"),
                "--header would store the credential as plain text\nhint: name its source with --bearer or --basic"
            );
            headers.push((name.to_owned(), Header::Text(value.trim().to_owned())));
        }
        let secret = |prefix: &str, source| Header::Secret { prefix: prefix.to_owned(), source, mask: true };
        if let Some(given) = &self.bearer {
            headers.push(("Authorization".to_owned(), secret("Bearer ", source("--bearer", given)?)));
        }
        if let Some(given) = &self.basic {
            headers.push(("Authorization".to_owned(), Header::Basic { source: source("--basic", given)?, mask: true }));
        }
        if let Some(given) = &self.api_key {
            let (name, source) = named_source("--api-key", given)?;
            headers.push((name.to_owned(), secret("", source)));
        }
        Ok(headers)
    }
}

fn source(flag: &str, given: &str) -> anyhow::Result<SecretSource> {
    given.parse().map_err(|cause| anyhow!("{flag}: {cause}"))
}

fn named_source<'a>(flag: &str, given: &'a str) -> anyhow::Result<(&'a str, SecretSource)> {
    let (name, rest) =
        given.split_once('=').with_context(|| format!("{flag} takes NAME=SOURCE, such as NAME=env:VAR"))?;
    Ok((name, source(flag, rest)?))
}
