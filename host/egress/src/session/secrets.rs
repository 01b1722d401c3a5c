//! A session's secrets: handing out handles, redeeming them, and hiding both handles and values.

use std::borrow::Cow;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::SystemTime;

use greentic_catalog::{Body, Caller, Denial, Failure, FailureKind, Outcome, boxed};
use greentic_policy::{
    AwsSigning, ExposeSecret, Origin, Place, SecretGrant, SecretMatch, SecretPermit, SecretSource, SecretString,
    plain_name,
};
use http::header::AUTHORIZATION;
use http::{HeaderName, StatusCode};
use serde_json::Value;

use super::Session;
use crate::handle::{Outgoing, new_handle};
use crate::mask::{MASK, MIN_MASKED_BYTES, Masker};
use crate::signing::Signer;

/// Every request is searched for every handle, and a `*` grant lets a guest make up names.
const MAX_HANDLES: usize = 64;
const MAX_NAME_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Vault {
    issued: Vec<Arc<Issued>>,
    /// Every value that was handed out or looked up. All are masked, so a value that is sent is always among them.
    values: Vec<(SecretSource, SecretString)>,
    /// Credentials that a child process gets as plain variables, by name. They are masked as revealed secrets are.
    concealed: Vec<(String, SecretString)>,
    /// The masker is built when first needed, and again after a value is added.
    masker: Option<Option<Arc<Masker>>>,
    has_revealed: bool,
    /// Why a granted secret could not be resolved. A guest may ignore that error, so no request is sent after it.
    unavailable: Option<Denial>,
    /// Set if the operator granted a secret under the wrong name or owner. Requests that carry no other secret are then
    /// denied.
    mistake: Option<Denial>,
}

impl Vault {
    fn add(&mut self, source: &SecretSource, value: SecretString) {
        let is_same =
            |(known, other): &(_, SecretString)| known == source && other.expose_secret() == value.expose_secret();
        if !self.values.iter().any(is_same) {
            self.values.push((source.clone(), value));
            self.masker = None;
        }
    }
}

pub(super) struct Issued {
    pub(super) name: String,
    pub(super) handle: String,
    /// This is `None` in a replay and in a rehearsal.
    credential: Option<Credential>,
    /// This is `None` if the handle may appear anywhere: in a replay, and in the rehearsal of a revealed secret.
    permit: Option<SecretPermit>,
    /// Whether the secret is for a header that the operator fixed. The component never sees such a handle.
    is_fixed: bool,
}

enum Credential {
    Value(SecretString),
    Signer(Box<Signer>),
}

impl Issued {
    /// Returns what identifies the account: the secret's value, or the id of a signing key.
    pub(super) fn exposed_value(&self) -> Option<&str> {
        Some(match self.credential.as_ref()? {
            Credential::Value(value) => value.expose_secret(),
            Credential::Signer(signer) => signer.key_id(),
        })
    }

    /// Swaps each handle for its value. A signature comes last, since it covers the other values.
    pub(super) fn insert_all(carried: &[Arc<Self>], origin: &Origin, outgoing: &mut Outgoing) -> Result<(), Failure> {
        for secret in carried {
            if let Some(value) = secret.value() {
                outgoing.insert(&secret.handle, value.expose_secret()).map_err(|header| secret.unfit_for(&header))?;
            }
        }
        for secret in carried {
            if let Some(Credential::Signer(signer)) = &secret.credential {
                signer.sign(origin, outgoing, SystemTime::now()).ok_or_else(|| secret.unfit_for(&AUTHORIZATION))?;
            }
        }
        Ok(())
    }

    /// Whether a request that holds the handle gives the server a secret, which the server could send back.
    pub(super) fn is_sent(&self) -> bool {
        !matches!(&self.credential, Some(Credential::Signer(signer)) if !signer.sends_secret())
    }

    fn value(&self) -> Option<&SecretString> {
        match &self.credential {
            Some(Credential::Value(value)) => Some(value),
            Some(Credential::Signer(_)) | None => None,
        }
    }

    fn unfit_for(&self, header: &HeaderName) -> Failure {
        let name = plain_name(&self.name);
        let message = format!("the secret `{name}` holds a character that the header {header} cannot");
        Failure::new(FailureKind::Unavailable, &message).publicly(message).fix("look for a line break in its value")
    }
}

