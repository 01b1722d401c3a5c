//! A source that is being added. Until it is finished, dropping it removes all that has been stored for it.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use greentic_catalog::{ListingSize, Tool};
use greentic_document::Problem;
use greentic_market::{Access, Added, AddedSources, Client, ClientEntry, ClientFile, Origin, hands_out_credentials};
use greentic_policy::{SecretResolver, SecretSource, plain_name};
use greentic_runtime::Host;
use secrecy::ExposeSecret;

use super::Adding;
use crate::commands::remove::forget;
use crate::commands::serve::client_config::{MAX_JOINT_LENGTH, stdio_entry, warn_of_variables};
use crate::output;

const RESERVED: [&str; 3] = ["local", greentic_catalog::AGENT, greentic_catalog::SCRIPT];
const MAX_NAME_LENGTH: usize = 32;

pub(super) struct Draft {
    host: Host,
    pub(super) name: String,
    pub(super) added: Added,
    made_key_file: Option<PathBuf>,
    /// Where a confined server keeps its own files, unless an earlier server of this name left some there.
    new_home: Option<PathBuf>,
    is_finished: bool,
}

impl Adding {
    /// `suggested` names the source unless `--as` does.
    pub(super) fn begin(&self, from: Origin, suggested: &str) -> anyhow::Result<Draft> {
        let name = self.args.name.clone().unwrap_or_else(|| tidy_name(suggested));
        let another = "choose another name with --as";
        let rule =
            format!("a name is up to {MAX_NAME_LENGTH} letters, digits, `-` and single `_`, and starts with a letter");
        ensure!(is_valid(&name), Problem::new(format!("`{name}` cannot name a source: {rule}")).fix(another));
        ensure!(
            !RESERVED.contains(&&*name),
            Problem::new(format!("`{name}` is the name of a built-in source")).fix(another)
        );
        let is_server = self.host.registry().list()?.iter().any(|server| server.name == name);
        if is_server || AddedSources::read(self.host.home())?.get(&name).is_some() {
            let fix = format!("see `greentic update {name}` and `greentic remove {name}`, or {another}");
            bail!(Problem::new(format!("`{name}` has been added already")).fix(fix));
        }
        if let Some(client) = self.args.client {
            ClientFile::open(client, &client.file()?)?.check_free(&name)?;
        }
        let new_home = Some(greentic_confine::home_of(self.host.home(), &name)).filter(|home| !home.exists());
        let (host, added) = (self.host.clone(), Added::new(from));
        Ok(Draft { host, name, added, made_key_file: None, new_home, is_finished: false })
    }

    /// The key that `--key` names.
    pub(super) async fn given_key(&self) -> anyhow::Result<Option<String>> {
        let key = match self.args.key.as_deref() {
            None => return Ok(None),
            Some("-") => {
                let mut text = String::new();
                std::io::stdin().take(1 << 20).read_to_string(&mut text).context("cannot read stdin")?;
                text
            }
            Some(source) => self.value_of(&source.parse().map_err(|cause| anyhow!("--key: {cause}"))?).await?,
        };
        ensure!(!key.trim().is_empty(), "--key: the key is empty");
        Ok(Some(key.trim().to_owned()))
    }

    pub(super) async fn value_of(&self, source: &SecretSource) -> anyhow::Result<String> {
        Ok(self.host.secrets().resolve(source).await?.expose_secret().to_owned())
    }

    /// Puts `value` in the secret store, as the source's own secret `key`.
    pub(super) async fn keep_secret(&self, draft: &mut Draft, key: &str, value: &str) -> anyhow::Result<SecretSource> {
        let name = format!("added/{}/{:.80}", draft.name, plain_name(key));
        ensure!(!draft.added.secrets.contains(&name), like_named_keys(key));
        self.prepare_secret(draft, &name).await?;
        let (store, stored, value) = (self.host.secrets().store().clone(), name.clone(), value.into());
        tokio::task::spawn_blocking(move || store.set(&stored, &value)).await??;
        Ok(SecretSource::Store(name))
    }

    /// Makes sure that the store can take a secret, and records `name` as the source's own.
    pub(super) async fn prepare_secret(&self, draft: &mut Draft, name: &str) -> anyhow::Result<()> {
        let store = self.host.secrets().store().clone();
        let probed = store.clone();
        let missing = tokio::task::spawn_blocking(move || anyhow::Ok(probed.missing_key_file()?.map(PathBuf::from)));
        if let Some(file) = missing.await?? {
            output::note(format_args!(
                "There is no OS keyring here to hold the key of the secret store. It can be kept in {}, which only you can read.",
                file.display()
            ));
            self.dialogue.require_yes("Make that key file?").await?;
            store.make_key_file()?;
            draft.made_key_file = Some(file);
        }
        if draft.added.secrets.iter().all(|own| own != name) {
            draft.added.secrets.push(name.to_owned());
        }
        Ok(())
    }

    /// Asks what the tools may do, and records the source with that. Its grant is recorded after this, so that it is never
    /// usable without its rules.
    pub(super) async fn record(&self, draft: &mut Draft, tools: &[&Tool]) -> anyhow::Result<()> {
        let reads = tools.iter().filter(|tool| tool.is_read_only()).count();
        output::note(format_args!("It has {}, and {reads} of them only read.", output::counted(tools.len(), "tool")));
        let question = "What may they do? 1: only read  2: ask me before each write  3: everything  [2]:";
        draft.added.access = loop {
            if let Some(access) = self.args.access {
                break access;
            }
            match self.dialogue.ask(question).await?.as_deref() {
                Some("1") => break Access::ReadOnly,
                Some("2") | None => break Access::Ask,
                Some("3") => break Access::Everything,
                Some(_) => output::note("Type 1, 2 or 3, or press Ctrl-C to add nothing."),
            }
        };
        draft.added.guarded = guarded_among(tools);
        AddedSources::set(self.host.home(), &draft.name, Some(&draft.added))
    }

