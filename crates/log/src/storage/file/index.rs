//! The index in `<file>.index/`: a file of hashes for each tier, and a record of how far they are
//! synced.
//!
//! Whatever lies past that point is written again from the log at each start, so appends need not
//! sync it. Processes that share a log write the same bytes to the same places.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use custody_evidence::Digest;
use custody_evidence::merkle::{Frontier, Nodes};
use custody_plumbing::files::{self, FileError};
use serde::{Deserialize, Serialize};

use crate::storage::{HASH_BYTES, TILE_HEIGHT, tier_len, unpack};

const VERSION: u32 = 1;
const SYNC_POINT_FILE: &str = "mark.json";
const FLUSH_INTERVAL_LEAVES: u64 = 2048;

/// An offset in one particular log file.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct FilePosition {
    pub inode: u64,
    pub offset: u64,
    /// The hash of the bytes just before it.
    pub fingerprint: Digest,
}

#[derive(Serialize, Deserialize)]
struct SyncPoint {
    version: u32,
    place: FilePosition,
    size: u64,
    root: Digest,
}

pub struct Index {
    dir: PathBuf,
    frontier: Frontier,
    tiers: Vec<Tier>,
}

struct Tier {
    path: PathBuf,
    file: File,
    /// The last hashes of the tier, not yet written.
    pending: Vec<u8>,
}

impl Index {
    /// An index that starts from nothing.
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, frontier: Frontier::default(), tiers: Vec::new() }
    }

    pub fn has_seen_leaves(&self) -> bool {
        self.tier_path(0).exists()
    }

    /// Skips ahead to the sync point and returns its offset, if the log file still matches there.
    /// Otherwise it returns 0, and the index is rebuilt.
    pub fn resume(&mut self, position_at: impl Fn(u64) -> Option<FilePosition>) -> u64 {
        let mut resume = || {
            let point: SyncPoint =
                serde_json::from_slice(&files::read(self.dir.join(SYNC_POINT_FILE)).ok()?).ok()?;
            (point.version == VERSION && position_at(point.place.offset)? == point.place)
                .then_some(())?;
            self.open_tiers(point.size).ok()?;
            let is_whole = |(tier, stored): (u32, &Tier)| {
                let needed = tier_len(point.size, tier) * HASH_BYTES;
                stored.file.metadata().is_ok_and(|file| file.len() >= needed)
            };
            (0..).zip(&self.tiers).all(is_whole).then_some(())?;
            self.frontier =
                Frontier::of(self, point.size).ok().filter(|edge| edge.root() == point.root)?;
            Some(point.place.offset)
        };
        resume().unwrap_or(0)
    }

    pub fn size(&self) -> u64 {
        self.frontier.size()
    }

    pub fn push(&mut self, leaf: Digest) -> Result<(), FileError> {
        self.open_tiers(self.size() + 1)?;
        self.frontier.push_and_report(leaf, |level, _, hash| {
            if level.is_multiple_of(TILE_HEIGHT) {
                self.tiers[(level / TILE_HEIGHT) as usize].pending.extend(hash.0);
            }
        });
        if self.size().is_multiple_of(FLUSH_INTERVAL_LEAVES) { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), FileError> {
        for (tier, Tier { path, file, pending }) in (0..).zip(&mut self.tiers) {
            let offset = tier_len(self.frontier.size(), tier) * HASH_BYTES - pending.len() as u64;
            file.write_all_at(pending, offset).map_err(FileError::at("write", path))?;
            pending.clear();
        }
        Ok(())
    }

    /// Reads hashes that have been flushed.
    pub fn hashes(&self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>, FileError> {
        let mut bytes = vec![0; ((range.end - range.start) * HASH_BYTES) as usize];
        let read = match self.tiers.get(tier as usize) {
            Some(stored) => stored.file.read_exact_at(&mut bytes, range.start * HASH_BYTES),
            None if range.is_empty() => Ok(()),
            None => Err(std::io::ErrorKind::UnexpectedEof.into()),
        };
        read.map_err(FileError::at("read", &self.tier_path(tier)))?;
        Ok(unpack(&bytes).collect())
    }

    /// Syncs the index, and records that it covers the log file up to `place`.
    pub fn sync(&mut self, place: FilePosition) -> Result<(), FileError> {
        self.flush()?;
        for Tier { path, file, .. } in &self.tiers {
            file.sync_data().map_err(FileError::at("sync", path))?;
        }
        let point =
            SyncPoint { version: VERSION, place, size: self.size(), root: self.frontier.root() };
        files::replace(
            self.dir.join(SYNC_POINT_FILE),
            serde_json::to_vec(&point).expect("a mark is plain data"),
        )
    }

    fn tier_path(&self, tier: u32) -> PathBuf {
        self.dir.join(format!("tier-{tier}"))
    }

    /// Opens the files that a tree of `size` leaves needs.
    fn open_tiers(&mut self, size: u64) -> Result<(), FileError> {
        while tier_len(size, self.tiers.len() as u32) > 0 {
            files::create_dir(&self.dir)?;
            let path = self.tier_path(self.tiers.len() as u32);
            let file =
                files::options().read(true).write(true).create(true).truncate(false).open(&path);
            let file = file.map_err(FileError::at("open", &path))?;
            self.tiers.push(Tier { path, file, pending: Vec::new() });
        }
        Ok(())
    }
}

impl Nodes for Index {
    type Error = FileError;

    fn node(&self, level: u32, index: u64) -> Result<Digest, FileError> {
        let height = level % TILE_HEIGHT;
        let below = self.hashes(level / TILE_HEIGHT, index << height..(index + 1) << height)?;
        let Ok(hash) = below.node(height, 0);
        Ok(hash)
    }
}
