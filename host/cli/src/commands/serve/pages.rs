//! The flags for the pages under `/account`.

use greentic_account::{OpenIdOptions, PagesOptions};
use greentic_runtime::Host;

use crate::output;

#[derive(clap::Args)]
pub(super) struct PagesArgs {
    /// Let people sign in to the pages under /account at the JWT issuer, as this OpenID client
    #[arg(long, value_name = "ID", requires = "jwt_issuer")]
    sign_in_client_id: Option<String>,
    /// That client's secret: env:VAR, file:PATH or store:NAME
    #[arg(long, value_name = "SOURCE", requires = "sign_in_client_id")]
    sign_in_client_secret: Option<String>,
    /// A scope to ask for beside `openid`, such as the one that gives a person's groups
    #[arg(long, value_name = "SCOPE", requires = "sign_in_client_id", value_delimiter = ',')]
    sign_in_scope: Vec<String>,
}

impl PagesArgs {
    /// `is_address_known` says whether the server knows the address at which a browser reaches it.
    pub(super) async fn options(&self, host: &Host, is_address_known: bool) -> anyhow::Result<PagesOptions> {
        greentic_account::check_own_secrets(host).await?;
        let has_approvers =
            host.dispatcher().rules().iter().any(|list| list.0.iter().any(|rule| !rule.approvers.is_empty()));
        if !is_address_known && (has_approvers || !host.own_secrets()?.is_empty()) {
            output::warning(
                "links to the pages under /account will name localhost, and nobody can sign in from another machine\n\
                 hint: add --public-url https://HOST",
            );
        }
        let client_secret =
            super::secret(host, "--sign-in-client-secret", self.sign_in_client_secret.as_deref()).await?;
        let scopes = self.sign_in_scope.clone();
        let openid = self.sign_in_client_id.clone().map(|client_id| OpenIdOptions { client_id, client_secret, scopes });
        Ok(PagesOptions { openid, warn: |trouble| output::warning(trouble) })
    }
}
