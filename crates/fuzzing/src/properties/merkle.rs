//! Roots and proofs against the definitions in RFC 6962, section 2.1, written down as they stand.

use custody_evidence::Digest;
use custody_evidence::merkle::{self, Frontier, Inclusion, Nodes};
use custody_log_client::multiproof;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

fn halves(tree: &[Digest]) -> (&[Digest], &[Digest]) {
    tree.split_at(tree.len().next_power_of_two() / 2)
}

fn root(tree: &[Digest]) -> Digest {
    match tree {
        [] => Digest::of([]),
        [leaf] => *leaf,
        _ => Digest::of_parts(&[&[1], &root(halves(tree).0).0, &root(halves(tree).1).0]),
    }
}

fn path(index: usize, tree: &[Digest]) -> Vec<Digest> {
    match halves(tree) {
        ([], _) => vec![],
        (left, right) if index < left.len() => [path(index, left), vec![root(right)]].concat(),
        (left, right) => [path(index - left.len(), right), vec![root(left)]].concat(),
    }
}

fn subproof(old: usize, tree: &[Digest], is_known: bool) -> Vec<Digest> {
    match halves(tree) {
        _ if old == tree.len() => Vec::from_iter((!is_known).then(|| root(tree))),
        (left, right) if old <= left.len() => {
            [subproof(old, left, is_known), vec![root(right)]].concat()
        }
        (left, right) => [subproof(old - left.len(), right, false), vec![root(left)]].concat(),
    }
}

fn head(tree: &[Digest]) -> (u64, Digest) {
    (tree.len() as u64, root(tree))
}

fn inclusion(index: usize, tree: &[Digest]) -> Inclusion {
    Inclusion { leaf_index: index as u64, tree_size: tree.len() as u64, hashes: path(index, tree) }
}

fn any_tree() -> impl Strategy<Value = Vec<Digest>> {
    let size = prop_oneof![1..20_u32, 1..300_u32, 255..258_u32];
    size.prop_map(|size| (0..size).map(|n| merkle::leaf_hash(&n.to_be_bytes())).collect())
}

/// `proof` with a hash changed, dropped, added or moved.
fn tampered(proof: &[Digest], (how, place): (u8, Index)) -> Vec<Digest> {
    let (mut proof, at) = (proof.to_vec(), place.index(proof.len() + 1));
    match how % 4 {
        0 if at < proof.len() => proof[at].0[at % 32] ^= 1,
        1 if at < proof.len() => drop(proof.remove(at)),
        2 if at + 1 < proof.len() => proof.swap(at, at + 1),
        _ => proof.insert(at, proof.first().copied().unwrap_or(merkle::empty_root())),
    }
    proof
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn an_inclusion_proof_is_the_rfcs_and_holds_for_nothing_else(
        tree in any_tree(), [leaf, other]: [Index; 2], change: (u8, Index),
    ) {
        let (index, (size, root)) = (leaf.index(tree.len()), head(&tree));
        let proof = tree.inclusion(index as u64, size).unwrap();
        prop_assert_eq!(&proof, &inclusion(index, &tree));
        prop_assert_eq!(proof.root(&tree[index]), Some(root));

        let other = other.index(tree.len());
        let moved = Inclusion { leaf_index: other as u64, ..proof.clone() };
        prop_assert_eq!(moved.root(&tree[index]) == Some(root), other == index);
        prop_assert_eq!(proof.root(&tree[other]) == Some(root), other == index);
        let hashes = tampered(&proof.hashes, change);
        prop_assert_ne!(Inclusion { hashes, ..proof }.root(&tree[index]), Some(root));
    }

    #[test]
    fn a_consistency_proof_is_the_rfcs_and_holds_for_no_fork(
        tree in any_tree(), [cut, rewritten]: [Index; 2], change: (u8, Index),
    ) {
        let old = &tree[..=cut.index(tree.len())];
        let (before, after) = (head(old), head(&tree));
        let proof = tree.consistency(before.0, after.0).unwrap();
        prop_assert_eq!(&proof, &subproof(old.len(), &tree, true));
        prop_assert!(merkle::extends(before, after, &proof));
        prop_assert!(!merkle::extends(before, after, &tampered(&proof, change)));

        let mut fork = tree.clone();
        fork[rewritten.index(old.len())] = Digest::of("rewritten");
        for proof in [proof, subproof(old.len(), &fork, true)] {
            prop_assert!(!merkle::extends(before, head(&fork), &proof));
        }

        let mut frontier = Frontier::of(tree.as_slice(), before.0).unwrap();
        tree[old.len()..].iter().for_each(|leaf| frontier.push(*leaf));
        prop_assert_eq!((frontier.size(), frontier.root()), after);
    }

    #[test]
    fn a_multiproof_gives_each_leaf_the_rfcs_proof_and_takes_no_other_leaf(
        tree in any_tree(), chosen in vec(any::<Index>(), 1..8), change: (u8, Index),
    ) {
        let chosen: Vec<_> = chosen.iter().map(|leaf| leaf.index(tree.len())).collect();
        let mut leaves: Vec<_> = chosen.iter().map(|&at| (at as u64, tree[at])).collect();
        let (indices, head): (Vec<_>, _) = (leaves.iter().map(|leaf| leaf.0).collect(), head(&tree));
        let proof = multiproof::prove(tree.as_slice(), &indices, head.0).unwrap();
        let expected = chosen.iter().map(|&at| inclusion(at, &tree)).collect();
        prop_assert_eq!(multiproof::verify(leaves.clone(), &proof, head), Some(expected));
        prop_assert_eq!(multiproof::verify(leaves.clone(), &tampered(&proof, change), head), None);

        change.1.get_mut(&mut leaves).1 = Digest::of("another leaf");
        prop_assert_eq!(multiproof::verify(leaves, &proof, head), None);
    }
}
