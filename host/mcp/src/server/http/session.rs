//! A session id that holds the whole session, so that every replica knows it and none stores it.
//! It grants nothing: it says what the client could as well say in a new `initialize`.

use http::{HeaderMap, HeaderValue};

use crate::protocol::{headers, known_revision};
use crate::server::request::Terms;

pub(super) fn issue(terms: &Terms) -> HeaderValue {
    let id = format!("{}.{}.{:032x}", terms.revision, u8::from(terms.elicits), rand::random::<u128>());
    HeaderValue::try_from(id).expect("digits, dots and dashes fit a header")
}

pub(super) fn read(headers: &HeaderMap) -> Option<(Terms, u128)> {
    let mut parts = headers.get(headers::SESSION)?.to_str().ok()?.split('.');
    let terms = Terms { revision: known_revision(parts.next()?)?, elicits: parts.next()? == "1" };
    Some((terms, u128::from_str_radix(parts.next()?, 16).ok()?))
}
