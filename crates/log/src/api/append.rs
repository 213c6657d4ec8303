//! The routes that append one leaf or a batch.

use axum::Json;
use axum::body::HttpBody;
use axum::extract::{self, State};
use custody_evidence::head::Proof;
use custody_log_client::wire::{
    AppendRequest, BatchRequest, BatchResponse, MAX_APPEND_BYTES, MAX_BATCH_BYTES, ProofResponse,
};
use custody_log_client::{Leaf, MAX_BATCH, SignedHead};

use super::extract::{Authorized, parse, read};
use super::{JsonResult, Log};
use crate::tree::{Appended, Request};
use crate::{LogError, Result, Service};

/// This is enough for the largest batch of hashes, however it is indented.
const MAX_HASH_BATCH_BYTES: usize = 1 << 20;

pub async fn single(
    State(log): Log,
    Authorized(active, caller): Authorized,
    request: extract::Request,
) -> JsonResult<ProofResponse> {
    let _reservation = Some(active.memory.reserve(length(&request, MAX_APPEND_BYTES)).await?);
    // The body is read first even if the request is then refused, so that the caller keeps its
    // connection.
    let body = read(request, MAX_APPEND_BYTES).await?;
    active.count_append(&log, &caller)?;
    let leaf = to_leaf(&log, parse(&body)?, 0)?;
    let (hash, quota) = (leaf.hash, caller.tenant().allowance());
    let appended = active
        .tree
        .append(Request { leaves: vec![leaf], quota, _reservation, ..Request::default() })
        .await?;
    let Proof { inclusion, tree_head } = appended.proofs([hash])?.remove(0);
    Ok(Json(ProofResponse { inclusion, tree_head }))
}

pub async fn batch(
    State(log): Log,
    Authorized(active, caller): Authorized,
    request: extract::Request,
) -> JsonResult<BatchResponse> {
    let limit = if log.options.hash_only { MAX_HASH_BATCH_BYTES } else { MAX_BATCH_BYTES };
    let _reservation = Some(active.memory.reserve(length(&request, limit)).await?);
    let body = read(request, limit).await?;
    active.count_append(&log, &caller)?;
    let BatchRequest { leaves, known_head, retry_from } = parse(&body)?;
    drop(body);
    if leaves.len() > MAX_BATCH {
        let reason = format!("a batch holds at most {MAX_BATCH} leaves");
        return Err(LogError::TooLarge { reason, leaf: None });
    }
    let leaves =
        leaves.into_iter().enumerate().map(|(position, entry)| to_leaf(&log, entry, position));
    let request = Request {
        leaves: leaves.collect::<Result<_, _>>()?,
        known: known_head.map(SignedHead::read).transpose().map_err(LogError::invalid)?,
        retry_from,
        quota: caller.tenant().allowance(),
        _reservation,
    };
    let Appended { indices, hashes, consistency, head } = active.tree.append(request).await?;
    Ok(Json(BatchResponse { indices, hashes, consistency, tree_head: head.envelope }))
}

/// The most bytes that will be read of the request's body.
fn length(request: &extract::Request, limit: usize) -> usize {
    let stated = request.body().size_hint().upper().and_then(|length| length.try_into().ok());
    stated.unwrap_or(limit).min(limit)
}

fn to_leaf(log: &Service, entry: AppendRequest, position: usize) -> Result<Leaf> {
    match (entry.leaf_hash, entry.leaf) {
        (_, Some(_)) if log.options.hash_only => Err(LogError::invalid(
            "this log takes only `leafHash`; set \"hashOnly\": true in the gateway's `log`",
        )),
        (Some(hash), _) => Ok(hash.into()),
        (None, Some(text)) if text.len() > MAX_APPEND_BYTES => Err(LogError::TooLarge {
            reason: format!(
                "a leaf's text is at most {MAX_APPEND_BYTES} bytes; send its `leafHash`"
            ),
            leaf: Some(position),
        }),
        (None, Some(text)) => Ok(Leaf::with_text(text)),
        (None, None) => Err(LogError::invalid("a leaf needs `leaf` or `leafHash`")),
    }
}
