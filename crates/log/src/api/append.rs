//! Appending one leaf, or a batch.

use axum::Json;
use axum::body::HttpBody;
use axum::extract::{self, State};
use custody_evidence::head::Proof;
use custody_log_client::wire::{
    AppendRequest, BatchAnswer, BatchRequest, MAX_APPEND_BYTES, MAX_BATCH_BYTES, ProofAnswer,
};
use custody_log_client::{Leaf, MAX_BATCH, SignedHead};

use super::extract::{Authorized, parse, read};
use super::{Answer, Log};
use crate::tree::{Appended, Request};
use crate::{LogError, Service};

/// Enough for the largest batch of hashes, however it is indented.
const MAX_HASH_BATCH_BYTES: usize = 1 << 20;

pub async fn single(
    State(log): Log,
    Authorized(served, caller): Authorized,
    request: extract::Request,
) -> Answer<ProofAnswer> {
    let _reservation = Some(served.room.reserve(length(&request, MAX_APPEND_BYTES)).await?);
    // The body is read first even for a refusal, so that the caller keeps its connection.
    let body = read(request, MAX_APPEND_BYTES).await?;
    served.count_append(&log, &caller)?;
    let leaf = admit(&log, parse(&body)?, 0)?;
    let (hash, quota) = (leaf.hash, caller.tenant().allowance());
    let appended = served
        .tree
        .append(Request { leaves: vec![leaf], quota, _reservation, ..Request::default() })
        .await?;
    let Proof { inclusion, tree_head } = appended.proofs([hash])?.remove(0);
    Ok(Json(ProofAnswer { inclusion, tree_head }))
}

pub async fn batch(
    State(log): Log,
    Authorized(served, caller): Authorized,
    request: extract::Request,
) -> Answer<BatchAnswer> {
    let limit = if log.options.hash_only { MAX_HASH_BATCH_BYTES } else { MAX_BATCH_BYTES };
    let _reservation = Some(served.room.reserve(length(&request, limit)).await?);
    let body = read(request, limit).await?;
    served.count_append(&log, &caller)?;
    let BatchRequest { leaves, known_head, retry_from } = parse(&body)?;
    drop(body);
    if leaves.len() > MAX_BATCH {
        let reason = format!("a batch holds at most {MAX_BATCH} leaves");
        return Err(LogError::TooLarge { reason, leaf: None });
    }
    let leaves = leaves.into_iter().enumerate().map(|(place, entry)| admit(&log, entry, place));
    let request = Request {
        leaves: leaves.collect::<Result<_, _>>()?,
        known: known_head.map(SignedHead::read).transpose().map_err(LogError::invalid)?,
        retry_from,
        quota: caller.tenant().allowance(),
        _reservation,
    };
    let Appended { indices, hashes, consistency, head } = served.tree.append(request).await?;
    Ok(Json(BatchAnswer { indices, hashes, consistency, tree_head: head.envelope }))
}

/// The most of a body that will be read.
fn length(request: &extract::Request, limit: usize) -> usize {
    let stated = request.body().size_hint().upper().and_then(|length| length.try_into().ok());
    stated.unwrap_or(limit).min(limit)
}

fn admit(log: &Service, entry: AppendRequest, place: usize) -> Result<Leaf, LogError> {
    match (entry.leaf_hash, entry.leaf) {
        (_, Some(_)) if log.options.hash_only => Err(LogError::invalid(
            "this log takes only `leafHash`; set \"hashOnly\": true in the gateway's `log`",
        )),
        (Some(hash), _) => Ok(hash.into()),
        (None, Some(text)) if text.len() > MAX_APPEND_BYTES => Err(LogError::TooLarge {
            reason: format!(
                "a leaf's text is at most {MAX_APPEND_BYTES} bytes; send its `leafHash`"
            ),
            leaf: Some(place),
        }),
        (None, Some(text)) => Ok(Leaf::with_text(text)),
        (None, None) => Err(LogError::invalid("a leaf needs `leaf` or `leafHash`")),
    }
}
