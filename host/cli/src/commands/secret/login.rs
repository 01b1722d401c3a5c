use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use greentic_document::Document;
use greentic_policy::{SecretResolver, SecretSource, SecretString};
use greentic_runtime::{Host, HostOptions};
use greentic_secrets::{Login, LoginOptions};
use greentic_storage::Home;
use url::Url;

use crate::grants::GrantArgs;
use crate::{Exit, output};

/// Sign in to an OAuth provider in the browser. store:NAME then gives a current access token
#[derive(clap::Args)]
#[command(after_help = "Examples:
  greentic secret login google --client-file client_secret.json --scope https://www.googleapis.com/auth/spreadsheets
  greentic secret login tracker --auth-url https://id.example.com/authorize --token-url https://id.example.com/token \\
    --client-id my-app --scope offline_access")]
pub(super) struct Args {
    name: String,
    /// The JSON file of a Google OAuth client, in place of the next four flags
    #[arg(long, value_name = "FILE", conflicts_with_all = ["auth_url", "token_url", "client_id", "client_secret"])]
    client_file: Option<PathBuf>,
    /// The authorization endpoint, with any parameters of the provider's own
    #[arg(long, value_name = "URL", required_unless_present = "client_file")]
    auth_url: Option<Url>,
    /// The token endpoint
    #[arg(long, value_name = "URL", required_unless_present = "client_file")]
    token_url: Option<Url>,
    /// The id of the client that you registered with the provider
    #[arg(long, value_name = "ID", required_unless_present = "client_file")]
    client_id: Option<String>,
    /// Its secret, if it has one: env:VAR, file:PATH or store:NAME
    #[arg(long, value_name = "SOURCE")]
    client_secret: Option<String>,
    /// What to ask for. It may be repeated
    #[arg(long)]
    scope: Vec<String>,
    /// The port of the redirect address, http://127.0.0.1:PORT/ [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// A bindings file whose `network` has the private range or CA of the token endpoint
    #[arg(long, value_name = "FILE")]
    bindings: Vec<PathBuf>,
}

struct Client {
    auth_url: Url,
    token_url: Url,
    client_id: String,
    client_secret: Option<SecretString>,
}

pub(super) async fn run(args: Args, home: &Home) -> anyhow::Result<Exit> {
    let bindings = GrantArgs { bindings: args.bindings.clone(), ..GrantArgs::default() }.to_bindings()?;
    let host = Host::new(HostOptions { bindings, ..HostOptions::new(home.clone()) });
    let Client { mut auth_url, token_url, client_id, client_secret } = match &args.client_file {
        Some(file) => Client::read(file)?,
        None => Client::from_flags(&args, &host).await?,
    };
    // Google gives a refresh token only when asked, and only to a user who consents anew.
    if args.client_file.is_some() || auth_url.host_str() == Some("accounts.google.com") && auth_url.query().is_none() {
        auth_url.query_pairs_mut().extend_pairs([("access_type", "offline"), ("prompt", "consent")]);
    }
    let Args { name, scope: scopes, port, .. } = args;
    let options = LoginOptions { name: name.clone(), auth_url, token_url, client_id, client_secret, scopes, port };
    let login = Login::begin(host.secrets(), options).await?;
    output::note(format_args!("Open this address in a browser on this machine, and sign in:\n{}", login.url()));
    if let Err(error) = login.finish().await {
        output::report(&error);
        return Ok(Exit::Failure);
    }
    output::note(format_args!("Stored the login `{name}`; grant it with --secret NAME=store:{name}"));
    Ok(Exit::Success)
}

impl Client {
    async fn from_flags(args: &Args, host: &Host) -> anyhow::Result<Self> {
        let resolve = async |given: &str| {
            host.secrets().resolve(&given.parse::<SecretSource>()?).await.map_err(|problem| problem.to_string())
        };
        let client_secret = match &args.client_secret {
            Some(given) => Some(resolve(given).await.map_err(|cause| anyhow!("--client-secret: {cause}"))?),
            None => None,
        };
        Ok(Self {
            auth_url: args.auth_url.clone().context("--auth-url is needed")?,
            token_url: args.token_url.clone().context("--token-url is needed")?,
            client_id: args.client_id.clone().context("--client-id is needed")?,
            client_secret,
        })
    }

    /// The file is one line that holds the secret, so no error quotes it.
    fn read(file: &Path) -> anyhow::Result<Self> {
        let document = Document::read(file).map_err(|fault| anyhow!("{fault}"))?;
        let client = document.value.get("installed").unwrap_or(&document.value["web"]);
        let text = |key: &str| {
            client[key].as_str().with_context(|| {
                format!(
                    "{} has no `installed.{key}`\nhint: download the JSON of an OAuth client of the type \"Desktop app\"",
                    file.display()
                )
            })
        };
        let url = |key| Url::parse(text(key)?).with_context(|| format!("`{key}` in {} is not a URL", file.display()));
        Ok(Self {
            client_id: text("client_id")?.to_owned(),
            auth_url: url("auth_uri")?,
            token_url: url("token_uri")?,
            client_secret: text("client_secret").ok().map(SecretString::from),
        })
    }
}
