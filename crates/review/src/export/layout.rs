//! The names and formats of the files of an export.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;

use custody_evidence::head::TreeHead;
use custody_evidence::merkle::{self, Frontier, Inclusion, Nodes};
use custody_evidence::{Digest, Envelope, Json, Time};
use custody_store::{Kind, ReceiptsDir};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// What the export covers. It is written last, so an export that was cut short has none.
pub const MANIFEST: &str = "export.json";
/// One [`Leaf`] a line, in the log's order.
pub const LEAVES: &str = "leaves.jsonl";
/// One row for each receipt, in the log's order.
pub const SUMMARY: &str = "summary.csv";
/// Receipts and authorizations, as in a gateway's receipts directory.
pub const RECEIPTS: &str = "receipts";
/// Policies, grants, revocations, suspensions and prunings.
pub const STATEMENTS: &str = "statements";
/// The text of each policy, named by its digest.
pub const POLICIES: &str = "policies";
/// [`Checkpoint`]s: [`OLDER`], [`NEWER`], and one from each witness.
pub const CHECKPOINTS: &str = "checkpoints";
/// The head before the period. An export from the log's first leaf has none.
pub const OLDER: &str = "older.json";
/// The head after it.
pub const NEWER: &str = "newer.json";

pub const VERSION: u32 = 1;

/// Whether `dir` holds an export, or what is left of one.
pub fn is_export(dir: &Path) -> bool {
    [MANIFEST, LEAVES].iter().any(|name| dir.join(name).exists())
}

/// The manifest is not signed. Everything that matters in it is checked against the checkpoints.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub version: u32,
    pub source: String,
    pub created_at: Time,
    pub from: Option<Time>,
    pub to: Time,
    /// The index of the first line of [`LEAVES`].
    pub first_leaf: u64,
    /// The roots of the perfect subtrees over all earlier leaves, largest first.
    pub peaks: Vec<Digest>,
}

impl Manifest {
    /// The tree's edge before the first leaf, if there are as many peaks as that takes.
    pub fn frontier(&self) -> Option<Frontier> {
        (self.peaks.len() == self.first_leaf.count_ones() as usize)
            .then(|| Frontier::of(self, self.first_leaf).ok())?
    }
}

impl Nodes for Manifest {
    type Error = Infallible;

    fn node(&self, level: u32, _: u64) -> Result<Digest, Infallible> {
        Ok(self.peaks[(self.first_leaf >> level >> 1).count_ones() as usize])
    }
}

/// The peaks before a leaf: the siblings on the left of its path to the root.
pub fn peaks_before(inclusion: &Inclusion) -> Vec<Digest> {
    let (index, last) = (inclusion.leaf_index, inclusion.tree_size.saturating_sub(1));
    let has_sibling = |level: &u32| index >> level & 1 == 1 || index >> level != last >> level;
    let path = (0..u64::BITS).filter(has_sibling).zip(&inclusion.hashes);
    let mut peaks: Vec<_> =
        path.filter(|(level, _)| index >> level & 1 == 1).map(|(_, hash)| *hash).collect();
    peaks.reverse();
    peaks
}

/// A leaf of the log. One without a file was pruned, or is not accounted for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Leaf {
    pub index: u64,
    /// Unknown if neither the store nor the log told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// A signed head, in the form that `custody audit` reads.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub envelope: Envelope,
    /// In a witness's checkpoint: the proof that it extends [`NEWER`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proof: Vec<Digest>,
    /// Likewise, the proofs that it extends the heads of later tombstones, by their sizes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub covers: BTreeMap<String, Vec<Digest>>,
}

impl Checkpoint {
    pub fn new(envelope: &Envelope, proof: Vec<Digest>) -> Self {
        Self { envelope: envelope.clone(), proof, covers: BTreeMap::new() }
    }

    /// Whether the tree of `head` is proven to be a beginning of this one.
    pub fn extends(&self, head: &TreeHead) -> bool {
        let proof = self.covers.get(&head.tree_size.to_string());
        let own = TreeHead::read(&self.envelope).ok();
        own.zip(proof).is_some_and(|(own, proof)| merkle::extends(head.tree(), own.tree(), proof))
    }
}

/// The path of an entry's file within the export.
pub fn file_of(kind: Kind, id: Uuid, leaf_index: u64) -> String {
    let statement = || {
        let kind = Json::encode(&kind);
        format!("{STATEMENTS}/{leaf_index}.{}.json", kind.as_str().unwrap_or_default())
    };
    ReceiptsDir::file_name(kind, id).map_or_else(statement, |name| format!("{RECEIPTS}/{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_inclusion_proof_gives_the_edge_before_its_leaf() {
        let leaves: Vec<_> = (0..20).map(|byte| Digest::of([byte])).collect();
        for (size, first_leaf) in
            (1..=20).flat_map(|size| (0..size).map(move |index| (size, index)))
        {
            let peaks = peaks_before(&leaves[..].inclusion(first_leaf, size).unwrap());
            let (now, source) = (Time::now(), String::new());
            let manifest = Manifest {
                version: VERSION,
                source,
                created_at: now,
                from: None,
                to: now,
                first_leaf,
                peaks,
            };
            assert_eq!(manifest.frontier(), Frontier::of(&leaves[..], first_leaf).ok());
        }
    }
}