    /// Gives the source to a client, and says what has been added. `variables` are those that its grant reads.
    pub(super) async fn finish(
        &self,
        mut draft: Draft,
        tools: &[&Tool],
        variables: BTreeSet<String>,
    ) -> anyhow::Result<()> {
        let (name, Added { access, guarded, .. }) = (draft.name.clone(), draft.added.clone());
        if let Some(client) = self.choose_client(&name).await? {
            give_to_client(&self.host, &name, &mut draft.added, client, tools)?;
            warn_of_variables(&variables);
        }
        draft.is_finished = true;
        let access = match access {
            Access::ReadOnly => "It can only read",
            Access::Ask => "You are asked before it writes",
            Access::Everything => "It may do whatever its key may",
        };
        let guarded = match guarded.len() {
            count @ 1.. if draft.added.access != Access::Everything => {
                format!(" You are asked before {} that may give out credentials.", output::counted(count, "read"))
            }
            _ => String::new(),
        };
        output::line(format!("Added `{name}`. {access}.{guarded}"));
        if draft.added.clients.is_empty() {
            output::note(format_args!(
                "hint: see `greentic tools {name}`, or give it to a client with `greentic update {name} --client CLIENT`"
            ));
        }
        Ok(())
    }

    async fn choose_client(&self, name: &str) -> anyhow::Result<Option<Client>> {
        let is_installed = |client: &Client| {
            let is_free = |file: &PathBuf| ClientFile::open(*client, file).and_then(|it| it.check_free(name)).is_ok();
            let has_folder = |file: &PathBuf| *client != Client::ClaudeCode && file.with_file_name("").exists();
            client.file().is_ok_and(|file| (file.exists() || has_folder(&file)) && is_free(&file))
        };
        let installed: Vec<_> = Client::ALL.into_iter().filter(is_installed).map(Client::as_str).collect();
        while self.args.client.is_none() && !installed.is_empty() {
            let question = format!("Give it to a client? Type {}, or press Enter for none:", installed.join(" or "));
            match self.dialogue.ask(question).await? {
                None => break,
                Some(typed) if installed.contains(&&*typed) => return Ok(typed.parse().ok()),
                Some(_) => {}
            }
        }
        Ok(self.args.client)
    }
}

/// Of two keys that are stored or granted under one name, one would be sent in place of the other.
pub(super) fn like_named_keys(key: &str) -> Problem {
    Problem::new(format!("it asks for `{key}` and for another key whose name differs only in case or punctuation"))
        .fix("leave one of them out, or ask its publisher to rename one")
}

impl Draft {
    /// For its copy or its installed package.
    pub(super) fn folder(&self) -> PathBuf {
        AddedSources::copies(self.host.home()).join(&self.name)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_finished {
            self.new_home.iter().for_each(|home| _ = std::fs::remove_dir_all(home));
            forget(&self.host, &self.name, &self.added).err().iter().for_each(output::report);
            // Another command may have stored a secret under that key meanwhile.
            let is_unused = self.host.secrets().store().list().is_ok_and(|secrets| secrets.is_empty());
            self.made_key_file.iter().filter(|_| is_unused).for_each(|file| _ = std::fs::remove_file(file));
        }
    }
}

pub(crate) fn guarded_among(tools: &[&Tool]) -> Vec<String> {
    tools.iter().filter(|tool| hands_out_credentials(tool)).map(|tool| tool.name.clone()).collect()
}

/// Writes the client's entry, and records that it has one.
pub(crate) fn give_to_client(
    host: &Host,
    name: &str,
    added: &mut Added,
    client: Client,
    tools: &[&Tool],
) -> anyhow::Result<()> {
    let is_large = ListingSize::of(tools.iter().copied()).excess_for_cursor().is_some();
    let mut words =
        vec!["serve".to_owned(), name.to_owned(), format!("--max-name-length={}", MAX_JOINT_LENGTH - name.len())];
    words.extend(is_large.then(|| "--scripts".to_owned()));
    let entry = ClientEntry { client, file: client.file()? };
    let backup = ClientFile::open(client, &entry.file)?.set(name, &stdio_entry(words)?)?;
    output::note(format_args!("Wrote it into {}. Restart {} to use it.", entry.file.display(), client.as_str()));
    backup.iter().for_each(|backup| output::note(format_args!("The earlier file is kept as {}.", backup.display())));
    if is_large {
        output::note("It has too many tools to list, so the model will search for them and call them from scripts.");
    }
    if !added.clients.contains(&entry) {
        added.clients.push(entry);
    }
    AddedSources::set(host.home(), name, Some(added))
}

fn is_valid(name: &str) -> bool {
    name.len() <= MAX_NAME_LENGTH
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        && !name.contains("__")
        && !name.ends_with('_')
}

/// `Gitea API` becomes `gitea`, and `mcp-server-git` becomes `git`.
fn tidy_name(text: &str) -> String {
    const FILLERS: [&str; 9] = ["api", "rest", "web", "the", "mcp", "server", "openapi", "swagger", "www"];
    let text = text.to_ascii_lowercase();
    let is_version = |word: &str| word.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty() && !is_version(word));
    let telling: Vec<_> = words.filter(|word| !FILLERS.contains(word)).take(2).collect();
    if telling.is_empty() { "api".to_owned() } else { format!("{:.MAX_NAME_LENGTH$}", telling.join("_")) }
}
