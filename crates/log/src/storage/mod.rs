//! The [`Storage`] trait for one tenant's tree, which files and Postgres implement.
//!
//! Storage holds the leaf hashes, which are authoritative, and every eighth level of interior
//! hashes, which can be made again from them. Those levels are the *tiers*; 256 neighbours in a
//! tier are a *tile*, and the root of a full tile is one hash of the tier above.

pub mod file;
pub mod postgres;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use custody_evidence::Digest;
use custody_log_client::Leaf;

use crate::Result;

/// The levels of the tree from one tier to the next.
pub const TILE_HEIGHT: u32 = 8;
/// The hashes in a full tile.
pub const TILE_WIDTH: u64 = 1 << TILE_HEIGHT;
const HASH_BYTES: u64 = 32;

/// The condition under which new leaves are appended.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// At the end, if the tree is not frozen and still begins with the `size` leaves that the writer
    /// has read.
    After { size: u64, last_leaf: Option<Digest> },
    /// At the end, if the tree has this size. This is how lost leaves get into a frozen tree.
    Exactly(u64),
}

/// One tree. Any number of processes may use it at once.
#[async_trait]
pub trait Storage: Send + Sync {
    /// The number of leaves. All of them are durable.
    async fn size(&self) -> Result<u64>;

    /// Exactly the hashes at `range` of `tier`, which must lie under a size that was seen.
    async fn hashes(&self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>>;

    /// Adds `leaves` and returns the first one's index once they are durable, or `None`, with nothing
    /// added, if `at` may not hold. After an error, some or all of them may be there all the same.
    async fn append(&self, at: Position, leaves: Arc<[Leaf]>) -> Result<Option<u64>>;

    /// The size and root of a signed tree that this one was found to lack.
    async fn frozen(&self) -> Result<Option<(u64, Digest)>>;

    /// Durably sets or clears [`Storage::frozen`].
    async fn set_frozen(&self, missing: Option<(u64, Digest)>) -> Result<()>;
}

/// How many hashes `tier` has in a tree of `size` leaves.
pub fn tier_len(size: u64, tier: u32) -> u64 {
    size.checked_shr(tier * TILE_HEIGHT).unwrap_or(0)
}

/// Concatenates hashes, which is how they are stored and how tiles are served.
pub fn pack(hashes: impl IntoIterator<Item = Digest>) -> Vec<u8> {
    hashes.into_iter().flat_map(|hash| hash.0).collect()
}

fn unpack(bytes: &[u8]) -> impl Iterator<Item = Digest> {
    bytes.as_chunks().0.iter().copied().map(Digest)
}
