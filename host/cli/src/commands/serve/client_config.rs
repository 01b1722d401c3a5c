//! `serve --print-config`. A client starts the server from another folder, with almost no environment.

use std::collections::BTreeSet;

use anyhow::Context;
use clap::parser::ValueSource;
use greentic_catalog::{MAX_NAME_LENGTH, safe_name};
use greentic_document::name_list;
use greentic_policy::{Grant, SecretSource};
use greentic_runtime::{Host, Source, Workspace};
use serde_json::{Map, Value, json};

use super::Args;
use crate::{Exit, output};

/// Variables that say where this user's grants, cache and store key are. The first five are paths.
const WHEREABOUTS: [&str; 6] = [
    "GREENTIC_HOME",
    "GREENTIC_STORE_KEY_FILE",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "DBUS_SESSION_BUS_ADDRESS",
];
const STORE_KEY: &str = "GREENTIC_STORE_KEY";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Client {
    /// Claude Desktop, Claude Code and Cursor
    #[value(alias = "cursor")]
    Claude,
    Vscode,
}

pub(super) async fn print(client: Client, args: &Args, host: &Host, workspace: &Workspace) -> anyhow::Result<Exit> {
    let mut entry = match args.http.http {
        Some(address) => json!({"type": "http", "url": format!("http://{address}/mcp")}),
        None => {
            json!({"type": "stdio", "command": std::env::current_exe()?, "args": arguments()?, "env": whereabouts()?})
        }
    };
    if args.http.token.is_some() {
        entry["headers"] = json!({"Authorization": "Bearer TOKEN"});
        output::note("put the token in the place of TOKEN");
    }
    let name = match &workspace.sources[..] {
        [only] => safe_name(&only.source.name, MAX_NAME_LENGTH),
        _ => "greentic".to_owned(),
    };
    let list = if client == Client::Vscode { "servers" } else { "mcpServers" };
    output::line(format!("{:#}", json!({list: {name: entry}})));
    let variables = report_missing_grants(host, workspace).await?;
    if !variables.is_empty() && args.http.http.is_none() {
        output::warning(format_args!(
            "a client will not pass on these variables: {}\n\
             hint: keep keys with `greentic secret set NAME` and bind them as store:NAME, or add the variables to \"env\"",
            name_list(variables.iter().map(String::as_str))
        ));
    }
    Ok(Exit::Success)
}

/// This command line, less `--print-config`, with every path made absolute.
fn arguments() -> anyhow::Result<Vec<String>> {
    let definition = <Args as clap::Args>::augment_args(clap::Command::new("serve"));
    let given = definition.clone().try_get_matches_from(std::env::args_os().skip_while(|word| word != "serve"))?;
    let mut words = vec!["serve".to_owned()];
    for argument in definition.get_arguments().filter(|argument| argument.get_id() != "print_config") {
        let id = argument.get_id().as_str();
        let is_given = matches!(given.value_source(id), Some(ValueSource::CommandLine | ValueSource::EnvVariable));
        if !is_given || !argument.get_action().takes_values() && !given.get_flag(id) {
            continue;
        }
        let values = given.get_raw(id).into_iter().flatten();
        for value in values {
            let value = from_anywhere(id, value.to_str().context("a client's configuration can hold only UTF-8")?)?;
            words.push(match argument.get_long() {
                Some(flag) if argument.get_action().takes_values() => format!("--{flag}={value}"),
                Some(flag) => format!("--{flag}"),
                None => value,
            });
        }
    }
    Ok(words)
}

fn from_anywhere(id: &str, value: &str) -> anyhow::Result<String> {
    Ok(match (id, value.split_once('=')) {
        ("sources", _) => absolute_source(value)?,
        ("bindings" | "record" | "replay", _) => absolute(value)?,
        ("component", Some((name, source))) => format!("{name}={}", absolute_source(source)?),
        ("secret", Some((name, source))) if let Some(file) = source.strip_prefix("file:") => {
            let (file, origin) = file.split_at(file.rfind("@http").unwrap_or(file.len()));
            format!("{name}=file:{}{origin}", absolute(file)?)
        }
        _ => value.to_owned(),
    })
}

fn absolute_source(reference: &str) -> anyhow::Result<String> {
    // A link is not followed, since its name is the source's.
    if std::fs::exists(reference).unwrap_or(false) {
        return absolute(reference);
    }
    Source::locate(reference).map_or_else(|| Ok(reference.to_owned()), absolute)
}

fn absolute(path: impl AsRef<std::path::Path>) -> anyhow::Result<String> {
    std::path::absolute(path)?.to_str().map(str::to_owned).context("a client's configuration can hold only UTF-8")
}

fn whereabouts() -> anyhow::Result<Map<String, Value>> {
    let set =
        WHEREABOUTS.into_iter().filter_map(|name| Some((name, std::env::var(name).ok().filter(|it| !it.is_empty())?)));
    let spelt_out = |name: &str, value: String| if name.starts_with("DBUS") { Ok(value) } else { absolute(value) };
    set.map(|(name, value)| Ok((name.to_owned(), spelt_out(name, value)?.into()))).collect()
}

/// Warns of what each component asks for and is not granted. Returns the variables that the grants rely on.
async fn report_missing_grants(host: &Host, workspace: &Workspace) -> anyhow::Result<BTreeSet<String>> {
    let mut variables = BTreeSet::new();
    for loaded in &workspace.sources {
        loaded.tools.list().await.problems.iter().for_each(output::warning);
        for (component, asks) in loaded.asks().await {
            let grant = &component.grant().await.map_err(greentic_catalog::Failure::from)?;
            variables.extend(variables_of(grant));
            let missing = asks.beyond(grant);
            let origins = missing.network.iter().map(|origin| format!("access to {origin}"));
            let secrets = missing.secrets.iter().map(|secret| format!("the secret `{}`", secret.name));
            let lacks: Vec<_> =
                origins.chain(secrets).chain(missing.env.iter().map(|name| format!("the variable {name}"))).collect();
            if !lacks.is_empty() {
                let (name, source) = (component.name(), &loaded.source.identity);
                output::warning(format_args!(
                    "`{name}` will lack {}\nhint: run `greentic allow {source}`",
                    lacks.join(", ")
                ));
            }
        }
    }
    let servers = host.registry().after(&host.bindings().servers)?;
    for server in servers.iter().filter(|server| workspace.catalog.entry(&server.name).is_ok()) {
        variables.extend(variables_of(&server.effective_grant()));
    }
    // Every client passes these on.
    variables.retain(|name| !["PATH", "HOME"].contains(&name.as_str()));
    Ok(variables)
}

fn variables_of(grant: &Grant) -> impl Iterator<Item = String> {
    grant
        .secrets
        .iter()
        .flat_map(|secret| variables_behind(&secret.source))
        .chain(grant.host_secrets().flat_map(|(_, source)| variables_behind(source)))
        .chain(grant.env.passthrough.iter().cloned())
}

fn variables_behind(source: &SecretSource) -> Vec<String> {
    match source {
        SecretSource::Env(name) => vec![name.clone()],
        SecretSource::Store(_) if std::env::var_os(STORE_KEY).is_some() => vec![STORE_KEY.to_owned()],
        SecretSource::OAuth(_) | SecretSource::Aws(_) => source.parts().iter().flat_map(variables_behind).collect(),
        _ => Vec::new(),
    }
}
