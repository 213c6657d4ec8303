//! The console's JSON API.

use std::time::Duration;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use custody_config::Level;
use custody_evidence::{Digest, Json};
use custody_store::Order;
use custody_web::HttpError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Editor;
use super::edit_pages::{Editing, EditorState};
use super::grants::envelope_in;
use crate::Error;
use crate::search::Search;
use crate::source::PAGE;
use crate::standalone::{Confirmation, Gateway, Revocations, Revoked};

const DEFAULT_LIMIT: usize = 100;
const HEALTH_TIMEOUT: Duration = Duration::from_secs(3);

type JsonResult = Result<axum::Json<Value>, HttpError>;

#[derive(Deserialize)]
struct PolicyText {
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SaveRequest {
    text: String,
    expect_digest: Digest,
    #[serde(default)]
    confirm: bool,
}

#[derive(Deserialize)]
struct CheckRequest {
    #[serde(default)]
    connect: bool,
}

#[derive(Deserialize)]
struct ListQuery {
    limit: Option<usize>,
}

/// A grant file, as an object or as its text.
#[derive(Deserialize)]
struct GrantRequest {
    grant: Json,
    #[serde(default)]
    confirm: bool,
}

pub(super) fn routes() -> Router<EditorState> {
    Router::new()
        .route("/overview", get(overview))
        .route("/policy", get(policy).put(replace))
        .route("/policy/validate", post(validate))
        .route("/policy/simulate", post(simulate))
        .route("/check", post(check))
        .route("/receipts", get(receipts))
        .route("/receipts/{id}", get(receipt))
        .route("/grants/inspect", post(inspect_grant))
        .route("/grants/revoke", post(revoke))
        .route("/revocations", get(revocations))
        .route("/audit", get(audit_log))
}

async fn overview(State((state, editor)): Editing) -> JsonResult {
    let counts = state.console.source.records().counts().await.map_err(Error::from)?;
    let no_answer = || json!({"ok": false, "error": "it does not answer"});
    let gateway = match &editor.gateway_url {
        Some(url) => Some(health(url).await.unwrap_or_else(no_answer)),
        None => None,
    };
    let digest = Digest::of(editor.policy_text()?);
    let revoked = revocations_of(&editor).await?.listed.len();
    Ok(json!({"policyDigest": digest, "revocations": revoked, "store": counts, "gateway": gateway})
        .into())
}

async fn health(gateway: &url::Url) -> Option<Value> {
    let client = custody_plumbing::http::client(None).ok()?.timeout(HEALTH_TIMEOUT).build().ok()?;
    client.get(gateway.join("/health").ok()?).send().await.ok()?.json().await.ok()
}

async fn policy(State((_, editor)): Editing) -> JsonResult {
    let text = editor.policy_text()?;
    Ok(json!({"digest": Digest::of(&text), "text": text}).into())
}

async fn replace(State((_, editor)): Editing, body: axum::Json<SaveRequest>) -> JsonResult {
    let (digest, answer) = editor.save(&body.text, body.expect_digest, body.confirm).await?;
    if matches!(answer, Confirmation::Refused(_)) {
        return Err(HttpError(StatusCode::CONFLICT, format!("the file was written, but {answer}")));
    }
    let confirmed = answer == Confirmation::Confirmed;
    Ok(json!({"digest": digest, "confirmed": confirmed, "gateway": answer.to_string()}).into())
}

async fn validate(State((_, editor)): Editing, body: axum::Json<PolicyText>) -> JsonResult {
    Ok(axum::Json(match editor.validate(&body.text) {
        Ok(rules) => {
            json!({"ok": true, "errors": [], "warnings": editor.warnings(&rules.enforced).await?})
        }
        Err(HttpError(_, error)) => json!({"ok": false, "errors": [error], "warnings": []}),
    }))
}

async fn simulate(State((state, editor)): Editing, body: axum::Json<PolicyText>) -> JsonResult {
    let simulation = editor.simulate(&state.console, &body.text).await?;
    Ok(json!(simulation).into())
}

async fn check(State((_, editor)): Editing, body: axum::Json<CheckRequest>) -> axum::Json<Value> {
    let findings = editor.checker.check(&editor.config, body.connect).await;
    let ok = findings.iter().all(|finding| finding.level != Level::Error);
    json!({"ok": ok, "findings": Vec::from_iter(findings.iter().map(ToString::to_string))}).into()
}

async fn receipts(State((state, _)): Editing, listing: Query<ListQuery>) -> JsonResult {
    let (everything, limit) =
        (Search::default(), listing.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, PAGE));
    let found = everything.next(&state.console.source, Order::NewestFirst, None, limit).await?;
    Ok(json!({"receipts": Vec::from_iter(found.receipts.iter().map(|(row, _)| row))}).into())
}

async fn receipt(State((state, _)): Editing, Path(id): Path<String>) -> JsonResult {
    let entry = state.entry(&id).await?;
    let case = state.console.case(&entry).await?;
    Ok(json!(case).into())
}

async fn inspect_grant(
    State((state, editor)): Editing,
    body: axum::Json<GrantRequest>,
) -> JsonResult {
    let envelope = envelope_in(&body.grant.to_plain_text())?;
    let mut found = json!(revocations_of(&editor).await?.state_of(&envelope)?);
    found["trusted"] = state.console.verifier.grant(&envelope.to_json()).is_ok().into();
    Ok(found.into())
}

async fn revoke(State((_, editor)): Editing, body: axum::Json<GrantRequest>) -> JsonResult {
    let selection = editor.select_grant(&body.grant.to_plain_text(), body.confirm).await?;
    let Revoked { added, confirmation, remaining } = editor.revoke(&selection).await?;
    Ok(json!({
        "digest": selection.digests[0],
        "alreadyRevoked": added.is_empty() && confirmation.is_in_effect(),
        "confirmed": confirmation == Confirmation::Confirmed,
        "gateway": confirmation.to_string(),
        "otherGrants": Vec::from_iter(remaining.iter().map(|grant| grant.digest)),
    })
    .into())
}

async fn revocations(State((_, editor)): Editing) -> JsonResult {
    let Revocations { listed, in_effect } = revocations_of(&editor).await?;
    let unconfirmed = Vec::from_iter(listed.iter().filter(|digest| !in_effect.contains(digest)));
    Ok(json!({"digests": listed, "unconfirmed": unconfirmed}).into())
}

async fn revocations_of(editor: &Editor) -> Result<Revocations, HttpError> {
    Ok(Gateway(&editor.read_config()?).revocations().await?)
}

async fn audit_log(State((_, editor)): Editing) -> JsonResult {
    Ok(json!({"entries": editor.audit_log()?}).into())
}