impl Session {
    /// Returns a handle for the secret, or its value if the grant has `reveal`. Returns `None` if the secret is not
    /// granted.
    pub async fn secret(&self, name: &str) -> Result<Option<String>, Failure> {
        if let Some(issued) = self.vault().issued.iter().find(|issued| issued.name == name && !issued.is_fixed) {
            return Ok(Some(issued.handle.clone()));
        }
        if name.len() > MAX_NAME_BYTES || self.vault().issued.len() >= MAX_HANDLES {
            let wanted = format!("asked for over {MAX_HANDLES} secrets, or a name of over {MAX_NAME_BYTES} bytes");
            return Err(self.refuse(wanted, "the tool must ask only for what it needs"));
        }
        let (mut credential, mut permit) = (None, None);
        if !self.is_replaying() {
            let Some(grant) = self.grant_for(name) else { return Ok(None) };
            credential = self.credential_of(name, grant).await?;
            if let Some(Credential::Value(value)) = credential.as_ref().filter(|_| grant.reveal) {
                self.attempt.note_bound_secret();
                self.vault().has_revealed = true;
                return Ok(Some(value.expose_secret().to_owned()));
            }
            permit = (!grant.reveal).then(|| grant.permit(name, &self.gate.grant().network, &self.gate.declared));
        }
        self.attempt.note_bound_secret();
        let (name, handle) = (name.to_owned(), new_handle());
        self.vault().issued.push(Arc::new(Issued {
            name,
            handle: handle.clone(),
            credential,
            permit,
            is_fixed: false,
        }));
        Ok(Some(handle))
    }

    pub(super) async fn issue_for_header(&self, grant: &SecretGrant, permit: SecretPermit) -> Result<(), Failure> {
        if !self.vault().issued.iter().any(|issued| issued.name == grant.name && issued.is_fixed) {
            let (name, credential) = (grant.name.clone(), self.credential_of(&grant.name, grant).await?);
            self.attempt.note_bound_secret();
            let issued = Issued { name, handle: new_handle(), credential, permit: Some(permit), is_fixed: true };
            self.vault().issued.push(Arc::new(issued));
        }
        Ok(())
    }

    /// The handle of a fixed header's secret, if that secret goes to `origin`.
    pub(super) fn header_handle(&self, name: &str, origin: &Origin) -> Option<String> {
        let vault = self.vault();
        let issued = vault.issued.iter().find(|issued| issued.name == name && issued.is_fixed)?;
        issued.permit.as_ref()?.origins.contains(origin).then(|| issued.handle.clone())
    }

    /// The last grant that is meant for `name`. If there is none, the attempt is told why.
    fn grant_for(&self, name: &str) -> Option<&SecretGrant> {
        let gate = &self.gate;
        let last =
            |wanted| gate.grant().secrets.iter().rfind(|secret| secret.match_for(name, &gate.declared) == wanted);
        if let Some(grant) = last(SecretMatch::Yes) {
            return Some(grant);
        }
        let look_alike = last(SecretMatch::Doubtful).map(|granted| gate.look_alike_denial(name, granted));
        match look_alike.or_else(|| gate.mistake_denial(name)) {
            Some(denial) => {
                self.attempt.note_unbound_secret(denial.clone(), false);
                self.vault().mistake.get_or_insert(denial);
            }
            None => {
                let is_optional = gate.declared.iter().any(|secret| secret.name == name && !secret.required);
                self.attempt.note_unbound_secret(gate.unbound_denial(name), is_optional);
            }
        }
        None
    }

    /// Resolves a granted secret. A rehearsal gets `None`, since it sends nothing.
    async fn credential_of(&self, name: &str, grant: &SecretGrant) -> Result<Option<Credential>, Failure> {
        let credential = match &grant.source {
            _ if self.attempt.is_rehearsal() => return Ok(None),
            SecretSource::Aws(scope) if !grant.reveal => self.signer(name, grant, scope).await,
            _ => self.usable_value(name, grant).await.map(Credential::Value),
        };
        credential.map(Some).map_err(|denial| {
            self.vault().unavailable = Some(denial.clone());
            self.attempt.deny(denial)
        })
    }

    #[boxed]
    async fn signer(&self, name: &str, grant: &SecretGrant, scope: &AwsSigning) -> Result<Credential, Denial> {
        let parts = scope.key();
        let id = self.resolve(name, &parts.access_key_id).await?;
        let key = self.resolve(name, &parts.secret_access_key).await?;
        let token = match &parts.session_token {
            Some(source) => Some(self.resolve(name, source).await?),
            None => None,
        };
        [&key].into_iter().chain(&token).for_each(|value| self.vault().add(&grant.source, value.clone()));
        Ok(Credential::Signer(Box::new(Signer::new(scope, &id, &key, token.as_ref()))))
    }

