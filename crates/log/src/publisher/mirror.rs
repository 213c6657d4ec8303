//! Copies checkpoints and tiles to a mirror, which is a bucket or a directory on another host.

use custody_evidence::published::Checkpoint;
use custody_log_client::SignedHead;
use custody_plumbing::objects::Bucket;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::Tile;
use crate::registry::StoredCheckpoint;
use crate::service::ActiveTenant;
use crate::{LogError, Result};

const CONCURRENT_UPLOADS: usize = 8;

pub fn json(document: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec_pretty(document).expect("a published document is plain data")
}

/// Returns the size of the tenant's newest checkpoint on the mirror. A mirror outlives a lost
/// volume, so the tree freezes if it does not extend that checkpoint.
pub async fn compare(mirror: &Bucket, active: &ActiveTenant) -> Result<u64> {
    let name = format!("{}/latest.json", active.name);
    let Some(text) = mirror.get(&name).await? else { return Ok(0) };
    let unusable = |cause: &dyn std::fmt::Display| {
        LogError::storage(format!(
            "{mirror}/{name} is no checkpoint of this log ({cause}); move it away"
        ))
    };
    let checkpoint: Checkpoint = serde_json::from_slice(&text).map_err(|error| unusable(&error))?;
    let known = SignedHead::read(checkpoint.envelope).map_err(|error| unusable(&error))?;
    let size = known.head.tree_size;
    match active.tree.head(Some(known)).await {
        Err(LogError::Conflict(_)) => Err(unusable(&"another key or log id signed it")),
        other => other.map(|_| size),
    }
}

/// Brings the mirror up to `latest`. A checkpoint is written only after all of its tiles.
pub async fn update(
    mirror: &Bucket,
    active: &ActiveTenant,
    latest: &StoredCheckpoint,
) -> Result<()> {
    let (mirrored, size) = (compare(mirror, active).await?, latest.size());
    if mirrored > size {
        return Ok(());
    }
    let put = async |name: String, contents: Vec<u8>| -> Result<()> {
        Ok(mirror.put(&format!("{}/{name}", active.name), contents).await?)
    };
    let (tree, put) = (&active.tree.snapshot().await?, &put);
    let upload = |tile: Tile| async move { put(tile.to_string(), tile.read(tree).await?).await };
    stream::iter(Tile::gained(mirrored, size))
        .map(Ok)
        .try_for_each_concurrent(CONCURRENT_UPLOADS, upload)
        .await?;

    let (note, checkpoint) = (latest.note.to_string().into_bytes(), json(&latest.checkpoint()));
    put(format!("{size}.checkpoint"), note.clone()).await?;
    put(format!("{size}.json"), checkpoint.clone()).await?;
    put("checkpoint".to_owned(), note).await?;
    put("latest.json".to_owned(), checkpoint).await
}
