//! The tombstones that account for an export's missing leaves.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use custody_evidence::Digest;

use custody_evidence::statement::Event;
use custody_store::{Entry, Kind, Order, Records, Seq};

use super::layout::Checkpoint;
use crate::logs::tree_size;
use crate::source::{Pages, event_of};
use crate::{Error, Logs, Result};

#[derive(Default)]
pub(super) struct Prunings {
    /// The pruned leaves, by their index.
    pub hashes: HashMap<u64, Digest>,
    /// The tombstones that name them.
    pub entries: HashSet<Seq>,
    /// The sizes of the heads of those that were logged after the export's last leaf.
    later_heads: BTreeSet<u64>,
}

impl Prunings {
    pub async fn find(records: &dyn Records, leaves: &Range<u64>) -> Result<Self> {
        let mut found = Self::default();
        let mut pages = Pages::of_kind(records, Kind::Pruning, Order::OldestFirst);
        while let Some(entries) = pages.next().await? {
            entries.iter().try_for_each(|entry| found.add(entry, leaves))?;
        }
        Ok(found)
    }

    fn add(&mut self, entry: &Entry, leaves: &Range<u64>) -> Result<()> {
        let Some(Event::Pruning { leaves: mut gone, .. }) = event_of(entry) else { return Ok(()) };
        gone.retain(|leaf| leaves.contains(&leaf.index));
        if gone.is_empty() {
            return Ok(());
        }
        let unlogged =
            "a pruning's tombstone waits for the log; try again once the gateway has run";
        let proof = entry.proof.as_ref().ok_or_else(|| Error::invalid(unlogged))?;
        self.hashes.extend(gone.iter().map(|leaf| (leaf.index, leaf.hash)));
        self.entries.insert(entry.seq);
        if proof.inclusion.leaf_index >= leaves.end {
            self.later_heads.insert(proof.inclusion.tree_size);
        }
        Ok(())
    }

    /// Adds to each witness's checkpoint the proofs that it covers the later tombstones. Without
    /// them, whoever holds the log's key could sign a tombstone into a tree that nobody else sees.
    pub async fn prove(&self, logs: &Logs, witnessed: &mut [Checkpoint]) -> Result<()> {
        for checkpoint in witnessed.iter_mut() {
            let size = tree_size(&checkpoint.envelope);
            for head in self.later_heads.range(..=size) {
                let proof = logs.consistency(*head, size).await?;
                checkpoint.covers.extend(proof.map(|proof| (head.to_string(), proof)));
            }
        }
        let covers_all = |seen: &Checkpoint| seen.covers.len() == self.later_heads.len();
        if witnessed.is_empty() || witnessed.iter().any(covers_all) {
            return Ok(());
        }
        let advice = "try again after their next round";
        Err(Error::Invalid(format!("no witness has seen the latest pruning yet; {advice}")))
    }
}
