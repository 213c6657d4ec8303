//! Computes roots and proofs from stored tiles, and from the nodes that a sequencer has in memory.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::convert::Infallible;

use custody_evidence::Digest;
use custody_evidence::merkle::{Frontier, Nodes};

use crate::Result;
use crate::storage::{Storage, TILE_HEIGHT, TILE_WIDTH, tier_len};

/// A proof that reaches back no more than this many leaves needs no storage.
const RECENT_LEAVES: usize = 2048;

/// The last nodes of each level.
#[derive(Default)]
pub struct Recent(Vec<Run>);

#[derive(Default)]
struct Run {
    first: u64,
    hashes: VecDeque<Digest>,
}

impl Recent {
    pub fn of(frontier: &Frontier) -> Self {
        let (size, mut recent) = (frontier.size(), Self::default());
        let levels = (0..u64::BITS).rev().filter(|level| size >> level & 1 == 1);
        for (level, peak) in levels.zip(frontier.peaks()) {
            recent.push(level, (size >> level) - 1, *peak);
        }
        recent
    }

    /// Adds the next node of `level`.
    pub fn push(&mut self, level: u32, index: u64, hash: Digest) {
        let level = level as usize;
        if self.0.len() <= level {
            self.0.resize_with(level + 1, Run::default);
        }
        let run = &mut self.0[level];
        if run.hashes.is_empty() {
            run.first = index;
        }
        run.hashes.push_back(hash);
    }

    pub fn evict_old(&mut self) {
        for (level, run) in self.0.iter_mut().enumerate() {
            let excess = run.hashes.len().saturating_sub((RECENT_LEAVES >> level) + 3);
            run.hashes.drain(..excess);
            run.first += excess as u64;
        }
    }

    fn get(&self, level: u32, index: u64) -> Option<Digest> {
        let run = self.0.get(level as usize)?;
        run.hashes.get(index.checked_sub(run.first)? as usize).copied()
    }
}

/// A tier, and a tile's place in it.
type TileId = (u32, u64);

/// The nodes that are in memory. A missing one reads as zeros, and its tile is recorded as needed.
pub struct View<'a> {
    recent: &'a Recent,
    tiles: &'a HashMap<TileId, Vec<Digest>>,
    missing: RefCell<BTreeSet<TileId>>,
}

impl Nodes for View<'_> {
    type Error = Infallible;

    fn node(&self, level: u32, index: u64) -> Result<Digest, Infallible> {
        if let Some(hash) = self.recent.get(level, index) {
            return Ok(hash);
        }
        let height = level % TILE_HEIGHT;
        let per_tile = TILE_WIDTH >> height;
        let id = (level / TILE_HEIGHT, index / per_tile);
        match self.tiles.get(&id) {
            Some(tile) => tile.node(height, index % per_tile),
            None => {
                self.missing.borrow_mut().insert(id);
                Ok(Digest([0; 32]))
            }
        }
    }
}

/// Runs `compute` over a tree of `size` leaves.
///
/// Which nodes a proof needs depends on sizes alone. So a first run shows which tiles to fetch, and
/// if there are any, a second has them all.
pub async fn read<T>(
    storage: &dyn Storage,
    size: u64,
    recent: &Recent,
    compute: impl Fn(&View) -> Result<T, Infallible>,
) -> Result<T> {
    let mut tiles = HashMap::new();
    loop {
        let missing = {
            let view = View { recent, tiles: &tiles, missing: RefCell::default() };
            let Ok(value) = compute(&view);
            match view.missing.into_inner() {
                missing if missing.is_empty() => return Ok(value),
                missing => missing,
            }
        };
        for (tier, tile) in missing {
            let end = tier_len(size, tier).min((tile + 1) * TILE_WIDTH);
            tiles.insert((tier, tile), storage.hashes(tier, tile * TILE_WIDTH..end).await?);
        }
    }
}
