//! The right edge of a tree, which its sequencer keeps in memory to compute roots and proofs.

use std::convert::Infallible;

use custody_evidence::Digest;
use custody_evidence::merkle::{Frontier, Nodes};

use super::view::{self, Recent, View};
use crate::Result;
use crate::storage::{Position, Storage};

/// Up to this many leaves of other writers are read one by one. For more, the edge is reloaded from
/// tiles.
const MAX_CATCH_UP_LEAVES: u64 = 8192;

/// The right edge of a tree whose leaves are all durable.
#[derive(Default)]
pub struct Edge {
    frontier: Frontier,
    recent: Recent,
    last_leaf: Option<Digest>,
}

impl Edge {
    /// The edge of the first `size` stored leaves.
    pub async fn load(storage: &dyn Storage, size: u64) -> Result<Self> {
        let (frontier, last_leaf) = view::read(storage, size, &Recent::default(), |view| {
            let last_leaf = size.checked_sub(1).map(|last| view.node(0, last)).transpose()?;
            Ok((Frontier::of(view, size)?, last_leaf))
        })
        .await?;
        Ok(Self { recent: Recent::of(&frontier), frontier, last_leaf })
    }

    pub fn size(&self) -> u64 {
        self.frontier.size()
    }

    pub fn tree(&self) -> (u64, Digest) {
        (self.size(), self.frontier.root())
    }

    pub fn end(&self) -> Position {
        Position::After { size: self.size(), last_leaf: self.last_leaf }
    }

    pub fn push(&mut self, leaf: Digest) {
        self.frontier
            .push_and_report(leaf, |level, index, hash| self.recent.push(level, index, hash));
        self.last_leaf = Some(leaf);
    }

    pub fn evict_old(&mut self) {
        self.recent.evict_old();
    }

    /// Adds other writers' leaves up to `size`. Returns false and changes nothing if the stored
    /// tree does not extend this edge.
    pub async fn advance(&mut self, storage: &dyn Storage, size: u64) -> Result<bool> {
        let Some(gap) = size.checked_sub(self.size()) else { return Ok(false) };
        if gap > MAX_CATCH_UP_LEAVES {
            return self.reload(storage, size).await;
        }
        if gap > 0 {
            let overlap = u64::from(self.last_leaf.is_some());
            let mut leaves = storage.hashes(0, self.size() - overlap..size).await?.into_iter();
            if self.last_leaf.is_some() && leaves.next() != self.last_leaf {
                return Ok(false);
            }
            leaves.for_each(|leaf| self.push(leaf));
        }
        Ok(true)
    }

    /// Like [`Edge::advance`], but compares the stored root instead of just the last leaf.
    pub async fn reload(&mut self, storage: &dyn Storage, size: u64) -> Result<bool> {
        let stored = Self::load(storage, size).await?;
        let continues = stored.begins_with(storage, self.tree()).await?;
        if continues {
            *self = stored;
        }
        Ok(continues)
    }

    pub async fn begins_with(
        &self,
        storage: &dyn Storage,
        (size, root): (u64, Digest),
    ) -> Result<bool> {
        Ok(size <= self.size() && self.read(storage, |view| view.root(size)).await? == root)
    }

    pub async fn read<T>(
        &self,
        storage: &dyn Storage,
        compute: impl Fn(&View) -> Result<T, Infallible>,
    ) -> Result<T> {
        view::read(storage, self.size(), &self.recent, compute).await
    }
}
