//! RFC 6962 trees and RFC 9162 proofs.

use std::convert::Infallible;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::Digest;

/// The hash of a leaf's bytes.
pub fn leaf_hash(leaf: &[u8]) -> Digest {
    Digest(leaf_hasher().chain_update(leaf).finalize().into())
}

/// A hasher for a leaf whose bytes come in pieces.
pub(crate) fn leaf_hasher() -> Sha256 {
    Sha256::new_with_prefix([0])
}

/// The hash of an interior node.
pub fn node_hash(left: &Digest, right: &Digest) -> Digest {
    Digest::of_parts(&[&[1], &left.0, &right.0])
}

/// The root of a tree without leaves.
pub fn empty_root() -> Digest {
    Digest::of([])
}

/// Where a leaf is in a tree, and the hashes that lead from it to the root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inclusion {
    /// The leaf's position, from 0.
    pub leaf_index: u64,
    /// The size of the tree that the proof is for.
    pub tree_size: u64,
    /// Sibling hashes from the leaf upward.
    pub hashes: Vec<Digest>,
}

impl Inclusion {
    /// The root that this proof gives for `leaf`, unless it is malformed.
    pub fn root(&self, leaf: &Digest) -> Option<Digest> {
        if self.leaf_index >= self.tree_size {
            return None;
        }
        let mut root = *leaf;
        walk_up(self.leaf_index, self.tree_size - 1, &self.hashes, |sibling, is_left| {
            root = if is_left { node_hash(sibling, &root) } else { node_hash(&root, sibling) };
        })
        .then_some(root)
    }
}

/// Whether `proof` shows that the `new` tree begins with the `old` one. Each is a size and a root.
pub fn extends(old: (u64, Digest), new: (u64, Digest), proof: &[Digest]) -> bool {
    let ((old_size, old_root), (new_size, new_root)) = (old, new);
    if old_size == 0 {
        return proof.is_empty()
            && old_root == empty_root()
            && (new_size > 0 || new_root == old_root);
    }
    if old_size >= new_size {
        return proof.is_empty() && old == new;
    }
    // The proof starts at the old tree's last perfect subtree, unless that is the whole old tree.
    let start =
        if old_size.is_power_of_two() { Some((&old_root, proof)) } else { proof.split_first() };
    let Some((start, siblings)) = start else { return false };
    let level = old_size.trailing_zeros();
    let (mut old_hash, mut new_hash) = (*start, *start);
    let complete =
        walk_up((old_size - 1) >> level, (new_size - 1) >> level, siblings, |sibling, is_left| {
            if is_left {
                (old_hash, new_hash) =
                    (node_hash(sibling, &old_hash), node_hash(sibling, &new_hash));
            } else {
                new_hash = node_hash(&new_hash, sibling);
            }
        });
    complete && old_hash == old_root && new_hash == new_root
}

/// Visits each sibling on the way up from node `index` of a level that ends at `last`, telling
/// whether it lies to the left. True if the siblings end exactly at the root.
fn walk_up(
    mut index: u64,
    mut last: u64,
    siblings: &[Digest],
    mut visit: impl FnMut(&Digest, bool),
) -> bool {
    for sibling in siblings {
        // A node at the right edge with no sibling moves up unchanged.
        while index == last && index.is_multiple_of(2) && last > 0 {
            (index, last) = (index / 2, last / 2);
        }
        if last == 0 {
            return false;
        }
        visit(sibling, index % 2 == 1);
        (index, last) = (index / 2, last / 2);
    }
    last == 0
}

/// A tree whose perfect subtrees' hashes can be read. Roots and proofs follow from those.
pub trait Nodes {
    /// Why a read can fail.
    type Error;

    /// The hash of the `index`th run of `2^level` leaves.
    fn node(&self, level: u32, index: u64) -> Result<Digest, Self::Error>;

    /// The root of the first `size` leaves.
    fn root(&self, size: u64) -> Result<Digest, Self::Error> {
        if size == 0 { Ok(empty_root()) } else { subtree(self, 0..size) }
    }

    /// The proof that leaf `leaf_index` is among the first `tree_size`. It must be.
    fn inclusion(&self, leaf_index: u64, tree_size: u64) -> Result<Inclusion, Self::Error> {
        let (_, siblings) = walk_down(leaf_index, tree_size, |span| span.end - span.start == 1);
        let hashes =
            siblings.into_iter().rev().map(|span| subtree(self, span)).collect::<Result<_, _>>()?;
        Ok(Inclusion { leaf_index, tree_size, hashes })
    }

    /// The proof that the first `new` leaves begin with the first `old`.
    fn consistency(&self, old: u64, new: u64) -> Result<Vec<Digest>, Self::Error> {
        if old == 0 || old >= new {
            return Ok(Vec::new());
        }
        let (start, mut spans) = walk_down(old - 1, new, |span| span.end == old);
        spans.extend(Some(start).filter(|start| start.start > 0));
        spans.into_iter().rev().map(|span| subtree(self, span)).collect()
    }
}

/// Walks from the root towards `leaf` until a span `is_target`. Returns that span and the siblings on
/// the way.
fn walk_down(
    leaf: u64,
    size: u64,
    is_target: impl Fn(&Range<u64>) -> bool,
) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut span, mut passed) = (0..size, Vec::new());
    while !is_target(&span) {
        let (left, right) = halves(&span);
        let (next, sibling) = if leaf < left.end { (left, right) } else { (right, left) };
        passed.push(sibling);
        span = next;
    }
    (span, passed)
}

