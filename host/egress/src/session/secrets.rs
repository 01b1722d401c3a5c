//! A session's secrets: handing out handles, redeeming them, and hiding both handles and values.

use std::borrow::Cow;
use std::sync::{Arc, MutexGuard, PoisonError};

use greentic_catalog::{Body, Failure, FailureKind, Outcome};
use greentic_policy::{ExposeSecret, Origin, Place, SecretGrant, SecretPermit, SecretSource, SecretString};
use serde_json::Value;

use super::Session;
use crate::handle::{Outgoing, new_handle};
use crate::mask::{MASK, MIN_MASKED_BYTES, Masker};

/// Every request is searched for every handle, and a `*` grant lets a guest make up names.
const MAX_HANDLES: usize = 64;
const MAX_NAME_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Vault {
    issued: Vec<Arc<Issued>>,
    /// Each source is read once, so that the value that is masked is the value that was sent.
    values: Vec<(SecretSource, SecretString)>,
    /// Made when first needed, and again when a value is added.
    masker: Option<Option<Arc<Masker>>>,
}

pub(super) struct Issued {
    pub(super) name: String,
    pub(super) handle: String,
    /// Absent in replay.
    real: Option<(SecretString, SecretPermit)>,
}

impl Session {
    /// A handle for the secret, or its value under `reveal`. `None` if it is not granted.
    pub async fn secret(&self, name: &str) -> Result<Option<String>, Failure> {
        if let Some(issued) = self.vault().issued.iter().find(|issued| issued.name == name) {
            return Ok(Some(issued.handle.clone()));
        }
        if name.len() > MAX_NAME_BYTES || self.vault().issued.len() >= MAX_HANDLES {
            let wanted = format!("asked for over {MAX_HANDLES} secrets, or a name of over {MAX_NAME_BYTES} bytes");
            return Err(self.refuse(wanted, "the tool must ask only for what it needs"));
        }
        let mut real = None;
        if !self.gate.egress.is_replaying() {
            let Some(grant) = self.gate.grant().secret(name) else {
                let is_optional = self.gate.declared.iter().any(|secret| secret.name == name && !secret.required);
                self.attempt.note_unbound_secret(self.gate.unbound_denial(name), is_optional);
                return Ok(None);
            };
            let value = self.usable_value(name, grant).await?;
            if grant.reveal {
                self.attempt.note_bound_secret();
                return Ok(Some(value.expose_secret().to_owned()));
            }
            real = Some((value, grant.permit(name, &self.gate.grant().network, &self.gate.declared)));
        }
        self.attempt.note_bound_secret();
        let handle = new_handle();
        self.vault().issued.push(Arc::new(Issued { name: name.to_owned(), handle: handle.clone(), real }));
        Ok(Some(handle))
    }

    async fn usable_value(&self, name: &str, grant: &SecretGrant) -> Result<SecretString, Failure> {
        let value = self.value(&grant.source).await.map_err(|cause| {
            let fix = format!("give {} a value, or name another source with --secret", grant.source);
            self.refuse(format_args!("cannot get the secret `{name}`: {cause}"), &fix)
        })?;
        if grant.mask && value.expose_secret().len() < MIN_MASKED_BYTES {
            let wanted =
                format!("cannot use the secret `{name}`: a value under {MIN_MASKED_BYTES} bytes cannot be masked");
            let name = greentic_policy::plain_name(name);
            let line = self.gate.bindings_line(format_args!("secrets: {{{name}: {{env: VAR, mask: false}}}}"));
            return Err(
                self.refuse(wanted, &format!("use a longer value, or accept that a reply may show it with {line}"))
            );
        }
        Ok(value)
    }

    async fn value(&self, source: &SecretSource) -> Result<SecretString, String> {
        if let Some((_, value)) = self.vault().values.iter().find(|(known, _)| known == source) {
            return Ok(value.clone());
        }
        let value = self.gate.egress.secrets.resolve(source).await?;
        let mut vault = self.vault();
        vault.values.push((source.clone(), value.clone()));
        vault.masker = None;
        Ok(value)
    }

