//! The read routes. Heads and proofs are public; leaves, usage and the audit trail need a token.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use custody_log_client::wire::{
    CheckpointsPage, ConsistencyResponse, HeadResponse, LeavesPage, MAX_LEAVES_PAGE, ProofResponse,
    RootResponse,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::extract::{Authorized, Params, Public, limit};
use super::{JsonResult, Log};
use crate::registry::Usage;
use crate::{LogError, Month, Result, Service};

/// The query parameters of all read routes. Each route uses some of them.
#[derive(Deserialize)]
pub struct Query {
    size: Option<u64>,
    old: Option<u64>,
    new: Option<u64>,
    index: Option<u64>,
    since: Option<i64>,
    pub limit: Option<u64>,
    month: Option<Month>,
    pub tenant: Option<String>,
}

impl Query {
    pub fn month(&self) -> Month {
        self.month.unwrap_or_else(Month::current)
    }
}

fn required(value: Option<u64>, name: &str) -> Result<u64> {
    value.ok_or_else(|| LogError::Invalid(format!("the query needs `{name}`")))
}

pub async fn head(Public(active): Public) -> JsonResult<HeadResponse> {
    Ok(Json(HeadResponse { tree_head: active.tree.head(None).await?.envelope }))
}

pub async fn root(
    Public(active): Public,
    Params(query): Params<Query>,
) -> JsonResult<RootResponse> {
    let _reading = active.readers.acquire().await;
    let tree = active.tree.snapshot().await?.at(query.size)?;
    Ok(Json(RootResponse { tree_size: tree.size(), root_hash: tree.root().await? }))
}

pub async fn consistency(
    Public(active): Public,
    Params(query): Params<Query>,
) -> JsonResult<ConsistencyResponse> {
    let old_size = required(query.old, "old")?;
    let _reading = active.readers.acquire().await;
    let tree = active.tree.snapshot().await?.at(query.new)?;
    let hashes = tree.consistency(old_size).await?;
    Ok(Json(ConsistencyResponse { old_size, new_size: tree.size(), hashes }))
}

pub async fn inclusion(Public(active): Public, Params(query): Params<Query>) -> Result<Response> {
    let index = required(query.index, "index")?;
    let signed = if query.size.is_none() { Some(active.tree.head(None).await?) } else { None };
    let size = query.size.or(signed.as_ref().map(|signed| signed.head.tree_size));
    let _reading = active.readers.acquire().await;
    let inclusion = active.tree.snapshot().await?.at(size)?.inclusion(index).await?;
    Ok(match signed {
        Some(signed) => {
            Json(ProofResponse { inclusion, tree_head: signed.envelope }).into_response()
        }
        // A log signs no new head for an old size.
        None => Json(json!({ "inclusion": inclusion })).into_response(),
    })
}

pub async fn checkpoints(
    State(log): Log,
    Public(active): Public,
    Params(query): Params<Query>,
) -> JsonResult<CheckpointsPage> {
    let smallest =
        query.since.and_then(|since| u64::try_from(since).ok()).map_or(0, |since| since + 1);
    let _reading = active.readers.acquire().await;
    let page = log.registry.checkpoints(&active.name, smallest).await?;
    Ok(Json(CheckpointsPage {
        checkpoints: page.into_iter().map(|row| row.signed.into()).collect(),
    }))
}

pub async fn leaves(
    Authorized(active, _): Authorized,
    Params(query): Params<Query>,
) -> JsonResult<LeavesPage> {
    let since = u64::try_from(query.since.unwrap_or(0));
    let since = since.map_err(|_| LogError::invalid("`since` must not be negative"))?;
    let limit = limit(query.limit, MAX_LEAVES_PAGE, MAX_LEAVES_PAGE)?;
    let _reading = active.readers.acquire().await;
    let tree = active.tree.snapshot().await?;
    Ok(Json(LeavesPage { since, size: tree.size(), leaves: tree.hashes(0, since, limit).await? }))
}

pub async fn usage(
    State(log): Log,
    Authorized(active, caller): Authorized,
    Params(query): Params<Query>,
) -> JsonResult<Usage> {
    let _reading = active.readers.acquire().await;
    log.registry.usage(caller.tenant().clone(), query.month()).await.map(Json)
}

pub async fn audit(
    State(log): Log,
    Authorized(active, _): Authorized,
    Params(query): Params<Query>,
) -> JsonResult<Value> {
    let _reading = active.readers.acquire().await;
    audit_entries(&log, Some(&active.name), query.limit).await
}

pub async fn audit_entries(
    log: &Service,
    tenant: Option<&str>,
    requested: Option<u64>,
) -> JsonResult<Value> {
    Ok(Json(json!({ "entries": log.registry.audit(tenant, limit(requested, 200, 1000)?).await? })))
}

pub async fn policies(State(log): Log, Authorized(active, _): Authorized) -> JsonResult<Value> {
    let _reading = active.readers.acquire().await;
    Ok(Json(json!({ "policies": log.registry.policies(&active.name).await? })))
}
