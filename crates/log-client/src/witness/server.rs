//! The HTTP API of a witness: its files, its status, and `add-checkpoint`.

use std::sync::{Arc, LazyLock};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use custody_evidence::note::parse_decimal;
use custody_evidence::published::{WITNESS_KEYS_PATH, WitnessStatus, is_tenant_name};
use custody_plumbing::http::limit_bodies;
use custody_plumbing::metrics::{self, gauge};
use prometheus::GaugeVec;
use serde_json::json;

use super::Witness;
use super::cosign::{CHECKPOINT, PushError};
use super::directory::{LATEST, STATE};

/// This is enough for a hundred post-quantum cosignatures.
const MAX_PUSH_BYTES: usize = 512 << 10;

static GAUGES: LazyLock<[GaugeVec; 5]> = LazyLock::new(|| {
    [
        ("custody_witness_witnessed_size", "The size of the last head that was countersigned."),
        ("custody_witness_lag_leaves", "Leaves of the log that are not yet witnessed."),
        ("custody_witness_lag_seconds", "For how long the oldest of those has been known."),
        ("custody_witness_alarm", "1 while the tree has an ALARM.json."),
        ("custody_witness_available", "1 if the last round could look at the tree."),
    ]
    .map(|(name, help)| gauge(name, help, &["log", "tenant"]))
});

type Shared = State<Arc<Witness>>;

/// The witness's HTTP API.
pub fn router(witness: Arc<Witness>) -> Router {
    let health = get(async |State(witness): Shared| {
        let (keyid, verifier_key) = (witness.settings.key.id(), witness.verifier_key().to_string());
        Json(json!({ "ok": true, "keyid": keyid, "verifierKey": verifier_key }))
    });
    let keys = get(async |State(witness): Shared| Json(witness.key_document()));
    Router::new()
        .route("/health", health.clone())
        .route("/live", health)
        .route("/status", get(async |State(witness): Shared| Json(witness.status.lock().clone())))
        .merge(limit_bodies(
            Router::new().route("/add-checkpoint", post(add_checkpoint)),
            MAX_PUSH_BYTES,
        ))
        .route(&format!("/{WITNESS_KEYS_PATH}"), keys)
        .route("/{*path}", get(file))
        .with_state(witness)
        .merge(metrics::router())
}

async fn add_checkpoint(State(witness): Shared, body: String) -> Result<String, PushError> {
    // The work is spawned, so that a caller who hangs up does not release the lock during a write.
    let pushed = tokio::spawn(async move { witness.add_checkpoint(&body).await }).await;
    let cosignature = pushed.map_err(|error| super::WitnessError::Invalid(error.to_string()))??;
    Ok(cosignature.to_string())
}

async fn file(State(witness): Shared, Path(path): Path<String>) -> Result<Response, PushError> {
    let contents = if is_record(&path) { witness.root.get(&path).await? } else { None };
    let Some(contents) = contents else { return Ok(StatusCode::NOT_FOUND.into_response()) };
    let kind =
        if path.ends_with(".json") { "application/json" } else { "text/plain; charset=utf-8" };
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-cache")], contents).into_response())
}

/// Only what a witness writes is served, whatever else has been put in its directory.
fn is_record(path: &str) -> bool {
    if let Some(log) = path.strip_suffix(WITNESS_KEYS_PATH) {
        return log.strip_suffix('/').is_some_and(is_tenant_name);
    }
    let Some((folders, name)) = path.rsplit_once('/') else { return false };
    let is_copy = |stem: &str| parse_decimal(stem).is_some() || stem.starts_with("ALARM");
    folders.split('/').chain([name]).all(is_tenant_name)
        && ([LATEST, STATE, CHECKPOINT].contains(&name)
            || name.strip_suffix(".json").is_some_and(is_copy))
}

pub(super) fn update_metrics(status: &WitnessStatus) {
    GAUGES.iter().for_each(GaugeVec::reset);
    for (log, tree) in
        status.logs.iter().flat_map(|log| log.tenants.iter().map(move |tree| (log, tree)))
    {
        let witnessed = tree.witnessed_size.unwrap_or(0);
        let behind = tree.log_size.unwrap_or(0).saturating_sub(witnessed);
        let values = [
            witnessed,
            behind,
            tree.lag_seconds,
            tree.alarm.is_some().into(),
            tree.error.is_none().into(),
        ];
        for (gauge, value) in GAUGES.iter().zip(values) {
            gauge.with_label_values(&[&log.name, &tree.tenant]).set(value as f64);
        }
    }
}
