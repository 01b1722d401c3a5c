//! The path of one request: the health check, `Host` and `Origin`, the token, its route, and the response's headers.

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use greentic_catalog::Caller;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use crate::auth::shared_caller;
use crate::guard::Guard;
use crate::{Authentication, Refusal, SiteOptions, cors, whole};

/// A site's routes with the checks in front of them. Every connection shares one.
pub(crate) struct Checks {
    pub(crate) options: SiteOptions,
    guard: Guard,
    /// Who every request is from when the site has no authentication.
    anonymous: Caller,
    for_callers: Router,
    for_strangers: Router,
}

impl Checks {
    pub(crate) fn new(options: SiteOptions, guard: Guard, for_callers: Router, for_strangers: Router) -> Self {
        Self { options, guard, anonymous: shared_caller(), for_callers, for_strangers }
    }

    pub(crate) async fn respond(&self, mut request: Request<Incoming>, closing: &CancellationToken) -> Response {
        // Probes come by IP address and without a token.
        if self.options.has_health_check && request.uri().path() == "/healthz" {
            return self.finish(health(closing), None, closing);
        }
        let origin = match self.guard.check(request.headers()) {
            Ok(origin) => origin,
            Err(refusal) => return self.finish(refusal.into_response(), None, closing),
        };
        if origin.is_some() && request.method() == Method::OPTIONS {
            return self.finish(cors::preflight(request.headers()), origin, closing);
        }
        let caller = match &self.options.authentication {
            Some(authentication) => authentication.check(request.headers(), self.options.warn).await,
            None => Ok(self.anonymous.clone()),
        };
        let router = match caller {
            Ok(caller) => {
                request.extensions_mut().insert(caller);
                &self.for_callers
            }
            Err(refusal) => {
                request.extensions_mut().insert(refusal);
                &self.for_strangers
            }
        };
        let Ok(response) = router.clone().call(request).await;
        self.finish(response, origin, closing)
    }

    fn finish(&self, mut response: Response, origin: Option<HeaderValue>, closing: &CancellationToken) -> Response {
        if let Some(refusal) = response.extensions_mut().remove::<Refusal>() {
            self.write_refusal(refusal, &mut response);
        }
        let headers = response.headers_mut();
        for (name, value) in self.options.headers {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        if let Some(origin) = origin {
            cors::share_with(origin, headers);
        }
        if closing.is_cancelled() {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    fn write_refusal(&self, refusal: Refusal, response: &mut Response) {
        // A handler's message may quote the request, so the log gets the reason only where a check wrote it.
        let is_from_check = matches!(refusal.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let reason = is_from_check.then_some(refusal.message.as_str());
        tracing::info!(target: "greentic", status = refusal.status.as_u16(), reason, "refused a request");
        let headers = response.headers_mut();
        if refusal.status == StatusCode::TOO_MANY_REQUESTS {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        if refusal.status == StatusCode::UNAUTHORIZED {
            let challenge = self.options.authentication.as_ref().map(Authentication::challenge);
            headers.extend(challenge.map(|challenge| (WWW_AUTHENTICATE, challenge)));
        }
        // axum has already set the length of the empty body that this one replaces.
        headers.remove(CONTENT_LENGTH);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        *response.body_mut() = Body::from((self.options.refusal_json)(refusal));
    }
}

fn health(closing: &CancellationToken) -> Response {
    match closing.is_cancelled() {
        false => whole(StatusCode::OK, "text/plain", "ok\n"),
        true => whole(StatusCode::SERVICE_UNAVAILABLE, "text/plain", "draining\n"),
    }
}
