//! Access tokens, got once and renewed shortly before they expire.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{anyhow, bail};
use greentic_storage::Home;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::RwLock;
use tokio::task::spawn_blocking;

use super::endpoint::Issued;
use super::rotation::Rotation;
use super::{Client, Credentials, Endpoints};

/// A token must outlast the call that it is handed to.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
const UNSTATED_LIFETIME: Duration = Duration::from_secs(300);
const MAX_LIFETIME: Duration = Duration::from_secs(3600);
/// An API that refuses every token must not make us flood the issuer.
const MIN_LIFETIME: Duration = Duration::from_secs(2);
/// The calls that queued behind a failed request share its failure.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);

/// Held for reading from the moment a refresh token is sent until its replacement is saved.
static REFRESHING: RwLock<()> = RwLock::const_new(());

/// Waits for any refresh token that is on its way to be saved. Call it before the runtime is shut down.
pub async fn finish_refreshes() {
    drop(REFRESHING.write().await);
}

pub(crate) struct Tokens {
    pub(super) endpoints: Endpoints,
    rotations: PathBuf,
    /// By the credentials' values, so a changed secret gets a new token.
    slots: Mutex<HashMap<Credentials, Arc<tokio::sync::Mutex<Slot>>>>,
}

/// Times are the wall clock's, which unlike `Instant` goes on while a laptop sleeps.
#[derive(Default)]
struct Slot {
    token: Option<Token>,
    failure: Option<(String, SystemTime)>,
    /// A replacement refresh token that could not be written.
    unsaved: Option<String>,
}

struct Token {
    value: SecretString,
    asked_at: SystemTime,
    renew_at: SystemTime,
    expires_at: SystemTime,
}

impl Token {
    fn new(issued: &Issued, asked_at: SystemTime) -> Self {
        let lifetime = issued.lifetime.unwrap_or(UNSTATED_LIFETIME).min(MAX_LIFETIME);
        let expires_at = asked_at + lifetime;
        Self {
            value: issued.access_token.clone(),
            asked_at,
            renew_at: expires_at - RENEWAL_MARGIN.min(lifetime / 2),
            expires_at,
        }
    }
}

impl Slot {
    /// The answer that needs no request, if there is one.
    fn settled(&self, now: SystemTime) -> Option<anyhow::Result<SecretString>> {
        let failure = self.failure.as_ref().filter(|(_, until)| now < *until);
        let good_until = |token: &Token| if failure.is_some() { token.expires_at } else { token.renew_at };
        match self.token.as_ref().filter(|token| now < good_until(token)) {
            Some(token) => Some(Ok(token.value.clone())),
            None => failure.map(|(message, _)| Err(anyhow!("{message}"))),
        }
    }
}

impl Tokens {
    pub(crate) fn new(home: &Home, endpoints: Endpoints) -> Self {
        Self { endpoints, rotations: home.data.join("oauth"), slots: Mutex::default() }
    }

    pub(crate) async fn access_token(self: &Arc<Self>, credentials: Credentials) -> anyhow::Result<SecretString> {
        let slot = {
            let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
            slots.entry(credentials.clone()).or_default().clone()
        };
        let mut slot = slot.lock_owned().await;
        if let Some(answer) = slot.settled(SystemTime::now()) {
            return answer;
        }
        // On a task of its own: a call that is cancelled halfway must not lose a replacement refresh token.
        let tokens = self.clone();
        let renewal = async move {
            let asked_at = SystemTime::now();
            match tokens.ask(&credentials, &mut slot).await {
                Ok(issued) => {
                    (slot.token, slot.failure) = (Some(Token::new(&issued, asked_at)), None);
                    Ok(issued.access_token)
                }
                Err(error) => {
                    let now = SystemTime::now();
                    slot.failure = Some((format!("{error:#}"), now + FAILURE_PAUSE));
                    slot.settled(now).unwrap_or(Err(error))
                }
            }
        };
        tokio::spawn(renewal).await?
    }

    /// Has the next call get a token in place of this one. A slot that is locked is being renewed already.
    pub(crate) fn renew_early(&self, refused: &SecretString) {
        let slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        for mut slot in slots.values().filter_map(|slot| slot.try_lock().ok()) {
            if let Some(token) =
                slot.token.as_mut().filter(|token| token.value.expose_secret() == refused.expose_secret())
            {
                token.renew_at = token.renew_at.min(token.asked_at + MIN_LIFETIME);
            }
        }
    }

    async fn ask(&self, credentials: &Credentials, slot: &mut Slot) -> anyhow::Result<Issued> {
        match credentials {
            Credentials::Client(client) => match &client.refresh_token {
                Some(original) => self.refresh(client, original.clone(), slot).await,
                None => self.grant(client, &[("grant_type", "client_credentials")]).await,
            },
            Credentials::ServiceAccount(account, scopes) => {
                let assertion = account.assertion(scopes)?;
                let form = [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
                self.endpoints.ask(&account.token_uri, &form).await
            }
        }
    }

    async fn grant(&self, client: &Client, form: &[(&str, &str)]) -> anyhow::Result<Issued> {
        let scope = client.scopes.join(" ");
        let scope = (!scope.is_empty()).then_some(("scope", scope.as_str()));
        self.endpoints.ask_as(client, &[form, scope.as_slice()].concat()).await
    }

    async fn refresh(&self, client: &Client, original: String, slot: &mut Slot) -> anyhow::Result<Issued> {
        let (folder, key) = (self.rotations.clone(), original.clone());
        let rotation = spawn_blocking(move || Rotation::take(&folder, &key)).await?;
        let current = slot.unsaved.clone().or(rotation.latest()?).unwrap_or(original);
        let _refreshing = REFRESHING.read().await;
        let issued = self.grant(client, &[("grant_type", "refresh_token"), ("refresh_token", &current)]).await?;
        let replacement = issued.refresh_token.clone().filter(|token| *token != current).or(slot.unsaved.take());
        let Some(replacement) = replacement else { return Ok(issued) };
        slot.unsaved = Some(replacement.clone());
        if let Err(error) = spawn_blocking(move || rotation.save(&replacement)).await? {
            bail!(
                "{} replaced the refresh token, and the new one will be lost when this process ends: {error:#}\n\
                 hint: make that folder writable, or point GREENTIC_HOME at one that is",
                client.token_url
            );
        }
        slot.unsaved = None;
        Ok(issued)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_renewed_early_but_serves_to_its_end_while_renewal_fails() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let issued = Issued { access_token: "t".into(), lifetime: Some(Duration::from_secs(600)), refresh_token: None };
        let mut slot = Slot { token: Some(Token::new(&issued, at(0))), ..Slot::default() };
        let answer = |slot: &Slot, seconds| slot.settled(at(seconds)).map(|answer| answer.is_ok());
        assert_eq!([answer(&slot, 539), answer(&slot, 540)], [Some(true), None]);
        slot.failure = Some(("down".to_owned(), at(601)));
        assert_eq!([answer(&slot, 599), answer(&slot, 600), answer(&slot, 601)], [Some(true), Some(false), None]);
    }
}