    async fn resolve(&self, name: &str, source: &SecretSource) -> Result<SecretString, Denial> {
        let value = self.gate.egress.secrets.resolve_for(source, &self.gate.grant().network, self.caller()).await;
        value.map_err(|cause| self.gate.unresolved_denial(name, source, cause, self.caller()))
    }

    /// Returns the caller whose own secrets this session uses.
    fn caller(&self) -> &Caller {
        self.gate.owner.as_ref().unwrap_or(&self.attempt.context().caller)
    }

    async fn usable_value(&self, name: &str, grant: &SecretGrant) -> Result<SecretString, Denial> {
        let value = self.resolve(name, &grant.source).await?;
        if grant.mask && value.expose_secret().len() < MIN_MASKED_BYTES {
            return Err(self.gate.too_short_denial(name));
        }
        self.vault().add(&grant.source, value.clone());
        Ok(value)
    }

    /// Returns a masker for every secret of the component, requested or not. A server can echo what it was sent in an
    /// earlier call.
    pub(super) async fn masker(&self) -> Option<Arc<Masker>> {
        if self.is_replaying() {
            return None;
        }
        for SecretGrant { source, .. } in self.masked_secrets() {
            if self.vault().values.iter().all(|(known, _)| known != source) {
                let parts = match source {
                    SecretSource::Aws(scope) => scope.key().secret_parts().cloned().collect(),
                    _ => vec![source.clone()],
                };
                for part in &parts {
                    let values = self.gate.egress.secrets.known_values(part, self.caller()).await;
                    values.into_iter().for_each(|value| self.vault().add(source, value));
                }
            }
        }
        self.known_masker()
    }

    /// Hides the component's secrets in an audit entry.
    pub async fn audit_mask(&self) -> Option<Arc<dyn greentic_catalog::Mask>> {
        self.masker().await.map(|masker| masker as _)
    }

    /// Returns the secrets to mask. A recording holds what the guest saw, so `mask: false` is ignored while recording.
    fn masked_secrets(&self) -> impl Iterator<Item = &SecretGrant> {
        self.gate.grant().request_secrets().filter(|secret| secret.mask || self.gate.egress.is_recording())
    }

    fn known_masker(&self) -> Option<Arc<Masker>> {
        let Vault { values, concealed, masker, .. } = &mut *self.vault();
        let masked = self.masked_secrets().flat_map(|secret| {
            let values = values.iter().filter(|(source, _)| *source == secret.source);
            values.map(|(_, value)| (secret.name.as_str(), value.expose_secret()))
        });
        let masked = masked.chain(concealed.iter().map(|(name, value)| (name.as_str(), value.expose_secret())));
        masker.get_or_insert_with(|| self.gate.masker.for_secrets(&masked.collect::<Vec<_>>())).clone()
    }

    /// Returns the secrets whose handles are in the request. Fails if a handle is in a place that is not permitted, or
    /// if a needed secret is missing.
    pub(super) fn check_secrets(&self, origin: &Origin, outgoing: &Outgoing) -> Result<Vec<Arc<Issued>>, Failure> {
        let mut present = Vec::new();
        for secret in self.issued() {
            let places = outgoing.places_of(&secret.handle);
            if !places.is_empty() {
                let denial =
                    secret.permit.as_ref().and_then(|permit| self.misplaced(&secret.name, permit, origin, &places));
                denial.map_or(Ok(()), |denial| Err(self.attempt.deny(denial)))?;
                present.push(secret);
            }
        }
        let missing = {
            let vault = self.vault();
            let is_anonymous = present.is_empty() && !vault.has_revealed;
            vault.unavailable.as_ref().or(vault.mistake.as_ref().filter(|_| is_anonymous)).cloned()
        };
        missing.map_or(Ok(present), |denial| Err(self.attempt.deny(denial)))
    }

    fn misplaced(
        &self,
        name: &str,
        permit: &SecretPermit,
        origin: &Origin,
        places: &[Option<Place>],
    ) -> Option<Denial> {
        if !permit.origins.contains(origin) {
            return Some(self.gate.secret_origin_denial(name, permit, origin));
        }
        let whole_cookie_header =
            permit.places.iter().any(|place| matches!(place, Place::Header(name) if name == "cookie"));
        let is_permitted =
            |place: &Place| permit.places.contains(place) || whole_cookie_header && matches!(place, Place::Cookie(_));
        let place = places.iter().find(|place| !place.as_ref().is_some_and(is_permitted))?;
        Some(self.gate.secret_place_denial(name, permit, place.as_ref()))
    }

