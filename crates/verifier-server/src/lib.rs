//! The checks of `custody-verifier` over HTTP: MCP tools at `/mcp` and a paste form at `/verify`.
//!
//! ```text
//! request -> log line -> rate and size -> MCP front -> tools -> checks
//!                                      -> form      ->
//! ```
//!
//! No request leaves anything behind but its log line and a count towards its sender's rate.

mod adapters;
mod form;
mod limits;
mod mcp;
mod page;
mod request_log;
mod tool_definitions;
mod tools;

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
use custody_evidence::{Object, PrivateKey, Time};
use custody_plumbing::http::ServerTls;
use custody_plumbing::throttle::Throttle;
use custody_protocol::{Channel, Front};
use custody_verifier::receipt::Appraisal;
use custody_verifier::{Limits, verdict};
use custody_web::{ConnectSrc, security_headers};
use tokio::net::TcpListener;

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// How a verifier is set up.
#[derive(Debug)]
pub struct Options {
    /// The address under which people reach it, without a final slash. Signed verdicts name it.
    pub base_url: String,
    /// The key that signs verdicts. Without one they are unsigned.
    pub key: Option<PrivateKey>,
    /// The largest evidence that is checked.
    pub limits: Limits,
    /// The largest request body.
    pub max_body_bytes: u32,
    /// How many checks one address may ask for in a minute; 0 is any number.
    pub requests_per_minute: u32,
    /// Whether a proxy in front names the client in `X-Forwarded-For`.
    pub trust_proxy: bool,
}

struct Service {
    options: Options,
    rate_limiter: Throttle<IpAddr>,
}

/// Serves until `shutdown`. Each request's log line goes to standard output.
pub async fn serve(
    options: Options,
    listener: TcpListener,
    tls: Option<ServerTls>,
    shutdown: impl Future<Output = ()>,
) {
    let service = Arc::new(Service { rate_limiter: Throttle::default(), options });
    let front = Front::new(Arc::new(tools::Tools(service.clone())));
    let keys =
        verdict::keys_document(service.options.key.as_ref().map(PrivateKey::public).as_ref());
    let pages = page::routes(service.clone()).merge(form::routes(service.clone()));
    let mcp_middleware = middleware::from_fn_with_state(service, mcp::middleware);
    let keys = async move || ([("access-control-allow-origin", "*")], json(&keys));
    let router = Router::new()
        .route(verdict::KEYS_PATH, get(keys))
        .route("/health", get("ok\n"))
        // The reader's browser, and never this server, loads the receipt that `?from=` names.
        .merge(security_headers(pages, ConnectSrc::AnyHttps))
        .merge(front.router(Channel::Network).route_layer(mcp_middleware))
        .layer(middleware::from_fn(request_log::middleware));
    front.serve(listener, router, tls, shutdown).await;
}

/// The form alone, for the fuzz targets.
#[doc(hidden)]
pub fn form_router(options: Options) -> Router {
    form::routes(Arc::new(Service { rate_limiter: Throttle::default(), options }))
}

impl Service {
    fn keys_url(&self) -> String {
        format!("{}{}", self.options.base_url, verdict::KEYS_PATH)
    }

    /// The URL of the page for this receipt, if the receipt could be read.
    fn verify_url(&self, appraisal: &Appraisal) -> Option<String> {
        let page = || format!("{}/verify/{}", self.options.base_url, appraisal.receipt_sha256);
        (!appraisal.summary.is_null()).then(page)
    }

    fn signed_verdict(&self, appraisal: &Appraisal) -> Option<Object> {
        let statement =
            || verdict::statement(appraisal, &self.options.base_url, VERSION, Time::now());
        self.options.key.as_ref().map(|key| verdict::sign(&statement(), key))
    }

    /// The answer of `verify_receipt`, and of the form to a program.
    fn receipt_result(&self, appraisal: &Appraisal) -> Object {
        appraisal
            .to_object()
            .with("verify_url", self.verify_url(appraisal))
            .with("signed_verdict", self.signed_verdict(appraisal))
            .with("keys_url", self.keys_url())
    }
}

fn json(body: &Object) -> Response {
    ([(CONTENT_TYPE, "application/json")], body.to_compact()).into_response()
}

/// A check takes milliseconds of CPU, so it runs off the threads that serve connections.
async fn run_blocking<T: Send + 'static>(check: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(check).await.expect("checks do not panic")
}