/// The two children of the subtree over `span`, which holds at least two leaves.
pub fn halves(span: &Range<u64>) -> (Range<u64>, Range<u64>) {
    let middle = span.start + (1 << (span.end - span.start - 1).ilog2());
    (span.start..middle, middle..span.end)
}

/// The root of the subtree over `span`.
pub fn subtree<N: Nodes + ?Sized>(nodes: &N, span: Range<u64>) -> Result<Digest, N::Error> {
    let width = span.end - span.start;
    if width.is_power_of_two() {
        return nodes.node(width.ilog2(), span.start / width);
    }
    let (left, right) = halves(&span);
    Ok(node_hash(&subtree(nodes, left)?, &subtree(nodes, right)?))
}

/// Leaf hashes in memory. Each node is hashed on demand, so this suits one proof, not many.
impl Nodes for [Digest] {
    type Error = Infallible;

    fn node(&self, level: u32, index: u64) -> Result<Digest, Infallible> {
        match level.checked_sub(1) {
            None => Ok(self[index as usize]),
            Some(below) => {
                Ok(node_hash(&self.node(below, 2 * index)?, &self.node(below, 2 * index + 1)?))
            }
        }
    }
}

/// The right edge of a growing tree: all that is needed to append and to know the root.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frontier {
    size: u64,
    /// The roots of the perfect subtrees that make up the tree, largest first.
    peaks: Vec<Digest>,
}

impl Frontier {
    /// The edge of the first `size` leaves of a stored tree.
    pub fn of<N: Nodes + ?Sized>(nodes: &N, size: u64) -> Result<Self, N::Error> {
        let levels = (0..u64::BITS).rev().filter(|level| size >> level & 1 == 1);
        let peaks =
            levels.map(|level| nodes.node(level, (size >> level) - 1)).collect::<Result<_, _>>()?;
        Ok(Self { size, peaks })
    }

    /// The number of leaves.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The roots of the perfect subtrees that make up the tree, largest first.
    pub fn peaks(&self) -> &[Digest] {
        &self.peaks
    }

    /// Appends a leaf hash.
    pub fn push(&mut self, leaf: Digest) {
        self.push_and_report(leaf, |_, _, _| ());
    }

    /// Appends a leaf hash, reporting the level, index and hash of each node that this completes, the leaf first.
    pub fn push_and_report(&mut self, leaf: Digest, mut completed: impl FnMut(u32, u64, Digest)) {
        let mut hash = leaf;
        completed(0, self.size, hash);
        let merges = self.size.trailing_ones();
        let first_merged = self.peaks.len() - merges as usize;
        for (level, left) in (1..).zip(self.peaks.drain(first_merged..).rev()) {
            hash = node_hash(&left, &hash);
            completed(level, self.size >> level, hash);
        }
        self.peaks.push(hash);
        self.size += 1;
    }

    /// The tree's root.
    pub fn root(&self) -> Digest {
        self.peaks
            .iter()
            .rev()
            .copied()
            .reduce(|right, left| node_hash(&left, &right))
            .unwrap_or_else(empty_root)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leaves(count: u64) -> Vec<Digest> {
        (0..count).map(|n| leaf_hash(&n.to_be_bytes())).collect()
    }

    /// The proof with a hash changed, dropped or added.
    fn tampered(proof: &[Digest]) -> Vec<Vec<Digest>> {
        let changed =
            (0..proof.len()).map(|i| [&proof[..i], &[empty_root()], &proof[i + 1..]].concat());
        let dropped = proof.split_last().map(|(_, rest)| rest.to_vec());
        changed.chain(dropped).chain([[proof, &[empty_root()]].concat()]).collect()
    }

    #[test]
    fn every_inclusion_proof_of_small_trees_holds_and_no_spoiled_one() {
        let tree = leaves(20);
        for (size, index) in (1..=20).flat_map(|size| (0..size).map(move |index| (size, index))) {
            let (root, proof) = (tree.root(size).unwrap(), tree.inclusion(index, size).unwrap());
            let leaf = &tree[index as usize];
            assert_eq!(proof.root(leaf), Some(root));
            assert_ne!(Inclusion { leaf_index: index + 1, ..proof.clone() }.root(leaf), Some(root));
            for hashes in tampered(&proof.hashes) {
                assert_ne!(Inclusion { hashes, ..proof.clone() }.root(leaf), Some(root));
            }
        }
    }

    #[test]
    fn every_consistency_proof_of_small_trees_holds_and_no_spoiled_one() {
        let tree = leaves(20);
        let head = |size| (size, tree.root(size).unwrap());
        for (new, old) in (0..=20).flat_map(|new| (0..=new).map(move |old| (new, old))) {
            let proof = tree.consistency(old, new).unwrap();
            assert!(extends(head(old), head(new), &proof), "{old} to {new}");
            assert!(!extends((old, Digest::of("fork")), head(new), &proof));
            assert!(old == new || !extends(head(new), head(old), &proof));
            assert!(tampered(&proof).iter().all(|proof| !extends(head(old), head(new), proof)));
        }
    }

    #[test]
    fn a_frontier_agrees_with_the_whole_tree() {
        let (tree, mut frontier) = (leaves(40), Frontier::default());
        for leaf in &tree {
            frontier.push_and_report(*leaf, |level, index, hash| {
                assert_eq!(tree.node(level, index), Ok(hash))
            });
            assert_eq!(Ok(frontier.root()), tree.root(frontier.size()));
            assert_eq!(Frontier::of(tree.as_slice(), frontier.size()).unwrap(), frontier);
        }
    }
}
