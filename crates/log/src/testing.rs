//! Sample leaves and trees for the tests of several modules.

use std::ops::Range;

use custody_evidence::Digest;
use custody_evidence::merkle::Frontier;
use custody_log_client::Leaf;

/// The leaves with these numbers, as hashes.
pub fn leaves(numbers: Range<u64>) -> Vec<Leaf> {
    numbers.map(|number| Digest::of(number.to_be_bytes()).into()).collect()
}

/// The size and root of the tree of `leaves`.
pub fn tree_of(leaves: &[Leaf]) -> (u64, Digest) {
    let mut frontier = Frontier::default();
    leaves.iter().for_each(|leaf| frontier.push(leaf.hash));
    (frontier.size(), frontier.root())
}

/// A log file of `leaves`.
pub fn log_file(leaves: &[Leaf]) -> Vec<u8> {
    let mut text = Vec::new();
    leaves.iter().for_each(|leaf| custody_log_client::logfile::write_line(leaf, &mut text));
    text
}
