//! `greentic add`: works out what it was given, and hands that to the file for its kind.

mod api;
pub(super) mod components;
pub(super) mod copy;
pub(super) mod dialogue;
pub(super) mod draft;
pub(super) mod entry;
mod server;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use greentic_catalog::Failure;
use greentic_document::Problem;
use greentic_market::{Access, Client, Discovered, Downloader, Offer, Origin, discover, is_url};
use greentic_pack::Reference;
use greentic_runtime::Host;
use url::Url;

use super::search::IndexArgs;
use super::serve::stop_signal;
use crate::grants::{GrantArgs, Workload};
use crate::sign_in::SignInArgs;
use crate::{Exit, output};
use copy::Copy;
use dialogue::{Dialogue, with_spinner};

/// Add an API or an MCP server under a name, with its key and its grant
#[derive(clap::Args)]
#[command(after_help = "Examples:
  greentic add https://git.example.com --client cursor
  greentic add io.github.acme/tracker --as tracker
  greentic add --as notes --allow-write ./notes -- notes-server ./notes
  greentic add api.yaml --yes --base-url https://api.example.com --key env:API_KEY")]
pub(crate) struct Args {
    /// A service's address, a description's URL or file, an MCP endpoint, a marketplace name or an oci:// reference
    #[arg(required_unless_present = "command")]
    what: Option<String>,
    /// Or the command that starts an MCP server
    #[arg(last = true, conflicts_with = "what")]
    command: Vec<String>,
    /// The name that commands will take as a SOURCE
    #[arg(long = "as", value_name = "NAME")]
    name: Option<String>,
    /// Give it to claude-desktop, claude-code, cursor or vscode
    #[arg(long)]
    client: Option<Client>,
    /// What its tools may do: read-only, ask (before each write) or everything [default: ask]
    #[arg(long, conflicts_with = "read_only")]
    access: Option<Access>,
    /// Ask nothing
    #[arg(long, short)]
    yes: bool,
    /// Where the API is, in place of what its description says
    #[arg(long, value_name = "URL")]
    base_url: Option<Url>,
    /// Read the key from env:VAR, file:PATH or - (standard input), and keep it in the secret store
    #[arg(long, value_name = "SOURCE")]
    key: Option<String>,
    /// A value that a marketplace entry asks for, and that is no secret
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Let a command read this folder
    #[arg(long, value_name = "FOLDER")]
    allow_read: Vec<PathBuf>,
    /// Let a command read and write this folder
    #[arg(long, value_name = "FOLDER")]
    allow_write: Vec<PathBuf>,
    /// Run a command with all of your rights
    #[arg(long, conflicts_with_all = ["allow_read", "allow_write", "allow_net"])]
    no_sandbox: bool,
    #[command(flatten)]
    indexes: IndexArgs,
    #[command(flatten)]
    grants: GrantArgs,
    #[command(flatten)]
    sign_in: SignInArgs,
}

/// One run of the command.
struct Adding {
    args: Args,
    host: Host,
    downloader: Downloader,
    dialogue: Dialogue,
}

pub(crate) async fn run(mut args: Args) -> anyhow::Result<Exit> {
    if std::mem::take(&mut args.grants.rules.read_only) {
        args.access = Some(Access::ReadOnly);
    }
    ensure!(args.grants.record.is_none() && args.grants.replay.is_none(), "`greentic add` takes no recording");
    let dialogue = Dialogue::new(args.yes, "added")?;
    let host = Host::new(args.grants.options(Workload::OneCall)?);
    super::allow::check_unrecorded(host.bindings())?;
    let mut adding = Adding { downloader: host.downloader(), args, host, dialogue };
    until_stopped(adding.add()).await
}

