//! The pages' three cookies.

use std::time::Duration;

use axum::response::Response;
use greentic_web::PublicUrl;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};

#[derive(Clone, Copy)]
pub(crate) enum Cookie {
    Session,
    /// Ties the sign-in form to the browser that it was shown in.
    SignInForm,
    /// Holds an OpenID sign-in while the person is at the provider.
    OpenId,
}

impl Cookie {
    /// Browsers let no other host, not even a sibling under the same domain, set a cookie that starts `__Host-`.
    fn name(self, site: &PublicUrl) -> String {
        let own = match self {
            Self::Session => "session",
            Self::SignInForm => "form",
            Self::OpenId => "openid",
        };
        format!("{}greentic-{own}", if site.is_https() { "__Host-" } else { "" })
    }

    /// Over HTTP/2 a browser sends several `Cookie` headers.
    pub(crate) fn read<'h>(self, site: &PublicUrl, headers: &'h HeaderMap) -> Option<&'h str> {
        let name = self.name(site);
        let pairs = headers.get_all(COOKIE).iter().flat_map(|header| header.as_bytes().split(|byte| *byte == b';'));
        let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        pairs.find(|(key, value)| *key == name && !value.is_empty()).map(|(_, value)| value)
    }

    /// `Lax` and not `Strict`, since the person comes by a link from their client and back from a provider.
    pub(crate) fn set(self, site: &PublicUrl, value: &str, life: Duration, mut response: Response) -> Response {
        let (name, seconds, secure) = (self.name(site), life.as_secs(), if site.is_https() { "; Secure" } else { "" });
        let cookie = format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        response.headers_mut().append(SET_COOKIE, HeaderValue::try_from(cookie).expect("our values are base64"));
        response
    }

    pub(crate) fn clear(self, site: &PublicUrl, response: Response) -> Response {
        self.set(site, "", Duration::ZERO, response)
    }
}
