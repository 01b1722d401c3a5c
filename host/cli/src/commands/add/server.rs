//! Adding an MCP server, by its endpoint or by its command.

use std::path::Path;

use anyhow::ensure;
use greentic_catalog::{Failure, FailureKind, Tool};
use greentic_market::Origin;
use greentic_mcp::Checked;
use greentic_policy::{AllowRule, Header, ServerBinding};
use url::Url;

use super::Adding;
use super::api::about_the_network;
use super::dialogue::with_spinner;
use super::draft::Draft;
use crate::commands::serve::client_config::variables_of;
use crate::commands::server::anchored;
use crate::output;
use crate::sandbox::sandbox_with;
use crate::sign_in::{login_name, provider_of, send_as_bearer};

const MAX_SIGN_INS: usize = 2;

impl Adding {
    /// Adds the first of `endpoints` that answers as an MCP server. With several, they are only guesses.
    pub(super) async fn add_endpoint(&self, endpoints: &[Url]) -> anyhow::Result<()> {
        let labels = endpoints[0].domain().unwrap_or("server").rsplit('.');
        let draft = self.begin(Origin::Server, labels.take(2).last().unwrap_or_default())?;
        for endpoint in endpoints {
            let server = self.endpoint_binding(&draft.name, endpoint.as_str(), Vec::new())?;
            match self.check(&server).await {
                Err(failure) if endpoints.len() > 1 && failure.status != Some(401) => {}
                checked => return self.sign_in_and_register(draft, server, checked).await,
            }
        }
        let message = format!("{} answers, but no API description or MCP server was found there", endpoints[0]);
        let hint =
            "give the address of its OpenAPI or Swagger file or of its MCP endpoint, or save the file and add that";
        Err(Failure::new(FailureKind::NotFound, message).hint(hint).into())
    }

    /// A private address is allowed only if the operator has typed it.
    pub(super) fn endpoint_binding(
        &self,
        name: &str,
        endpoint: &str,
        headers: Vec<(String, Header)>,
    ) -> anyhow::Result<ServerBinding> {
        let mut server = ServerBinding::http(name, endpoint, headers).map_err(anyhow::Error::msg)?;
        let origin = greentic_policy::Origin::of_url(endpoint).map_err(anyhow::Error::msg)?;
        ensure!(
            self.downloader.may_reach(endpoint),
            "{origin} is a private address\nhint: if you mean it, pass --allow-net {origin}"
        );
        let given = self.host.bindings().grant_for("", |_| false);
        server.grant.network = greentic_policy::Network { allow: vec![AllowRule::Exact(origin)], ..given.network };
        server.grant.limits = greentic_policy::Limits { total_memory_mb: None, ..given.limits };
        Ok(server)
    }

    /// `checked` is what the server said to `server` as it is. If that was a 401, it is tried again with a token.
    pub(super) async fn sign_in_and_register(
        &self,
        mut draft: Draft,
        mut server: ServerBinding,
        mut checked: Result<Checked, Failure>,
    ) -> anyhow::Result<()> {
        let mut token = self.given_key().await?;
        let mut issuers = Vec::new();
        let lacks_key = token.is_none() && draft.added.secrets.is_empty();
        while let Err(refusal @ Failure { status: Some(401), .. }) = &checked
            && lacks_key
        {
            let Some(provider) = provider_of(&self.host, &server).await? else {
                output::note(format_args!("{} needs a token, which is sent as a bearer token.", server.location()));
                token = self.dialogue.ask_hidden("Token (not shown):").await?;
                break;
            };
            // A second sign-in helps only if the server has moved to another provider meanwhile.
            if issuers.len() == MAX_SIGN_INS || issuers.contains(&provider.issuer()) {
                return Err(refusal.clone().prefixed("the server refuses its own provider's token").into());
            }
            issuers.push(provider.issuer());
            self.prepare_secret(&mut draft, &login_name(&server.name)).await?;
            self.args.sign_in.sign_in(&self.host, provider, &mut server).await?;
            checked = self.check(&server).await;
        }
        if let Some(token) = token {
            send_as_bearer(
                &mut server,
                self.keep_secret(&mut draft, "token", token.trim_start_matches("Bearer ")).await?,
            );
            checked = self.check(&server).await;
        }
        let checked = checked.map_err(|failure| match (failure.status, draft.added.secrets.is_empty()) {
            (Some(401), true) => {
                failure.prefixed("the server needs a token").hint("type it when asked, or pass --key env:VAR")
            }
            (Some(401), false) => {
                failure.prefixed("the token is wrong").hint("check that it is whole and has not expired")
            }
            _ => about_the_network(failure),
        })?;
        self.register(draft, server, checked).await
    }

