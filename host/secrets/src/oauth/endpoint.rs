//! A request to a token endpoint (RFC 6749, sections 2.3 and 5), through a gate that allows that origin alone.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use greentic_catalog::{Attempt, Failure, FailureKind, Trace};
use greentic_document::Problem;
use greentic_egress::{Egress, Gate};
use greentic_policy::{AllowRule, Grant, Limits, Network, Origin, Scheme};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use secrecy::SecretString;
use serde_json::Value;
use url::form_urlencoded;

use super::Client;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_MB: u32 = 1;
const MAX_REASON_CHARS: usize = 300;

type Form<'a> = [(&'a str, &'a str)];

pub(crate) struct Endpoints {
    pub egress: Egress,
    pub network: Network,
}

pub(super) struct Issued {
    pub access_token: SecretString,
    pub lifetime: Option<Duration>,
    pub refresh_token: Option<String>,
}

struct Answer {
    status: StatusCode,
    body: Value,
}

impl Endpoints {
    /// Servers must take a client's secret as Basic credentials, but some take it only in the form.
    pub(super) async fn ask_as(&self, client: &Client, form: &Form<'_>) -> anyhow::Result<Issued> {
        let (url, id) = (&client.token_url, ("client_id", client.client_id.as_str()));
        let Some(secret) = &client.client_secret else { return self.ask(url, &[form, &[id]].concat()).await };
        let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let basic = STANDARD.encode(format!("{}:{}", encode(id.1), encode(secret)));
        let whole = [form, &[id, ("client_secret", secret)]].concat();
        let mut answer = self.post(url, form, Some(&basic)).await?;
        if answer.may_want_credentials_in_form() {
            answer = self.post(url, &whole, None).await?;
        }
        answer.into_issued(url, &[&whole[..], &[("basic", &basic)]].concat())
    }

    pub(super) async fn ask(&self, url: &str, form: &Form<'_>) -> anyhow::Result<Issued> {
        self.post(url, form, None).await?.into_issued(url, form)
    }

    pub(super) fn origin(&self, url: &str) -> anyhow::Result<Origin> {
        let origin = Origin::of_url(url).map_err(|cause| anyhow!("the token URL cannot be used: {cause}"))?;
        ensure!(
            origin.scheme == Scheme::Https || origin.is_private(),
            Problem::new(format!("{origin} would be sent OAuth credentials unencrypted"))
                .fix("use its https:// address")
        );
        Ok(origin)
    }

    async fn post(&self, url: &str, form: &Form<'_>, basic: Option<&str>) -> anyhow::Result<Answer> {
        let grant = Grant {
            network: Network { allow: vec![AllowRule::Exact(self.origin(url)?)], ..self.network.clone() },
            limits: Limits { message_mb: Some(MAX_REPLY_MB), ..Limits::default() },
            ..Grant::default()
        };
        let mut request = Request::post(url)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        if let Some(basic) = basic {
            request = request.header(AUTHORIZATION, format!("Basic {basic}"));
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let request = request.body(Bytes::from(body)).with_context(|| format!("`{url}` is not a URL"))?;
        let gate = Gate::new(self.egress.clone(), "oauth", grant, Vec::new());
        let session = gate.open(&Attempt::new(Trace::default(), TIMEOUT));
        let exchange = async {
            let (head, reply) = session.send(request).await?.into_parts();
            Ok(Answer { status: head.status, body: parse(&reply.bytes().await?) })
        };
        let answer = tokio::time::timeout(TIMEOUT, exchange).await;
        answer.map_err(|_| anyhow!("{url} gave no token within {} s", TIMEOUT.as_secs()))?.map_err(unreached)
    }
}

/// The gate's own hints speak of a component, and this request belongs to none.
fn unreached(failure: Failure) -> anyhow::Error {
    let problem = Problem::new(format!("cannot get an OAuth token: {}", failure.message));
    anyhow!(match failure.kind {
        FailureKind::Denied =>
            problem.fix("if that is your own network, list it under the top-level `network.private`"),
        FailureKind::Network if failure.hint.is_some() => {
            problem.fix("check the scheme; a private CA goes in the top-level `network.ca_file`")
        }
        _ => problem,
    })
}

/// Some servers answer with a form, whatever was asked for.
fn parse(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_else(|_| form_urlencoded::parse(body).collect())
}

impl Answer {
    fn may_want_credentials_in_form(&self) -> bool {
        let is_refusal = matches!(self.status.as_u16(), 200 | 400 | 401 | 403) && self.text("access_token").is_none();
        is_refusal && !matches!(self.text("error"), Some("invalid_grant" | "invalid_scope"))
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.body[key].as_str().filter(|text| !text.is_empty())
    }

    fn into_issued(self, url: &str, sent: &Form<'_>) -> anyhow::Result<Issued> {
        let Some(token) = self.text("access_token").filter(|_| self.status.is_success()) else {
            let hint = match self.text("error") {
                Some("invalid_grant") => "the grant has expired or was revoked; `greentic secret login` gets a new one",
                Some("invalid_scope") => "check the scopes",
                _ => "check the token URL, and the client's id and secret",
            };
            bail!(Problem::new(format!("{url} gave no token: {}{}", self.status, self.reason(sent))).fix(hint));
        };
        let seconds = self.body["expires_in"].as_f64().or_else(|| self.text("expires_in")?.parse().ok());
        Ok(Issued {
            access_token: token.into(),
            lifetime: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            refresh_token: self.text("refresh_token").map(str::to_owned),
        })
    }

    /// The server's own words, which often quote what it was sent.
    fn reason(&self, sent: &Form<'_>) -> String {
        let said = ["error", "error_description"].into_iter().filter_map(|key| self.text(key));
        let mut reason: String = said.map(|text| format!(": {text}")).collect();
        let is_public = |key| matches!(key, "grant_type" | "scope" | "client_id" | "redirect_uri");
        for (_, secret) in sent.iter().filter(|(key, _)| !is_public(key)) {
            let encoded: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            reason = reason.replace(secret, "[secret]").replace(&encoded, "[secret]");
        }
        printable(&reason)
    }
}

/// A server's text, made safe for one line of a terminal.
pub(super) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_REASON_CHARS).collect()
}
