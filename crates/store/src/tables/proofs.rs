//! Stores the proofs of logged entries.
//!
//! Proofs under one tree head have most of their hashes in common, so they are packed together, as a
//! row of `proof_batches`. Its fields are the head's payload, the rest of its envelope, and for each
//! proof the index of its leaf (8 bytes, little-endian) followed by its hashes.
//!
//! The first release kept each head in `heads`, and each proof's hashes in its row of `proofs`.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use custody_evidence::head::{Proof, TreeHead};
use custody_evidence::merkle::Inclusion;
use custody_evidence::{Digest, Envelope};
use custody_sql::{Command, Decode, Error, Result, Row, Tx, values};

use super::bodies::join_envelope;
use super::{Appender, Layout};
use crate::Seq;
use crate::packing::Unpacker;

/// Reading one proof unpacks its whole batch.
const MAX_BATCH_PROOFS: usize = 64;

/// An SQL expression for a size that the log has had.
pub(crate) const RECENT_LOG_SIZE: &str = "COALESCE(
    (SELECT tree_size FROM proof_batches ORDER BY first DESC LIMIT 1),
    (SELECT tree_size FROM heads ORDER BY head DESC LIMIT 1), 0)";

/// Takes entries out of the outbox, which must hold each of them, and stores their proofs.
pub(crate) fn record(tx: &mut Tx, appender: &mut Appender, proofs: &[&(Seq, Proof)]) -> Result<()> {
    let seqs = proofs.iter().map(|(seq, _)| values![*seq]);
    tx.queue(Command::matching("DELETE FROM outbox WHERE {keys}", &["seq"], seqs).required())?;
    let (mut batches, mut rows) = (Vec::new(), Vec::with_capacity(proofs.len()));
    let by_head = proofs.chunk_by(|(_, a), (_, b)| Arc::ptr_eq(&a.tree_head, &b.tree_head));
    for batch in by_head.flat_map(|proofs| proofs.chunks(MAX_BATCH_PROOFS)) {
        let seqs = batch.iter().map(|(seq, _)| *seq as i64);
        let (first, last) = (seqs.clone().min().unwrap_or(0), seqs.max());
        appender.log_size = batch[0].1.inclusion.tree_size;
        batches.push(values![first, last, appender.log_size, pack(appender, batch)]);
        let row = |(seq, proof): &&(Seq, Proof)| {
            values![*seq, proof.inclusion.leaf_index, -first, Vec::new()]
        };
        rows.extend(batch.iter().map(row));
    }
    tx.queue(Command::rows("INSERT INTO proof_batches VALUES {rows}", batches))?;
    tx.queue(Command::rows("INSERT INTO proofs VALUES {rows}", rows)).map(drop)
}

fn pack(appender: &mut Appender, batch: &[&(Seq, Proof)]) -> Vec<u8> {
    let (payload, rest) = Envelope::clone(&batch[0].1.tree_head).split();
    let path = |(_, Proof { inclusion, .. }): &&(Seq, Proof)| {
        let mut path = Vec::with_capacity(8 + 32 * inclusion.hashes.len());
        path.extend(inclusion.leaf_index.to_le_bytes());
        inclusion.hashes.iter().for_each(|hash| path.extend(hash.0));
        path
    };
    let paths: Vec<_> = batch.iter().map(path).collect();
    let fields = [&payload, rest.as_bytes()].into_iter().chain(paths.iter().map(Vec::as_slice));
    appender.packer.pack_alone(&fields.collect::<Vec<_>>())
}

/// Requires that each of these entries has a proof.
pub(crate) fn require(tx: &mut Tx, seqs: impl Iterator<Item = Seq>) -> Result<()> {
    let keys = seqs.map(|seq| values![seq]);
    tx.queue(Command::matching("SELECT 1 FROM proofs WHERE {keys}", &["seq"], keys).required())?;
    Ok(())
}

pub(crate) fn exists(tx: &mut Tx, seq: Seq) -> Result<bool> {
    tx.one("SELECT COUNT(*) FROM proofs WHERE seq = $1", &values![seq])
}

/// Removes the proofs of these entries, each given with its `head`, and the heads that are then unused.
pub(crate) fn remove(tx: &mut Tx, proofs: &[(Seq, i64)]) -> Result<()> {
    let seqs = proofs.iter().map(|(seq, _)| values![*seq]);
    tx.queue(Command::matching("DELETE FROM proofs WHERE {keys}", &["seq"], seqs).required())?;
    let (batches, heads): (Vec<_>, Vec<_>) = proofs.iter().map(|it| it.1).partition(|it| *it < 0);
    let unused = "DELETE FROM proof_batches WHERE {keys} AND NOT EXISTS
        (SELECT 1 FROM proofs WHERE seq BETWEEN first AND last AND head + first = 0)";
    let batches = BTreeSet::from_iter(batches).into_iter().map(|head| values![-head]);
    tx.queue(Command::matching(unused, &["first"], batches))?;
    for head in &heads {
        tx.write("UPDATE heads SET uses = uses - 1 WHERE head = $1", &values![*head])?;
    }
    let heads = heads.into_iter().map(|head| values![head]);
    tx.queue(Command::matching("DELETE FROM heads WHERE {keys} AND uses = 0", &["head"], heads))?;
    Ok(())
}

