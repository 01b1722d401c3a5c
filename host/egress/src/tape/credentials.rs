//! Keeping credentials that are not the operator's secrets out of a recording: those that a caller passes as arguments,
//! and those that a reply hands out.
//!
//! Replay puts each live request through the same steps, so it still matches the recorded one.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::scan::{self, Found, Kind};
use crate::mask::{MASK, MIN_MASKED_BYTES, Masker};
use crate::parts::looks_like_key;

/// Only letters, digits and `-` follow it, so that a stand-in is spelt the same in every encoding.
const STAND_IN: &str = "redacted";
const DIGEST_DIGITS: usize = 8;
/// A digest of anything shorter could be used to check guesses.
const MIN_DIGESTED_BYTES: usize = 16;
/// Every recorded byte is searched for each of them.
const MAX_KNOWN: usize = 32;

#[derive(Default)]
pub(crate) struct Redactor(Mutex<Known>);

/// The latest credentials, which are also redacted where nothing else marks them, such as in a path.
#[derive(Default)]
struct Known {
    /// Each stand-in with its value.
    values: VecDeque<(String, String)>,
    /// Made when first needed, and again when a value is added.
    masker: Option<Arc<Masker>>,
}

/// Each method returns whether it changed anything.
impl Redactor {
    /// Redacts what its name or its form shows to be a credential.
    pub(crate) fn redact_found(&self, bytes: &mut Vec<u8>) -> bool {
        self.replace(scan::credentials(bytes), bytes)
    }

    pub(crate) fn redact_header(&self, name: &str, value: &mut String) -> bool {
        let mut bytes = value.clone().into_bytes();
        let has_changed = self.replace(scan::in_header(name, value).into_iter().collect(), &mut bytes);
        *value = String::from_utf8_lossy(&bytes).into_owned();
        has_changed
    }

    /// Redacts the credentials that were found earlier.
    pub(crate) fn redact_known(&self, bytes: &mut Vec<u8>) -> bool {
        let masker = {
            let Known { values, masker } = &mut *self.known();
            if masker.is_none() {
                *masker = Masker::new(values.iter().map(|(stand_in, value)| (&**stand_in, &**value))).map(Arc::new);
            }
            masker.clone()
        };
        let Some(Cow::Owned(redacted)) = masker.map(|masker| masker.label(bytes, str::to_owned)) else { return false };
        *bytes = redacted;
        true
    }

    fn replace(&self, found: Vec<Found>, bytes: &mut Vec<u8>) -> bool {
        let (mut output, mut copied) = (Vec::new(), 0);
        for Found { at, value, kind } in found {
            if at.start >= copied && !value.starts_with(STAND_IN) && !value.contains("{{secret:") && value != MASK {
                output.extend_from_slice(&bytes[copied..at.start]);
                output.extend_from_slice(self.stand_in(value, kind).as_bytes());
                copied = at.end;
            }
        }
        if copied > 0 {
            output.extend_from_slice(&bytes[copied..]);
            *bytes = output;
        }
        copied > 0
    }

