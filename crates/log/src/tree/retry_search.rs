//! Finds the leaves that an earlier attempt has appended.
//!
//! A gateway that empties a long outbox starts every batch's search at the same position. To keep
//! that from reading all the earlier batches each time, the search remembers four bytes of each
//! leaf, and reads a page again only if it may hold a wanted one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use custody_evidence::Digest;

use crate::Result;
use crate::storage::Storage;

/// A retry is looked for among at most this many of the newest leaves, so 4 MiB are remembered.
const WINDOW: u64 = 1 << 20;
const PAGE: u64 = 1 << 14;
/// How long after the last search the pages are remembered.
const LIFETIME: Duration = Duration::from_secs(60);

/// What is remembered of one tree. It stays true, because a sequencer's tree only grows.
#[derive(Default)]
pub struct RetrySearch {
    /// By a page's number, what has been read of it.
    pages: BTreeMap<u64, Summary>,
    last_used: Option<Instant>,
}

/// The leaves of one page from `start` on, as far as they have been read.
struct Summary {
    start: u64,
    /// The first bytes of their hashes, sorted.
    prefixes: Vec<u32>,
}

impl RetrySearch {
    /// The first position of each of `wanted` that is at or after `from`, in a tree of `size` leaves.
    pub async fn find(
        &mut self,
        storage: &dyn Storage,
        wanted: &HashSet<Digest>,
        from: u64,
        size: u64,
    ) -> Result<HashMap<Digest, u64>> {
        let oldest = size.saturating_sub(WINDOW);
        self.pages.retain(|page, _| *page >= oldest / PAGE);
        self.last_used = Some(Instant::now());
        let is_wanted = |(hash, _): &(Digest, u64)| wanted.contains(hash);
        let (mut start, mut found) = (from.max(oldest), HashMap::new());
        while start < size {
            let end = size.min((start / PAGE + 1) * PAGE);
            let summary = self.summary_from(start);
            let first = if summary.may_hold_any(wanted) { start } else { summary.end() };
            if first < end {
                let hashes = storage.hashes(0, first..end).await?;
                summary.extend(&hashes[(summary.end() - first) as usize..]);
                for (hash, index) in hashes.into_iter().zip(first..).filter(is_wanted) {
                    found.entry(hash).or_insert(index);
                }
            }
            start = end;
        }
        Ok(found)
    }

    /// The summary of the page with the leaf `start`. It reaches from before that leaf at least up to it.
    fn summary_from(&mut self, start: u64) -> &mut Summary {
        let empty = || Summary { start, prefixes: Vec::new() };
        let summary = self.pages.entry(start / PAGE).or_insert_with(empty);
        if !(summary.start..=summary.end()).contains(&start) {
            *summary = empty();
        }
        summary
    }

    pub fn evict_old(&mut self) {
        if self.last_used.is_some_and(|time| time.elapsed() > LIFETIME) {
            *self = Self::default();
        }
    }
}

impl Summary {
    fn end(&self) -> u64 {
        self.start + self.prefixes.len() as u64
    }

    fn may_hold_any(&self, wanted: &HashSet<Digest>) -> bool {
        wanted.iter().any(|hash| self.prefixes.binary_search(&prefix(hash)).is_ok())
    }

    fn extend(&mut self, hashes: &[Digest]) {
        self.prefixes.reserve_exact(hashes.len());
        self.prefixes.extend(hashes.iter().map(prefix));
        self.prefixes.sort();
    }
}

fn prefix(&Digest([a, b, c, d, ..]): &Digest) -> u32 {
    u32::from_be_bytes([a, b, c, d])
}
