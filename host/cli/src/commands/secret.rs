mod login;

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, anyhow, ensure};
use greentic_secrets::{MAX_SECRET_BYTES, Store};
use greentic_storage::Home;
use serde_json::json;

use crate::{Exit, output};

/// Keep secrets in the encrypted store, to be granted as store:NAME
#[derive(clap::Args)]
#[command(after_help = "Examples:
  greentic secret set weather
  greentic run packs/weather-bot --allow-net api.weatherapi.com --secret ApiKeyAuth=store:weather

The store's key is in the OS keyring, unless GREENTIC_STORE_KEY_FILE or GREENTIC_STORE_KEY supplies one.")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Store a value, from a hidden prompt or from stdin
    #[command(after_help = "Examples:\n  greentic secret set weather\n  greentic secret set weather < key.txt")]
    Set {
        name: String,
        // Caught here, since clap's own error would repeat it.
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Vec<String>,
    },
    Login(Box<login::Args>),
    /// List the names. Values are never shown
    #[command(after_help = "Example:\n  greentic secret list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a secret
    #[command(after_help = "Example:\n  greentic secret remove weather")]
    Remove {
        name: String,
    },
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env()?;
    let store = Store::new(&home);
    match args.action {
        Action::Set { name, value } => {
            ensure!(
                value.is_empty(),
                "a value is not taken as an argument, where other users and the shell's history can see it\n\
                 hint: give the name alone, and type the value when asked or send it to stdin"
            );
            tokio::task::spawn_blocking(move || set(&store, &name)).await??;
        }
        Action::Login(args) => return login::run(*args, &home).await,
        Action::List { json: true } => output::json(&json!({"secrets": store.list()?})),
        Action::List { json: false } => list(&store)?,
        Action::Remove { name } => {
            store.remove(&name)?;
            output::note(format_args!("Removed `{name}`"));
        }
    }
    Ok(Exit::Success)
}

fn set(store: &Store, name: &str) -> anyhow::Result<()> {
    store.prepare(name)?;
    let text = match io::stdin().is_terminal() {
        true => {
            rpassword::prompt_password(format!("Value of {name} (not shown): ")).context("cannot read the value")?
        }
        false => read_stdin()?,
    };
    store.set(name, &text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())?;
    output::note(format_args!("Stored `{name}`; grant it with --secret NAME=store:{name}"));
    Ok(())
}

fn read_stdin() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(2 * MAX_SECRET_BYTES as u64).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(bytes.len() < 2 * MAX_SECRET_BYTES, "the value is over {} KiB", MAX_SECRET_BYTES >> 10);
    String::from_utf8(bytes).map_err(|_| anyhow!("the value is not UTF-8 text\nhint: save it as UTF-8, or in base64"))
}

fn list(store: &Store) -> anyhow::Result<()> {
    let secrets = store.list()?;
    let Some(width) = secrets.iter().map(|secret| secret.name.len()).max() else {
        output::note("The store is empty\nhint: add a secret with `greentic secret set NAME`");
        return Ok(());
    };
    for secret in secrets {
        output::line(format!("{:width$}  {}  {}", secret.name, secret.kind.as_str(), secret.updated));
    }
    Ok(())
}
