//! Extends a stored tree with the leaves of a longer tree that has the same beginning.

use std::sync::Arc;

use custody_evidence::Digest;
use custody_evidence::merkle::Frontier;
use custody_log_client::{Leaf, MAX_BATCH};

use super::Transferred;
use crate::storage::{Position, Storage};
use crate::tree::Snapshot;
use crate::{LogError, Registry, Result};

/// Takes every leaf of a source in order, and appends those past the end of the target.
pub struct TreeExtender {
    tenant: String,
    storage: Arc<dyn Storage>,
    /// The target's size and root at the start.
    before: (u64, Digest),
    source: Frontier,
    pending: Vec<Leaf>,
}

impl TreeExtender {
    pub async fn of(target: &Registry, tenant: &str) -> Result<Self> {
        let (storage, before) = (target.storage(tenant).await?, target.tree(tenant).await?);
        let (source, pending) = Default::default();
        Ok(Self { tenant: tenant.to_owned(), storage, before, source, pending })
    }

    pub async fn push(&mut self, leaf: Leaf) -> Result<()> {
        self.source.push(leaf.hash);
        let size = self.source.size();
        if size > self.before.0 {
            self.pending.push(leaf);
        } else if size == self.before.0 && self.source.root() != self.before.1 {
            return Err(self.conflict("has another history than the source"));
        }
        if self.pending.len() == MAX_BATCH { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<()> {
        let leaves = std::mem::take(&mut self.pending);
        let first = self.source.size() - leaves.len() as u64;
        if !leaves.is_empty()
            && self.storage.append(Position::Exactly(first), leaves.into()).await?.is_none()
        {
            return Err(self.conflict("took other leaves meanwhile"));
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Transferred> {
        self.flush().await?;
        let total = self.source.size();
        if !begins_with(self.storage.clone(), (total, self.source.root())).await? {
            return Err(self.conflict("has another history than the source"));
        }
        Ok(Transferred { tenant: self.tenant, added: total.saturating_sub(self.before.0), total })
    }

    fn conflict(&self, problem: &str) -> LogError {
        LogError::Conflict(format!(
            "the tree of tenant {} {problem}; use a new tenant",
            self.tenant
        ))
    }
}

pub async fn begins_with(storage: Arc<dyn Storage>, (size, root): (u64, Digest)) -> Result<bool> {
    let stored = Snapshot::of(storage).await?;
    Ok(size <= stored.size() && stored.at(Some(size))?.root().await? == root)
}