    /// Covers every secret of the component, asked for or not: a server can show now what it was sent in another call.
    pub(super) async fn masker(&self) -> Option<Arc<Masker>> {
        if self.gate.egress.is_replaying() {
            return None;
        }
        for secret in self.masked_secrets() {
            // One that has no value cannot have been sent, and asking for it reports why.
            self.value(&secret.source).await.ok();
        }
        self.known_masker()
    }

    /// Hides the component's secrets in an audit entry.
    pub async fn audit_mask(&self) -> Option<Arc<dyn greentic_catalog::Mask>> {
        self.masker().await.map(|masker| masker as _)
    }

    /// A recording holds what the guest saw, so `mask: false` does not apply while one is made.
    fn masked_secrets(&self) -> impl Iterator<Item = &SecretGrant> {
        self.gate.grant().secrets.iter().filter(|secret| secret.mask || self.gate.egress.is_recording())
    }

    fn known_masker(&self) -> Option<Arc<Masker>> {
        let Vault { values, masker, .. } = &mut *self.vault();
        let masked = self.masked_secrets().flat_map(|secret| {
            let values = values.iter().filter(|(source, _)| *source == secret.source);
            values.map(|(_, value)| (secret.name.as_str(), value.expose_secret()))
        });
        masker.get_or_insert_with(|| Masker::new(masked).map(Arc::new)).clone()
    }

    /// Swaps each handle for its value, if all stand where they may. Returns those values.
    pub(super) fn insert_secrets(
        &self,
        origin: &Origin,
        outgoing: &mut Outgoing,
    ) -> Result<Vec<SecretString>, Failure> {
        let issued = self.issued();
        let mut present = Vec::new();
        for secret in &issued {
            let (Some((value, permit)), places) = (&secret.real, outgoing.places_of(&secret.handle)) else { continue };
            if places.is_empty() {
                continue;
            }
            if !permit.origins.contains(origin) {
                return Err(self.attempt.deny(self.gate.secret_origin_denial(&secret.name, permit, origin)));
            }
            let whole_cookie_header = permit.places.contains(&Place::Header("cookie".to_owned()));
            let is_permitted = |place: &Place| {
                permit.places.contains(place) || whole_cookie_header && matches!(place, Place::Cookie(_))
            };
            if let Some(place) = places.iter().find(|place| !place.as_ref().is_some_and(is_permitted)) {
                return Err(self.attempt.deny(self.gate.secret_place_denial(&secret.name, permit, place.as_ref())));
            }
            present.push((secret, value));
        }
        for (secret, value) in &present {
            outgoing.insert(&secret.handle, value.expose_secret()).map_err(|header| {
                let message = format!("the secret `{}` holds a character that the header {header} cannot", secret.name);
                Failure::new(FailureKind::Unavailable, message).hint("look for a line break in its value")
            })?;
        }
        Ok(present.into_iter().map(|(_, value)| value.clone()).collect())
    }

    /// `text` with `[secret]` for every handle and every revealed value.
    pub fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.hider().iter().for_each(|hide| hide(&mut text));
        text
    }

    /// As [`Self::hide`], throughout a call's result.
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

    /// `None` if this session has given out nothing to hide.
    fn hider(&self) -> Option<impl Fn(&mut String) + use<>> {
        let issued = self.issued();
        // Without `reveal` no value has reached the caller, so a large result is not searched for one.
        let revealed =
            self.gate.grant().secrets.iter().any(|secret| secret.reveal).then(|| self.known_masker()).flatten();
        (!issued.is_empty() || revealed.is_some()).then_some(move |text: &mut String| {
            for secret in &issued {
                if memchr::memmem::find(text.as_bytes(), secret.handle.as_bytes()).is_some() {
                    *text = text.replace(&secret.handle, MASK);
                }
            }
            if let Some(Cow::Owned(masked)) = revealed.as_ref().map(|masker| masker.mask(text.as_bytes())) {
                *text = String::from_utf8_lossy(&masked).into_owned();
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
