//! Heads and proofs for anybody; leaves, usage and the audit trail for the tenant.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use custody_log_client::wire::{
    CheckpointsPage, ConsistencyAnswer, HeadAnswer, InclusionAnswer, LeavesPage, MAX_LEAVES_PAGE,
    ProofAnswer, RootAnswer,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::extract::{Authorized, Open, Params, limit};
use super::{Answer, Log};
use crate::registry::Usage;
use crate::{LogError, Month, Service};

/// Every route here takes some of these.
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

fn required(value: Option<u64>, name: &str) -> Result<u64, LogError> {
    value.ok_or_else(|| LogError::Invalid(format!("the query needs `{name}`")))
}

pub async fn head(Open(served): Open) -> Answer<HeadAnswer> {
    Ok(Json(HeadAnswer { tree_head: served.tree.head(None).await?.envelope }))
}

pub async fn root(Open(served): Open, Params(query): Params<Query>) -> Answer<RootAnswer> {
    let _reading = served.readers.acquire().await;
    let tree = served.tree.snapshot().await?.at(query.size)?;
    Ok(Json(RootAnswer { tree_size: tree.size(), root_hash: tree.root().await? }))
}

pub async fn consistency(
    Open(served): Open,
    Params(query): Params<Query>,
) -> Answer<ConsistencyAnswer> {
    let old_size = required(query.old, "old")?;
    let _reading = served.readers.acquire().await;
    let tree = served.tree.snapshot().await?.at(query.new)?;
    let hashes = tree.consistency(old_size).await?;
    Ok(Json(ConsistencyAnswer { old_size, new_size: tree.size(), hashes }))
}

pub async fn inclusion(
    Open(served): Open,
    Params(query): Params<Query>,
) -> Result<Response, LogError> {
    let index = required(query.index, "index")?;
    let signed = if query.size.is_none() { Some(served.tree.head(None).await?) } else { None };
    let size = query.size.or(signed.as_ref().map(|signed| signed.head.tree_size));
    let _reading = served.readers.acquire().await;
    let inclusion = served.tree.snapshot().await?.at(size)?.inclusion(index).await?;
    Ok(match signed {
        Some(signed) => Json(ProofAnswer { inclusion, tree_head: signed.envelope }).into_response(),
        None => Json(InclusionAnswer { inclusion }).into_response(),
    })
}

pub async fn checkpoints(
    State(log): Log,
    Open(served): Open,
    Params(query): Params<Query>,
) -> Answer<CheckpointsPage> {
    let smallest =
        query.since.and_then(|since| u64::try_from(since).ok()).map_or(0, |since| since + 1);
    let _reading = served.readers.acquire().await;
    let page = log.registry.checkpoints(&served.name, smallest).await?;
    Ok(Json(CheckpointsPage {
        checkpoints: page.into_iter().map(|row| row.signed.into()).collect(),
    }))
}

pub async fn leaves(
    Authorized(served, _): Authorized,
    Params(query): Params<Query>,
) -> Answer<LeavesPage> {
    let since = u64::try_from(query.since.unwrap_or(0));
    let since = since.map_err(|_| LogError::invalid("`since` must not be negative"))?;
    let limit = limit(query.limit, MAX_LEAVES_PAGE, MAX_LEAVES_PAGE)?;
    let _reading = served.readers.acquire().await;
    let tree = served.tree.snapshot().await?;
    Ok(Json(LeavesPage { since, size: tree.size(), leaves: tree.hashes(0, since, limit).await? }))
}

pub async fn usage(
    State(log): Log,
    Authorized(served, caller): Authorized,
    Params(query): Params<Query>,
) -> Answer<Usage> {
    let _reading = served.readers.acquire().await;
    log.registry.usage(caller.tenant().clone(), query.month()).await.map(Json)
}

pub async fn audit(
    State(log): Log,
    Authorized(served, _): Authorized,
    Params(query): Params<Query>,
) -> Answer<Value> {
    let _reading = served.readers.acquire().await;
    audit_entries(&log, Some(&served.name), query.limit).await
}

pub async fn audit_entries(
    log: &Service,
    tenant: Option<&str>,
    asked: Option<u64>,
) -> Answer<Value> {
    Ok(Json(json!({ "entries": log.registry.audit(tenant, limit(asked, 200, 1000)?).await? })))
}

pub async fn policies(State(log): Log, Authorized(served, _): Authorized) -> Answer<Value> {
    let _reading = served.readers.acquire().await;
    Ok(Json(json!({ "policies": log.registry.policies(&served.name).await? })))
}