/// The largest head among those of the newest entries, unless that of the highest leaf is later. That
/// happens when old entries were logged last. The highest leaf alone may be in a log that was replaced.
pub(crate) fn newest_head(tx: &mut Tx, layout: Layout) -> Result<Option<Envelope>> {
    let largest = |column: &str, table: &str, key: &str| {
        format!(
            "SELECT {column} FROM (SELECT * FROM {table} ORDER BY {key} DESC LIMIT 16) AS recent
             ORDER BY tree_size DESC, {key} DESC LIMIT 1"
        )
    };
    let of_highest_leaf = "SELECT packed FROM proof_batches
                           WHERE first = (SELECT -head FROM proofs ORDER BY leaf_index DESC LIMIT 1)";
    let mut heads = Vec::new();
    if layout == Layout::Current {
        for select in [&largest("packed", "proof_batches", "first"), of_highest_leaf] {
            for packed in tx.all::<Vec<u8>>(select, &[])? {
                heads.push(unpack(&mut Unpacker::default(), &packed)?.0);
            }
        }
    }
    let age = |head: &Envelope| TreeHead::read(head).ok().map(|it| (it.timestamp, it.tree_size));
    match heads.into_iter().max_by_key(age) {
        None => tx.optional(&largest("envelope", "heads", "head"), &[]),
        newest => Ok(newest),
    }
}

/// Returns a batch's head and its paths.
fn unpack(unpacker: &mut Unpacker, packed: &[u8]) -> Result<(Envelope, Vec<Vec<u8>>)> {
    let mut fields = unpacker.unpack(packed)?;
    let paths = fields.split_off(fields.len().min(2));
    Ok((join_envelope(fields.try_into().map_err(|_| incomplete())?)?, paths))
}

fn incomplete() -> Error {
    Error::Damaged("its proof is incomplete".into())
}

/// A row of `proofs`, with the tree size and the text of its row of `heads` if it has one.
pub(crate) struct StoredProof {
    head: i64,
    leaf_index: u64,
    hashes: Vec<u8>,
    plain_head: Option<(u64, String)>,
}

impl Decode for StoredProof {
    fn decode(row: &mut Row) -> Result<Self> {
        let (head, leaf_index, hashes, plain_head) = row.read()?;
        Ok(Self { head, leaf_index, hashes, plain_head })
    }
}

/// Reads the proofs of one page of entries.
#[derive(Default)]
pub(crate) struct ProofReader {
    /// The tree size and the value of each batch, by the `head` that refers to it.
    batches: HashMap<i64, (u64, Vec<u8>)>,
    heads: HashMap<i64, Arc<Envelope>>,
    /// The paths of the batch that was unpacked last.
    paths: (i64, Vec<Vec<u8>>),
}

impl ProofReader {
    /// Reads, in one query, the batches that `proofs` are in.
    pub fn fetch<'a>(
        &mut self,
        tx: &mut Tx,
        proofs: impl Iterator<Item = &'a StoredProof>,
    ) -> Result<()> {
        let heads = proofs.map(|proof| proof.head);
        let missing: BTreeSet<_> =
            heads.filter(|head| *head < 0 && !self.batches.contains_key(head)).collect();
        let select = "SELECT -first, tree_size, packed FROM proof_batches WHERE {keys}";
        let keys = missing.into_iter().map(|head| values![-head]);
        self.batches.extend(tx.find::<(i64, (u64, Vec<u8>)), _>(select, &["first"], keys)?);
        Ok(())
    }

    pub fn read(&mut self, stored: StoredProof, unpacker: &mut Unpacker) -> Result<Proof> {
        let StoredProof { head, leaf_index, hashes, plain_head } = stored;
        let (tree_size, path) = match plain_head {
            Some((tree_size, text)) => {
                if let Entry::Vacant(slot) = self.heads.entry(head) {
                    slot.insert(Arc::new(Envelope::parse(&text).map_err(|_| incomplete())?));
                }
                (tree_size, &hashes[..])
            }
            None => self.packed_path(head, leaf_index, unpacker)?,
        };
        let hashes = path.as_chunks().0.iter().copied().map(Digest).collect();
        let inclusion = Inclusion { leaf_index, tree_size, hashes };
        Ok(Proof { inclusion, tree_head: self.heads[&head].clone() })
    }

    fn packed_path(
        &mut self,
        head: i64,
        leaf: u64,
        unpacker: &mut Unpacker,
    ) -> Result<(u64, &[u8])> {
        let (tree_size, packed) = self.batches.get(&head).ok_or_else(incomplete)?;
        if self.paths.0 != head {
            let (envelope, paths) = unpack(unpacker, packed)?;
            self.heads.entry(head).or_insert_with(|| Arc::new(envelope));
            self.paths = (head, paths);
        }
        let path = self.paths.1.iter().find_map(|path| path.strip_prefix(&leaf.to_le_bytes()));
        Ok((*tree_size, path.ok_or_else(incomplete)?))
    }
}
