//! The log's HTTP API.

mod admin;
mod append;
mod extract;
mod page;
mod published;
mod read;
#[cfg(test)]
mod tests;
mod welcome;

use std::sync::{Arc, LazyLock};

use axum::extract::State;
use axum::http::header::RETRY_AFTER;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use custody_evidence::published::{DEFAULT_TENANT, LOG_KEYS_PATH, TENANT_INDEX_PATH};
use custody_log_client::wire::ErrorResponse;
use custody_plumbing::metrics::{self, counter};
use custody_web::HttpError;
use prometheus::IntCounterVec;
use serde_json::{Value, json};

pub use self::extract::read_json;
pub use self::welcome::Welcome;
use crate::{LogError, Result, Service};

static REFUSALS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("custody_log_refusals_total", "Requests that were not served.", &["reason"])
});

type Log = State<Arc<Service>>;
type JsonResult<T> = Result<Json<T>>;

pub fn router(service: Arc<Service>) -> Router {
    let keys = get(async |State(log): Log| log.keys().await.map(Json));
    let index = get(async |State(log): Log| log.tenant_index().await.map(Json));
    let mut router = Router::new()
        .route("/health", get(health))
        .route("/live", get(async || Json(json!({ "ok": true }))))
        .route("/published/{tenant}/{*name}", get(published::file));
    for prefix in ["", "/published"] {
        router = router
            .route(&format!("{prefix}/{LOG_KEYS_PATH}"), keys.clone())
            .route(&format!("{prefix}/{TENANT_INDEX_PATH}"), index.clone());
    }
    for prefix in ["", "/t/{tenant}"] {
        let routes = [
            ("append", post(append::single)),
            ("append-batch", post(append::batch)),
            ("head", get(read::head)),
            ("root", get(read::root)),
            ("consistency", get(read::consistency)),
            ("inclusion", get(read::inclusion)),
            ("checkpoints", get(read::checkpoints)),
            ("leaves", get(read::leaves)),
            ("usage", get(read::usage)),
            ("audit", get(read::audit)),
            ("policies", get(read::policies)),
        ];
        for (name, handler) in routes {
            router = router.route(&format!("{prefix}/{name}"), handler);
        }
    }
    if service.options.admin_token.is_some() {
        router = router.merge(admin::router(service.clone()));
    }
    router.with_state(service).merge(metrics::router()).fallback(no_route)
}

pub async fn no_route(uri: Uri) -> LogError {
    LogError::NotFound(format!("there is nothing at {}", uri.path()))
}

/// A frozen tenant does not make the server unready, because the other tenants are still served.
async fn health(State(log): Log) -> JsonResult<Value> {
    let keys = log.keys().await?;
    log.registry.storage(DEFAULT_TENANT).await?.size().await?;
    Ok(Json(json!({
        "ok": true,
        "keyid": keys.keys.first().map(|key| &key.keyid),
        "checkpoints": true,
        "frozen": log.frozen_tenants(),
    })))
}

impl LogError {
    fn status(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Invalid(_) => (StatusCode::BAD_REQUEST, "invalid"),
            Self::TooLarge { .. } => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            Self::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            Self::Limited { .. } => (StatusCode::TOO_MANY_REQUESTS, "limited"),
            Self::Frozen(_) => (StatusCode::CONFLICT, "frozen"),
            Self::Storage(_) => (StatusCode::SERVICE_UNAVAILABLE, "storage"),
            Self::Signer(_) => (StatusCode::SERVICE_UNAVAILABLE, "signer"),
        }
    }
}

impl IntoResponse for LogError {
    fn into_response(self) -> Response {
        let (status, reason) = self.status();
        REFUSALS.with_label_values(&[reason]).inc();
        let error = if status.is_server_error() {
            // The cause names paths and hosts, which the caller must not see.
            tracing::error!("{self}");
            format!("the log's {reason} is unavailable; try again")
        } else {
            self.to_string()
        };
        let leaf = if let Self::TooLarge { leaf, .. } = self { leaf } else { None };
        let for_pages = Extension(HttpError(status, error.clone()));
        let mut response = (status, for_pages, Json(ErrorResponse { error, leaf })).into_response();
        if let Self::Limited { retry_after, .. } = self {
            let seconds = (retry_after.as_secs_f64().ceil() as u64).max(1);
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response
    }
}
