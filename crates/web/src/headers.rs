//! The content security policy and the other security headers.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::map_response;
use axum::response::Response;

/// Nothing inline and nothing from another origin, so injected markup could not run.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Where a page's script may send requests.
#[derive(Clone, Copy)]
pub enum ConnectSrc {
    /// Only to the page's own origin.
    SameOrigin,
    /// To any `https` URL.
    AnyHttps,
}

/// Gives each response of `router` the content security policy, and headers that keep it out of
/// caches and its URL out of other sites' logs.
pub fn security_headers<S>(router: Router<S>, connect_src: ConnectSrc) -> Router<S>
where
    S: Clone + Send + Sync + 'static,
{
    let sources = match connect_src {
        ConnectSrc::SameOrigin => "'self'",
        ConnectSrc::AnyHttps => "https:",
    };
    router.layer(map_response(move |response: Response| async move {
        let headers = [
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "same-origin"),
            (CACHE_CONTROL, "no-store"),
        ];
        ([(CONTENT_SECURITY_POLICY, format!("{POLICY}; connect-src {sources}"))], headers, response)
    }))
}
