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

use super::Workbench;
use super::editing::Shared;
use super::grants::envelope_in;
use crate::Error;
use crate::search::Search;
use crate::source::PAGE;
use crate::standalone::{Confirmation, Gateway, Revocations, Revoked};

const LISTED: usize = 100;
const HEALTH_PATIENCE: Duration = Duration::from_secs(3);

type Reply = Result<axum::Json<Value>, HttpError>;

#[derive(Deserialize)]
struct Proposed {
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replacement {
    text: String,
    expect_digest: Digest,
    #[serde(default)]
    confirm: bool,
}

#[derive(Deserialize)]
struct Checking {
    #[serde(default)]
    connect: bool,
}

#[derive(Deserialize)]
struct Listing {
    limit: Option<usize>,
}

/// A grant file, as an object or as its text.
#[derive(Deserialize)]
struct Named {
    grant: Json,
    #[serde(default)]
    confirm: bool,
}

impl Named {
    fn text(&self) -> String {
        self.grant.as_str().map_or_else(|| self.grant.to_compact(), str::to_owned)
    }
}

pub(super) fn routes() -> Router<Shared> {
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
        .route("/audit", get(journal))
}

async fn overview(State((served, workbench)): State<Shared>) -> Reply {
    let counts = served.console.source.records().counts().await.map_err(Error::from)?;
    let gateway = match &workbench.gateway_url {
        Some(url) => Some(
            health(url)
                .await
                .unwrap_or_else(|| json!({"ok": false, "error": "it does not answer"})),
        ),
        None => None,
    };
    let digest = Digest::of(workbench.policy_text()?);
    let revoked = revocations_of(&workbench).await?.listed.len();
    Ok(json!({"policyDigest": digest, "revocations": revoked, "store": counts, "gateway": gateway})
        .into())
}

async fn health(gateway: &url::Url) -> Option<Value> {
    let client =
        custody_plumbing::http::client(None).ok()?.timeout(HEALTH_PATIENCE).build().ok()?;
    client.get(gateway.join("/health").ok()?).send().await.ok()?.json().await.ok()
}

async fn policy(State((_, workbench)): State<Shared>) -> Reply {
    let text = workbench.policy_text()?;
    Ok(json!({"digest": Digest::of(&text), "text": text}).into())
}

async fn replace(
    State((_, workbench)): State<Shared>,
    axum::Json(body): axum::Json<Replacement>,
) -> Reply {
    let (digest, answer) = workbench.save(&body.text, body.expect_digest, body.confirm).await?;
    if matches!(answer, Confirmation::Refused(_)) {
        return Err(HttpError(StatusCode::CONFLICT, format!("the file was written, but {answer}")));
    }
    let confirmed = answer == Confirmation::Confirmed;
    Ok(json!({"digest": digest, "confirmed": confirmed, "gateway": answer.to_string()}).into())
}

async fn validate(
    State((_, workbench)): State<Shared>,
    axum::Json(body): axum::Json<Proposed>,
) -> Reply {
    Ok(axum::Json(match workbench.validate(&body.text) {
        Ok(rules) => {
            json!({"ok": true, "errors": [], "warnings": workbench.warnings(&rules.enforced).await?})
        }
        Err(HttpError(_, error)) => json!({"ok": false, "errors": [error], "warnings": []}),
    }))
}

async fn simulate(
    State((served, workbench)): State<Shared>,
    axum::Json(body): axum::Json<Proposed>,
) -> Reply {
    let simulation = workbench.simulate(&served.console, &body.text).await?;
    Ok(json!(simulation).into())
}

async fn check(
    State((_, workbench)): State<Shared>,
    axum::Json(body): axum::Json<Checking>,
) -> axum::Json<Value> {
    let findings = workbench.checker.check(&workbench.config, body.connect).await;
    let ok = findings.iter().all(|finding| finding.level != Level::Error);
    json!({"ok": ok, "findings": Vec::from_iter(findings.iter().map(ToString::to_string))}).into()
}

async fn receipts(State((served, _)): State<Shared>, Query(listing): Query<Listing>) -> Reply {
    let (everything, limit) = (Search::default(), listing.limit.unwrap_or(LISTED).clamp(1, PAGE));
    let found = everything.next(&served.console.source, Order::NewestFirst, None, limit).await?;
    Ok(json!({"receipts": Vec::from_iter(found.receipts.iter().map(|(row, _)| row))}).into())
}

async fn receipt(State((served, _)): State<Shared>, Path(id): Path<String>) -> Reply {
    let entry = served.entry(&id).await?;
    let case = served.console.case(&entry).await?;
    Ok(json!(case).into())
}

async fn inspect_grant(
    State((served, workbench)): State<Shared>,
    axum::Json(body): axum::Json<Named>,
) -> Reply {
    let envelope = envelope_in(&body.text())?;
    let mut found = json!(revocations_of(&workbench).await?.state_of(&envelope)?);
    found["trusted"] = served.console.verifier.grant(&envelope.to_json()).is_ok().into();
    Ok(found.into())
}

async fn revoke(
    State((_, workbench)): State<Shared>,
    axum::Json(body): axum::Json<Named>,
) -> Reply {
    let selection = workbench.select_grant(&body.text(), body.confirm).await?;
    let Revoked { added, confirmation, remaining } = workbench.revoke(&selection).await?;
    Ok(json!({
        "digest": selection.digests[0],
        "alreadyRevoked": added.is_empty() && confirmation.is_in_effect(),
        "confirmed": confirmation == Confirmation::Confirmed,
        "gateway": confirmation.to_string(),
        "otherGrants": Vec::from_iter(remaining.iter().map(|grant| grant.digest)),
    })
    .into())
}

async fn revocations(State((_, workbench)): State<Shared>) -> Reply {
    let Revocations { listed, in_effect } = revocations_of(&workbench).await?;
    let unconfirmed = Vec::from_iter(listed.iter().filter(|digest| !in_effect.contains(digest)));
    Ok(json!({"digests": listed, "unconfirmed": unconfirmed}).into())
}

async fn revocations_of(workbench: &Workbench) -> Result<Revocations, HttpError> {
    Ok(Gateway(&workbench.read_config()?).revocations().await?)
}

async fn journal(State((_, workbench)): State<Shared>) -> Reply {
    Ok(json!({"entries": workbench.journal()?}).into())
}
