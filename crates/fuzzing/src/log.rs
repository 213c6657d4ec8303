//! Fuzzes the log's request and answer bodies and its file lines, and checks their proofs against a
//! known tree.

use std::sync::{Arc, LazyLock};

use custody_evidence::merkle::{self, Inclusion, Nodes};
use custody_evidence::published::{Checkpoint, KeyDocument};
use custody_evidence::{Digest, Json};
use custody_log_client::wire::{AppendRequest, BatchRequest, BatchResponse, ConsistencyResponse};
use custody_log_client::{Leaf, logfile, multiproof};
use custody_specimens::World;
use serde::Serialize;
use serde::de::DeserializeOwned;

const SIZE: u64 = 11;

static TREE: LazyLock<Vec<Digest>> =
    LazyLock::new(|| (0..SIZE).map(|index| Digest::of(index.to_be_bytes())).collect());

/// A leaf of the tree, or one that it lacks.
fn leaf(index: u64) -> Digest {
    Digest::of(index.to_be_bytes())
}

/// The size with its root, or with one that no proof leads to.
fn tree(size: u64) -> (u64, Digest) {
    let Ok(root) = TREE.root(size.min(SIZE));
    (size, if size <= SIZE { root } else { leaf(size) })
}

pub fn seeds() -> Vec<Vec<u8>> {
    let world = World::default();
    let (tree_head, indices) = (Arc::new(world.head().sign(&world.log)), vec![9, 4, 5]);
    let (Ok(hashes), Ok(inclusion), Ok(consistency)) = (
        multiproof::prove(TREE.as_slice(), &indices, SIZE),
        TREE.inclusion(6, SIZE),
        TREE.consistency(3, SIZE),
    );
    let leaves = vec![AppendRequest { leaf: Some("a".into()), leaf_hash: Some(leaf(0)) }];
    let bodies = [
        Json::encode(&inclusion),
        Json::encode(&ConsistencyResponse { old_size: 3, new_size: SIZE, hashes: consistency }),
        Json::encode(&Checkpoint::new("acme", &world.head(), (*tree_head).clone())),
        Json::encode(&KeyDocument::new(Some("log".into()), world.log.public(), &[])),
        Json::encode(&BatchRequest { leaves, known_head: None, retry_from: Some(1) }),
        Json::encode(&BatchResponse { indices, hashes, consistency: vec![], tree_head }),
    ];
    let lines = [Leaf::with_text("a \"leaf\"\n".into()), leaf(0).into()];
    let bodies = bodies.iter().map(|body| body.to_compact().into_bytes());
    bodies.chain(lines.iter().map(line_of)).collect()
}

pub fn check(input: &[u8]) -> bool {
    let line = logfile::parse_line(input).ok().flatten().inspect(|leaf| {
        let line = line_of(leaf);
        assert_eq!(line.iter().filter(|byte| b"\r\n".contains(byte)).count(), 1);
        assert_eq!(logfile::parse_line(&line).ok().flatten().as_ref(), Some(leaf));
    });
    line.is_some()
        | read(input).is_some_and(|proof| inclusion(&proof))
        | read(input).is_some_and(|answer| consistency(&answer))
        | read(input).is_some_and(|answer| batch(&answer))
        | read::<BatchRequest>(input).is_some()
        | read::<Checkpoint>(input).is_some()
        | read::<KeyDocument>(input).is_some()
}

fn line_of(leaf: &Leaf) -> Vec<u8> {
    let mut line = Vec::new();
    logfile::write_line(leaf, &mut line);
    line
}

fn read<T: Serialize + DeserializeOwned>(input: &[u8]) -> Option<T> {
    let body = serde_json::from_slice(input).ok()?;
    let written = Json::encode(&body);
    assert_eq!(Json::encode(&written.decode::<T>().expect("what we write is read")), written);
    Some(body)
}

fn inclusion(proof: &Inclusion) -> bool {
    let Inclusion { leaf_index, tree_size, .. } = *proof;
    let holds = proof.root(&leaf(leaf_index)) == Some(tree(tree_size).1);
    let exists = leaf_index < tree_size && tree_size <= SIZE;
    assert_eq!(holds, exists && TREE.inclusion(leaf_index, tree_size).as_ref() == Ok(proof));
    holds
}

fn consistency(
    &ConsistencyResponse { old_size, new_size, ref hashes }: &ConsistencyResponse,
) -> bool {
    let holds = merkle::extends(tree(old_size), tree(new_size), hashes);
    let is_right = match old_size == 0 || old_size == new_size {
        true => hashes.is_empty(),
        false if old_size > new_size || new_size > SIZE => false,
        false => TREE.consistency(old_size, new_size).as_ref() == Ok(hashes),
    };
    assert_eq!(holds, is_right);
    holds
}

fn batch(BatchResponse { indices, hashes, .. }: &BatchResponse) -> bool {
    let leaves = || indices.iter().map(|&index| (index, leaf(index)));
    let holds = multiproof::verify(leaves(), hashes, tree(SIZE)).is_some();
    let exist = indices.iter().all(|&index| index < SIZE);
    let right = exist.then(|| multiproof::prove(TREE.as_slice(), indices, SIZE));
    assert_eq!(holds, right.is_some_and(|right| right.as_ref() == Ok(hashes)));
    assert!(indices.is_empty() || multiproof::verify(leaves(), hashes, tree(u64::MAX)).is_none());
    holds
}
