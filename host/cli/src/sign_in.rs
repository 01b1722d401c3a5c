//! Signing in to an MCP server by OAuth, for `greentic add` and `greentic server login`.

use anyhow::{Context, anyhow, ensure};
use greentic_catalog::Failure;
use greentic_document::Problem;
use greentic_policy::{Header, SecretResolver, SecretSource, SecretString, ServerBinding, Transport};
use greentic_runtime::Host;
use greentic_secrets::{KnownClient, Login, LoginStep, Provider, ServerLogin};
use url::Url;

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Signing in to an MCP server")]
pub(crate) struct SignInArgs {
    /// Ask for this, beside what the server asks for. It may be repeated
    #[arg(long)]
    scope: Vec<String>,
    /// The id of a client that you registered with the server's provider [default: register one]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Its secret, if it has one: env:VAR, file:PATH or store:NAME
    #[arg(long, value_name = "SOURCE", requires = "client_id")]
    client_secret: Option<String>,
    /// The address of your client ID metadata document, for a provider that takes one
    #[arg(long, value_name = "URL", conflicts_with = "client_id")]
    client_metadata: Option<Url>,
    /// The redirect address of that client [default: http://127.0.0.1/callback, on any free port]
    #[arg(long, value_name = "URL")]
    redirect_uri: Option<String>,
}

/// The name in the secret store of a server's login.
pub(crate) fn login_name(server: &str) -> String {
    format!("added/{}/login", greentic_catalog::storage_name(server))
}

/// `None` for a server that names no provider, and for a command.
pub(crate) async fn provider_of(host: &Host, server: &ServerBinding) -> anyhow::Result<Option<Provider>> {
    let Transport::Http { endpoint, .. } = &server.transport else { return Ok(None) };
    Ok(Provider::of_server(host.secrets(), endpoint, &server.grant.network).await.map_err(not_signed_in)?)
}

/// Has `server` send this secret as its bearer token, in place of any other.
pub(crate) fn send_as_bearer(server: &mut ServerBinding, source: SecretSource) {
    if let Transport::Http { headers, .. } = &mut server.transport {
        headers.retain(|(name, _)| !name.eq_ignore_ascii_case("authorization"));
        headers.push(("Authorization".to_owned(), Header::Secret { prefix: "Bearer ".to_owned(), source, mask: true }));
    }
}

impl SignInArgs {
    /// Waits for the user to sign in, stores the login, and has `server` use it.
    pub(crate) async fn sign_in(
        &self,
        host: &Host,
        provider: Provider,
        server: &mut ServerBinding,
    ) -> anyhow::Result<()> {
        let is_usable = |url: &Url| url.scheme() == "https" && url.path() != "/";
        ensure!(self.client_metadata.as_ref().is_none_or(is_usable), "--client-metadata needs https:// and a path");
        let secret = client_secret(host, self.client_secret.as_deref()).await?;
        let metadata_url = self.client_metadata.as_ref().map(Url::to_string);
        let options = ServerLogin {
            name: login_name(&server.name),
            client: KnownClient { id: self.client_id.clone(), secret, metadata_url },
            scopes: self.scope.clone(),
            redirect_uri: self.redirect_uri.clone().unwrap_or_else(|| "http://127.0.0.1:0/callback".to_owned()),
        };
        output::note(format_args!("`{}` signs people in at {}.", server.name, provider.issuer()));
        let login = Login::to_server(host.secrets(), provider, options).await.map_err(not_signed_in)?;
        let pasted = instruct(login.step()).await?;
        login.finish(pasted.as_deref()).await.map_err(not_signed_in)?;
        send_as_bearer(server, SecretSource::Store(login_name(&server.name)));
        Ok(())
    }
}

/// The value of the source that `--client-secret` names.
pub(crate) async fn client_secret(host: &Host, given: Option<&str>) -> anyhow::Result<Option<SecretString>> {
    let Some(given) = given else { return Ok(None) };
    let source: SecretSource = given.parse().map_err(|cause| anyhow!("--client-secret: {cause}"))?;
    host.secrets().resolve(&source).await.map(Some).map_err(|cause| anyhow!("--client-secret: {cause}"))
}

fn not_signed_in(error: anyhow::Error) -> Failure {
    Failure::unavailable(Problem::of(&error)).prefixed("cannot sign in")
}

/// Tells the user what to do. Returns the address that they paste, where the step needs one.
pub(crate) async fn instruct(step: LoginStep<'_>) -> anyhow::Result<Option<String>> {
    match step {
        LoginStep::Open(url) => {
            output::note(format_args!("Open this address in a browser on this machine, and sign in:\n{url}"))
        }
        LoginStep::EnterCode { url, code } => {
            output::note(format_args!("Open this address on any device, and enter the code {code}:\n{url}"))
        }
        LoginStep::OpenAndPaste(url) => {
            output::note(format_args!(
                "Open this address in a browser, and sign in:\n{url}\n\
                 Then paste the address at which the browser ends, even if that page shows an error:"
            ));
            let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await?;
            return line.context("cannot read the address");
        }
    }
    Ok(None)
}