/// Drops `work` at Ctrl-C, which undoes what it has begun.
pub(super) async fn until_stopped(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<Exit> {
    let stop = stop_signal()?;
    tokio::select! {
        biased;
        () = stop => Ok(Exit::Cancelled),
        ended = work => match ended {
            Ok(()) => Ok(Exit::Success),
            // The source did not work, where any other error is about what was typed.
            Err(error) if error.is::<Failure>() => {
                output::report(&error);
                Ok(Exit::Failure)
            }
            Err(error) => Err(error),
        },
    }
}

impl Adding {
    async fn add(&mut self) -> anyhow::Result<()> {
        let Some(what) = self.args.what.clone() else { return self.add_command().await };
        if is_url(&what) {
            let url = Url::parse(&what).with_context(|| format!("{what} is not a URL"))?;
            let has_login = !url.username().is_empty() || url.password().is_some();
            ensure!(
                !has_login,
                "the address holds a login, which would be kept as plain text\nhint: leave it out, and give the key when asked"
            );
            self.downloader.trust(&url);
            return self.add_address(&url).await;
        }
        if Reference::is_one(&what) {
            return self.add_code(Origin::Oci(what.clone()), &Reference::parse(&what)?.name()).await;
        }
        let path = Path::new(&what);
        if path.is_file() {
            let stem = path.file_name().and_then(|name| name.to_str()?.split('.').next()).unwrap_or_default();
            return self.add_code(Origin::File(std::path::absolute(path)?), stem).await;
        }
        if path.is_dir() {
            let fix =
                "build it with `greentic pack build` and add the .gtpack, or grant the folder with `greentic allow`";
            bail!(Problem::new(format!("{what} is a folder, of which no copy can be pinned")).fix(fix));
        }
        // A mistyped file's name is not sent to the marketplace.
        let is_like_a_file = what.starts_with(['.', '/', '~'])
            || [".json", ".yaml", ".yml", ".wasm", ".gtpack"].iter().any(|end| what.ends_with(end));
        ensure!(!is_like_a_file, "there is no file {what}\nhint: check the path; an address starts with https://");
        self.add_from_marketplace(&what).await
    }

    async fn add_address(&mut self, url: &Url) -> anyhow::Result<()> {
        let found = with_spinner(format!("Looking at {url}"), discover(url, &self.downloader)).await;
        match found.map_err(api::about_the_network)? {
            Discovered::Description(found) => {
                output::note(format_args!("Found its description at {}", found.url));
                let served = api::Served { url: found.url.clone(), is_guessed: found.is_guessed };
                let copy = Copy::of_description(found.bytes, found.description);
                self.add_api(Origin::Url(found.url.into()), copy, None, Some(served)).await
            }
            Discovered::Code(bytes) => {
                let stem = url.path().rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or_default();
                self.add_components(Origin::Url(url.to_string()), Copy::of_code(bytes), stem).await
            }
            Discovered::Endpoints(endpoints) => self.add_endpoint(&endpoints).await,
        }
    }

    /// Adds whatever is at `from`, which may be a description, a component or a pack.
    async fn add_code(&mut self, from: Origin, name: &str) -> anyhow::Result<()> {
        let copy = Copy::fetch(&from, &self.host, &self.downloader).await?;
        match copy.description.is_some() {
            true => self.add_api(from, copy, Some(name), None).await,
            false => self.add_components(from, copy, name).await,
        }
    }

    async fn add_from_marketplace(&mut self, name: &str) -> anyhow::Result<()> {
        for index in self.args.indexes.open(&self.host)? {
            let from = |version: &str| Origin::Marketplace {
                name: name.to_owned(),
                index: index.url.to_string(),
                version: version.to_owned(),
            };
            match with_spinner(format!("Looking for {name}"), index.look_up(name)).await? {
                None => {}
                Some(Offer::Server(entry)) => return self.add_entry(from(&entry.version), &entry).await,
                Some(Offer::Description { url, version }) => {
                    let copy = Copy::download(&url, index.downloader()).await?;
                    let own = name
                        .split_once(':')
                        .map_or_else(|| name.split('.').next().unwrap_or(name), |(_, service)| service);
                    return self.add_api(from(&version), copy, Some(own), None).await;
                }
            }
        }
        bail!(
            Problem::new(format!("`{name}` is no file, and the marketplace has no entry of that name"))
                .fix(format!("find its name with `greentic search`, or give an address such as https://{name}"))
        )
    }
}
