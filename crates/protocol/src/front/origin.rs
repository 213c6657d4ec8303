//! Requests from web pages: who is let in, and the CORS headers that let a page read its answer.
//!
//! Any page can make a browser send a request to an address that only the browser can reach, and by
//! DNS rebinding it can read the answer too. But a browser never adds a bearer token by itself. So
//! the `Origin` decides only about a request that has no token.

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use custody_plumbing::http::is_local_host;
use custody_settings::OriginAccess;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use super::Front;
use super::http::Rejection;
use crate::ToolServer;

const METHODS: &str = "GET, POST, DELETE";
const EXPOSED_HEADERS: &str = "mcp-session-id, www-authenticate, retry-after";
/// How long a browser may remember the answer to a preflight.
const PREFLIGHT_SECONDS: &str = "600";

pub const NEEDS_TOKEN: &str =
    "a request from a web page on another host is accepted only with a token for this server";
const NOT_ALLOWED: &str = "this page's origin is not in allowedOrigins";

impl<S: ToolServer> Front<S> {
    /// Lets the pages that the server [allows](ToolServer::origin_access) use `routes`.
    pub fn with_cors(&self, routes: Router) -> Router {
        let front = self.clone();
        routes.route_layer(from_fn(move |request, next: Next| {
            let front = front.clone();
            async move { front.answer_with_cors(request, |request| next.run(request)).await }
        }))
    }

    /// Answers a preflight, and leaves any other request to `handler`.
    pub(super) async fn answer_with_cors<F: Future<Output: IntoResponse>>(
        &self,
        request: Request,
        handler: impl FnOnce(Request) -> F,
    ) -> Response {
        let origin = request.headers().get(ORIGIN);
        let allowed = origin.filter(|origin| self.access(origin) != OriginAccess::None).cloned();
        let mut response = match (is_preflight(&request), &allowed) {
            (false, _) => handler(request).await.into_response(),
            (true, Some(_)) => preflight_answer(request.headers()),
            (true, None) => Rejection::refused(StatusCode::FORBIDDEN, NOT_ALLOWED).into_response(),
        };
        if let Some(origin) = allowed {
            let headers = response.headers_mut();
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            headers
                .insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED_HEADERS));
            headers.append(VARY, ORIGIN.into());
        }
        response
    }

    /// Whether a page sent the request that is neither on this machine nor named by the server.
    pub(super) fn is_from_foreign_page(&self, headers: &HeaderMap) -> bool {
        let is_trusted = |origin| is_local(origin) || self.access(origin) == OriginAccess::Full;
        !headers.get_all(ORIGIN).into_iter().all(is_trusted)
    }

    fn access(&self, origin: &HeaderValue) -> OriginAccess {
        origin.to_str().map_or(OriginAccess::None, |origin| self.0.server.origin_access(origin))
    }
}

fn is_local(origin: &HeaderValue) -> bool {
    let origin = origin.to_str().ok().and_then(|origin| Url::parse(origin).ok());
    origin.as_ref().and_then(Url::host_str).is_some_and(is_local_host)
}

fn is_preflight(request: &Request) -> bool {
    request.method() == Method::OPTIONS
        && request.headers().contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

/// Each tool chooses the names of its own `Mcp-Param-*` headers, so all that are asked for are allowed.
fn preflight_answer(asked: &HeaderMap) -> Response {
    let fixed =
        [(ACCESS_CONTROL_ALLOW_METHODS, METHODS), (ACCESS_CONTROL_MAX_AGE, PREFLIGHT_SECONDS)];
    let names = asked.get(ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let names = names.map(|names| [(ACCESS_CONTROL_ALLOW_HEADERS, names)]);
    (StatusCode::NO_CONTENT, fixed, names, ()).into_response()
}