    pub(super) async fn add_command(&self) -> anyhow::Result<()> {
        let words: Vec<_> = self.args.command.iter().map(|word| anchored(word)).collect();
        let is_launcher = |word: &str| ["npx", "uvx", "node", "python", "python3", "uv", "run", "bunx"].contains(&word);
        let stems =
            words.iter().filter(|word| !word.starts_with('-')).filter_map(|word| Path::new(word).file_stem()?.to_str());
        let program = stems.map(|stem| stem.split('@').next().unwrap_or(stem)).find(|stem| !is_launcher(stem));
        let draft = self.begin(Origin::Server, program.unwrap_or("server"))?;
        let mut server =
            ServerBinding::stdio(&draft.name, words[0].clone(), words[1..].to_vec()).map_err(anyhow::Error::msg)?;
        ensure!(
            self.args.key.is_none(),
            "a command gets its key as a variable\nhint: pass --secret VARIABLE=store:NAME"
        );
        server.grant.secrets.extend(self.host.bindings().shared_secrets().cloned());
        self.start_and_register(draft, server).await
    }

    /// Says what the command may do, and runs it only once the person has agreed to that.
    pub(super) async fn start_and_register(&self, draft: Draft, mut server: ServerBinding) -> anyhow::Result<()> {
        let given = self.host.bindings().grant_for("", |_| false);
        server.grant.env.passthrough = given.env.passthrough;
        server.grant.limits = greentic_policy::Limits { total_memory_mb: None, ..given.limits };
        // A client starts us with almost no environment, and the command must still find its interpreter.
        server.grant.env.set.extend(std::env::var("PATH").ok().map(|path| ("PATH".to_owned(), path)));
        let mut rights = "It will run with all of your rights.".to_owned();
        if cfg!(target_os = "linux") && !self.args.no_sandbox {
            let unconfined = "pass --no-sandbox to run it with all of your rights";
            greentic_confine::check_system().await.map_err(|problem| problem.fix(unconfined))?;
            let sandbox = sandbox_with(&self.args.allow_read, &self.args.allow_write, &given.network.allow)?;
            let dirs = sandbox
                .dirs
                .iter()
                .map(|dir| format!("{} {}", if dir.write { "write" } else { "read" }, dir.host.display()));
            let all: Vec<_> = dirs.chain(given.network.allow.iter().map(|rule| format!("reach {rule}"))).collect();
            rights = match all.is_empty() {
                true => "It is confined, and can reach none of your files and no network.".to_owned(),
                false => format!("It is confined, and can only {}.", all.join(", ")),
            };
            (server.grant.sandbox, server.grant.network) = (Some(sandbox), given.network);
        }
        output::note(format_args!("`{}` runs {}\n{rights}", draft.name, server.location()));
        if server.grant.sandbox.is_none() {
            self.dialogue.require_yes("Run it?").await?;
        }
        let checked = self.check(&server).await.map_err(|failure| {
            match failure.hint.is_none() && server.grant.sandbox.is_some() {
                true => failure
                    .hint("it is confined; give it what it needs with --allow-read, --allow-write and --allow-net"),
                false => failure,
            }
        })?;
        self.register(draft, server, checked).await
    }

    pub(super) async fn check(&self, server: &ServerBinding) -> Result<Checked, Failure> {
        with_spinner(format!("Connecting to {}", server.location()), self.host.registry().check(server)).await
    }

    async fn register(&self, mut draft: Draft, server: ServerBinding, checked: Checked) -> anyhow::Result<()> {
        let tools: Vec<&Tool> = checked.tools.iter().map(|tool| &**tool).collect();
        self.record(&mut draft, &tools).await?;
        let variables = variables_of(&server.effective_grant()).filter(|name| name != "HOME").collect();
        self.host.registry().put(server)?;
        self.finish(draft, &tools, variables).await
    }
}