    fn stand_in(&self, value: String, kind: Kind) -> String {
        let stand_in = match kind {
            Kind::Number => return "0".to_owned(),
            // The digest keeps apart requests that differ only in a token, which may be a cursor.
            Kind::Token if value.len() >= MIN_DIGESTED_BYTES && looks_like_key(&value) => {
                format!("{STAND_IN}-{}", &blake3::hash(value.as_bytes()).to_hex()[..DIGEST_DIGITS])
            }
            Kind::Token | Kind::Password => STAND_IN.to_owned(),
        };
        // A plain word or number may well be ordinary data elsewhere.
        let is_plain = value.bytes().all(|byte| byte.is_ascii_alphabetic()) && !looks_like_key(&value)
            || !value.bytes().any(|byte| byte.is_ascii_alphabetic());
        let is_name = value.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') && value.contains('_');
        let mut known = self.known();
        if value.len() >= MIN_MASKED_BYTES && !is_plain && !is_name && known.values.iter().all(|(_, old)| *old != value)
        {
            known.values.push_front((stand_in.clone(), value));
            known.values.truncate(MAX_KNOWN);
            known.masker = None;
        }
        stand_in
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `bytes` with one and the same stand-in for every credential.
pub(crate) fn without_digests(bytes: &[u8]) -> Vec<u8> {
    let (mut output, mut copied) = (Vec::new(), 0);
    for end in memchr::memmem::find_iter(bytes, STAND_IN).map(|at| at + STAND_IN.len()) {
        if let Some([b'-', digest @ ..]) = bytes.get(end..=end + DIGEST_DIGITS)
            && digest.iter().all(u8::is_ascii_hexdigit)
        {
            output.extend_from_slice(&bytes[copied..end]);
            copied = end + 1 + DIGEST_DIGITS;
        }
    }
    output.extend_from_slice(&bytes[copied..]);
    output
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use serde_json::{Value, json};

    use super::*;

    const TOKEN: &str = "7f2a91c04be85d63aa01";

    fn redacted(text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        Redactor::default().redact_found(&mut bytes);
        String::from_utf8(without_digests(&bytes)).unwrap()
    }

    #[test]
    fn a_credential_is_redacted_in_each_format_and_nothing_beside_it_changes() {
        let formats = [
            r#"{"id": 1.50, "access_token" : "@", "b": "c"}"#,
            r#"{"text":"{\"apiKey\":\"@\",\"n\":\"x\"}"}"#,
            r#"{"next":"https://a.example/f?x=1\u0026X-Amz-Signature=@\u0026y=2"}"#,
            "/v1/find?q=1&key=@&z=2",
            "user=ann&user%5Bpassword%5D=@",
            "<login><ns:Password type=\"text\">@</ns:Password></login>",
            "<input token=\"@\" other=\"x\">",
            "--b\r\nContent-Disposition: form-data; name=\"password\"\r\n\r\n@\r\n--b--",
            "use the header Authorization: Bearer @ for this",
            "postgres://ann:@%40db/main",
        ];
        for format in formats {
            let fill = |with| format.replace('@', with).replace("%40", "@");
            assert_eq!(redacted(&fill(TOKEN)), fill(STAND_IN));
        }
        assert_eq!(redacted(r#"{"password":"a\"b\\","cvv":123,"n":1}"#), r#"{"password":"redacted","cvv":0,"n":1}"#);
        assert_eq!(redacted("it is eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.c2lnbmF0dXJl."), "it is redacted.");
        assert_eq!(redacted(&format!("[\"ghp_{TOKEN}\"]")), "[\"redacted\"]");
        assert_eq!(redacted("a\n-----BEGIN PRIVATE KEY-----\nMIIE\n-----END PRIVATE KEY-----\n"), "a\nredacted\n");
    }

    #[test]
    fn json_keeps_its_shape_whatever_its_strings_hold() {
        let mut random = StdRng::seed_from_u64(12);
        let pieces = [
            "password",
            "password=",
            "password=\"",
            "\"password\":",
            "<password>",
            "</",
            "=",
            ":",
            "\"",
            "\\",
            "/",
            "://",
            "@",
            "\n",
            " ",
            "é",
            "Bearer ",
            "eyJ",
            TOKEN,
        ];
        for _ in 0..5_000 {
            let [a, b, c] = [(); 3].map(|()| {
                (0..random.random_range(0..5)).map(|_| pieces[random.random_range(0..pieces.len())]).collect::<String>()
            });
            let text = json!([a, {"password": b}, json!({"a": c, "password": a}).to_string(), c]).to_string();
            let kept: Value = serde_json::from_str(&redacted(&text)).unwrap_or_else(|_| panic!("{text}"));
            assert_eq!(kept.as_array().map(Vec::len), Some(4), "{text}");
            assert!(b.is_empty() || kept[1]["password"].as_str().unwrap().ends_with(STAND_IN), "{text}");
        }
    }

    #[test]
    fn ordinary_data_is_kept() {
        let ordinary = [
            r#"{"token":"ETH","max_token":4096,"nextPageToken":"7f2a91c04be85d63aa01","key":"7f2a91c04be85d63aa01"}"#,
            r#"{"password":{"type":"string"},"password_changed_at":"2024-01-01T00:00:00Z","secret":true,"api_key":""}"#,
            "/find?key=colour&api_key={{secret:K}}",
            "the password: it is a Bearer instrument, at http://a.example:8080/@ann",
        ];
        ordinary.into_iter().for_each(|text| assert_eq!(redacted(text), text));
    }
}
