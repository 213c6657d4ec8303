//! The server of `custody signer`, which holds the key and signs only its own log's tree heads.

use std::sync::{Arc, LazyLock};

use axum::extract::{Request, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use custody_evidence::head::{self, TreeHead};
use custody_evidence::note::{NoteHead, is_key_name};
use custody_evidence::published::KeyDocument;
use custody_evidence::{Envelope, Secret};
use custody_log_client::wire::MAX_APPEND_BYTES;
use custody_plumbing::http::bearer;
use custody_plumbing::metrics::{self, counter};
use prometheus::IntCounterVec;
use serde_json::json;

use super::{Keyring, NoteResponse, SignRequest, is_within};
use crate::api::{no_route, read_json};
use crate::{LogError, Result};

static SIGNATURES: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("custody_signer_signatures_total", "Heads that were signed.", &[]));

/// The options of a signer.
pub struct SignerOptions {
    /// Its keys.
    pub keyring: Keyring,
    /// The secret that it shares with the log.
    pub token: Option<Secret>,
    /// If given, a head must name this log, or one beneath it such as `ID/tenant`.
    pub log_id: Option<String>,
}

type Signer = State<Arc<SignerOptions>>;

/// The signer's API.
pub fn router(options: SignerOptions) -> Router {
    let health = async |State(signer): Signer| Json(json!({ "keyid": signer.keyring.key.id() }));
    Router::new()
        .route("/sign", post(sign))
        .route("/sign-note", post(sign_note))
        .route("/keys", get(keys))
        .route("/health", get(health))
        .route("/live", get(health))
        .with_state(Arc::new(options))
        .merge(metrics::router())
        .fallback(no_route)
}

async fn keys(State(signer): Signer) -> Json<KeyDocument> {
    Json(KeyDocument { log: signer.log_id.clone(), ..signer.keyring.document() })
}

async fn sign(State(signer): Signer, request: Request) -> Result<Json<Envelope>> {
    Ok(Json(signer.checked_head(request).await?.sign(&signer.keyring.key)))
}

async fn sign_note(State(signer): Signer, request: Request) -> Result<Json<NoteResponse>> {
    let head = NoteHead::from(&signer.checked_head(request).await?);
    Ok(Json(NoteResponse { note: head.sign(&signer.keyring.key).to_string() }))
}

impl SignerOptions {
    /// Checks the request and returns its tree head. The head is serialized anew, so nothing else
    /// gets signed.
    async fn checked_head(&self, request: Request) -> Result<TreeHead> {
        if self.token.is_some() && self.token != bearer(request.headers()).map(Secret::new) {
            return Err(LogError::Unauthorized);
        }
        let SignRequest { payload_type, payload } = read_json(request, MAX_APPEND_BYTES).await?;
        if payload_type != head::PAYLOAD_TYPE {
            return Err(LogError::Invalid(format!(
                "this signer signs only {}",
                head::PAYLOAD_TYPE
            )));
        }
        let head = TreeHead::from_payload(&payload).map_err(LogError::invalid)?;
        if !self.is_own(head.log.as_deref()) {
            let log = head.log.unwrap_or_default();
            return Err(LogError::Invalid(format!(
                "{log:?} is not this signer's log; see its --log-id"
            )));
        }
        SIGNATURES.with_label_values(&[""; 0]).inc();
        Ok(head)
    }

    fn is_own(&self, log: Option<&str>) -> bool {
        let is_beneath = |own: &str| log.is_some_and(|log| is_within(own, log));
        log.is_none_or(is_key_name) && self.log_id.as_deref().is_none_or(is_beneath)
    }
}