    /// Tells the attempt and the secrets' resolver how a request that held `carried` was answered.
    pub(super) fn note_verdict(&self, carried: &[Arc<Issued>], status: StatusCode, is_write: bool) {
        let has_revealed = self.vault().has_revealed;
        self.attempt.note_reply(status.as_u16(), has_revealed || !carried.is_empty());
        if status == StatusCode::UNAUTHORIZED {
            for value in carried.iter().filter_map(|secret| secret.value()) {
                // The next attempt gets a new access token, so a read is worth repeating.
                if self.gate.egress.secrets.note_refused(value, self.caller()) && !is_write {
                    self.attempt.note_transient(None);
                }
            }
            if let Some(advice) = self.gate.how_to_replace_own(self.caller()).filter(|_| !carried.is_empty()) {
                self.attempt.note(&advice);
            }
        }
    }

    /// `text` with `[secret]` for every handle and every revealed value.
    pub fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.hider().iter().for_each(|hide| hide(&mut text));
        text
    }

    /// Makes [`Self::hide`] also mask a value that no grant names as a secret.
    pub fn conceal(&self, name: &str, value: &str) {
        let mut vault = self.vault();
        vault.concealed.push((name.to_owned(), value.into()));
        (vault.masker, vault.has_revealed) = (None, true);
    }

    pub fn has_concealed(&self) -> bool {
        !self.vault().concealed.is_empty()
    }

    /// Applies [`Self::hide`] throughout a call's result.
    pub fn scrub(&self, result: &mut Result<Outcome, Failure>) {
        let Some(hide) = self.hider() else { return };
        let outcome = match result {
            Ok(outcome) => Some(outcome),
            Err(failure) => {
                [&mut failure.message].into_iter().chain(&mut failure.hint).for_each(&hide);
                failure.outcome.as_deref_mut()
            }
        };
        let Some(Outcome { content, structured, meta, elicitation, .. }) = outcome else { return };
        structured.iter_mut().chain(meta.values_mut()).for_each(|value| each_text(value, &hide));
        for block in content {
            match &mut block.body {
                Body::Text { text } | Body::Image { data: text, .. } | Body::Audio { data: text, .. } => hide(text),
                Body::ResourceLink { uri, name, description, .. } => {
                    [uri, name].into_iter().chain(description).for_each(&hide)
                }
                Body::Resource { resource } => {
                    [&mut resource.uri].into_iter().chain(&mut resource.text).chain(&mut resource.blob).for_each(&hide);
                }
            }
        }
        if let Some(question) = elicitation {
            [&mut question.message].into_iter().chain(&mut question.title).for_each(&hide);
            each_text(&mut question.schema, &hide);
        }
    }

    /// Returns a function that hides handles and revealed values, or `None` if this session has given out neither.
    fn hider(&self) -> Option<impl Fn(&mut String)> {
        let mut issued = self.issued();
        issued.retain(|secret| !secret.is_fixed);
        // Without `reveal` no value has reached the caller, so a large result is not searched for one.
        let has_revealed = self.vault().has_revealed;
        let revealed = has_revealed.then(|| self.known_masker()).flatten();
        (!issued.is_empty() || revealed.is_some()).then_some(move |text: &mut String| {
            for secret in &issued {
                if memchr::memmem::find(text.as_bytes(), secret.handle.as_bytes()).is_some() {
                    *text = text.replace(&secret.handle, MASK);
                }
            }
            if let Some(Cow::Owned(masked)) = revealed.as_ref().map(|masker| masker.mask(text.as_bytes())) {
                *text = String::from_utf8_lossy(&masked).into_owned();
                self.attempt.note_masked();
                self.gate.egress.masked.add(self.gate.component());
            }
        })
    }

    pub(super) fn issued(&self) -> Vec<Arc<Issued>> {
        self.vault().issued.clone()
    }

    fn vault(&self) -> MutexGuard<'_, Vault> {
        self.vault.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn each_text(value: &mut Value, change: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, change)),
        Value::Object(map) => {
            let entries = std::mem::take(map).into_iter().map(|(mut key, mut item)| {
                change(&mut key);
                each_text(&mut item, change);
                (key, item)
            });
            *map = entries.collect();
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
