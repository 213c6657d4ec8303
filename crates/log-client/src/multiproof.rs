//! Builds and verifies one inclusion proof for many leaves of a tree.
//!
//! It lists, from left to right, the roots of the largest subtrees that hold none of those leaves.
//! For a run of neighbours that is about as long as one leaf's proof, and checking it costs about
//! one hash for each leaf. The client derives every leaf's ordinary proof as it goes.

use std::ops::Range;
use std::slice;

use custody_evidence::Digest;
use custody_evidence::merkle::{Inclusion, Nodes, halves, node_hash, subtree};

/// The proof for the leaves at `indices`, which are all below `size`.
pub fn prove<N: Nodes + ?Sized>(
    nodes: &N,
    indices: &[u64],
    size: u64,
) -> Result<Vec<Digest>, N::Error> {
    let mut sorted = indices.to_vec();
    sorted.sort_unstable();
    let mut gaps = Vec::new();
    if !sorted.is_empty() {
        find_gaps(0..size, &sorted, &mut gaps);
    }
    gaps.into_iter().map(|gap| subtree(nodes, gap)).collect()
}

fn find_gaps(span: Range<u64>, sorted: &[u64], gaps: &mut Vec<Range<u64>>) {
    if sorted.is_empty() {
        gaps.push(span);
    } else if span.end - span.start > 1 {
        let (left, right) = halves(&span);
        let (in_left, in_right) = sorted.split_at(sorted.partition_point(|&i| i < left.end));
        find_gaps(left, in_left, gaps);
        find_gaps(right, in_right, gaps);
    }
}

/// Each leaf's own proof, in order, if `hashes` puts all the `leaves` under the `tree`'s root.
pub fn verify(
    leaves: impl IntoIterator<Item = (u64, Digest)>,
    hashes: &[Digest],
    (tree_size, root): (u64, Digest),
) -> Option<Vec<Inclusion>> {
    let depth = (u64::BITS - tree_size.leading_zeros()) as usize;
    let proof = |(order, (leaf_index, leaf))| PartialProof {
        order,
        leaf,
        path: Inclusion { leaf_index, tree_size, hashes: Vec::with_capacity(depth) },
    };
    let mut proofs: Vec<_> = leaves.into_iter().enumerate().map(proof).collect();
    proofs.sort_unstable_by_key(|proof| proof.path.leaf_index);
    let Some(last) = proofs.last() else { return hashes.is_empty().then(Vec::new) };
    let mut gaps = hashes.iter();
    let is_valid = last.path.leaf_index < tree_size
        && subtree_root(0..tree_size, &mut proofs, &mut gaps)? == root
        && gaps.next().is_none();
    proofs.sort_unstable_by_key(|proof| proof.order);
    is_valid.then(|| proofs.into_iter().map(|proof| proof.path).collect())
}

/// A leaf, and the part of its inclusion proof that is known so far.
struct PartialProof {
    order: usize,
    leaf: Digest,
    path: Inclusion,
}

/// Computes the root of `span`, and adds the sibling hashes to the proof of each leaf in it.
fn subtree_root(
    span: Range<u64>,
    proofs: &mut [PartialProof],
    gaps: &mut slice::Iter<'_, Digest>,
) -> Option<Digest> {
    let Some(first) = proofs.first() else { return gaps.next().copied() };
    if span.end - span.start == 1 {
        // Two leaves may be given one position only if they are the same leaf.
        return proofs.iter().all(|proof| proof.leaf == first.leaf).then_some(first.leaf);
    }
    let (left, right) = halves(&span);
    let middle = proofs.partition_point(|proof| proof.path.leaf_index < left.end);
    let (in_left, in_right) = proofs.split_at_mut(middle);
    let (left, right) = (subtree_root(left, in_left, gaps)?, subtree_root(right, in_right, gaps)?);
    in_left.iter_mut().for_each(|proof| proof.path.hashes.push(right));
    in_right.iter_mut().for_each(|proof| proof.path.hashes.push(left));
    Some(node_hash(&left, &right))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(size: u64) -> Vec<Digest> {
        (0..size).map(|n| Digest::of(n.to_be_bytes())).collect()
    }

    #[test]
    fn every_subset_of_small_trees_yields_the_ordinary_proofs() {
        for (size, mask) in (1..=7).flat_map(|size| (1..1 << size).map(move |mask| (size, mask))) {
            let tree = tree(size);
            let indices: Vec<u64> = (0..size).rev().filter(|i| mask >> i & 1 == 1).collect();
            let hashes = prove(tree.as_slice(), &indices, size).unwrap();
            let leaves = indices.iter().map(|&i| (i, tree[i as usize]));
            let ordinary = indices.iter().map(|&i| tree.inclusion(i, size).unwrap()).collect();
            assert_eq!(verify(leaves, &hashes, (size, tree.root(size).unwrap())), Some(ordinary));
        }
    }

    #[test]
    fn a_wrong_leaf_position_or_hash_fails() {
        let tree = tree(11);
        let head = (11, tree.root(11).unwrap());
        let hashes = prove(tree.as_slice(), &[4, 5], 11).unwrap();
        let honest = [(4, tree[4]), (5, tree[5])];
        assert!(verify(honest, &hashes, head).is_some());
        assert!(verify([(4, tree[5]), (5, tree[4])], &hashes, head).is_none());
        assert!(verify([honest[0], honest[1], (5, tree[9])], &hashes, head).is_none());
        assert!(verify([honest[0], (11, tree[5])], &hashes, head).is_none());
        assert!(verify(honest, &hashes[1..], head).is_none());
        assert!(verify(honest, &[&hashes[..], &[tree[0]]].concat(), head).is_none());
        assert!(verify(honest, &hashes, (0, head.1)).is_none());
    }
}
