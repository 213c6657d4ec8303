//! Tracks the entries that are not in the log yet, and stores their proofs once they are.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use custody_evidence::head::Proof;
use custody_evidence::{Envelope, Time};
use custody_sql::{Result, Tx, values};

use super::Tail;
use super::entries::EntryLoader;
use crate::{Entry, Seq, Unlogged};

pub(crate) fn record(tx: &mut Tx, tail: &mut Tail, proofs: &[(Seq, Proof)]) -> Result<()> {
    let seqs = proofs.iter().map(|(seq, _)| *seq);
    let Some((first, last)) = seqs.clone().min().zip(seqs.max()) else {
        return Ok(());
    };
    // A proof can come twice, or after its entry has been pruned.
    let range = values![first, last];
    let unlogged = tx.all("SELECT seq FROM outbox WHERE seq BETWEEN $1 AND $2", &range)?;
    let mut unlogged: HashSet<Seq> = unlogged.into_iter().collect();
    let proofs: Vec<_> = proofs.iter().filter(|(seq, _)| unlogged.remove(seq)).collect();
    if proofs.is_empty() {
        return Ok(());
    }
    let (mut heads, mut rows) = (Vec::new(), Vec::with_capacity(proofs.len()));
    for batch in proofs.chunk_by(|(_, a), (_, b)| Arc::ptr_eq(&a.tree_head, &b.tree_head)) {
        let (_, Proof { inclusion, tree_head }) = batch[0];
        tail.head += 1;
        tail.log_size = inclusion.tree_size;
        heads.push(values![tail.head, inclusion.tree_size, batch.len(), &**tree_head]);
        rows.extend(batch.iter().map(|(seq, Proof { inclusion, .. })| {
            let path: Vec<_> = inclusion.hashes.iter().map(|hash| hash.0).collect();
            values![*seq, inclusion.leaf_index, tail.head, path.into_flattened()]
        }));
    }
    tx.execute_all("INSERT INTO heads VALUES ($1, $2, $3, $4)", heads)?;
    tx.execute_all("INSERT INTO proofs VALUES ($1, $2, $3, $4)", rows)?;
    tx.execute(
        "DELETE FROM outbox WHERE seq BETWEEN $1 AND $2
         AND EXISTS (SELECT 1 FROM proofs WHERE proofs.seq = outbox.seq)",
        &range,
    )?;
    Ok(())
}

/// Makes `owner` responsible for the entries that have no owner.
pub(crate) fn adopt(tx: &mut Tx, owner: i64) -> Result<()> {
    let sql = "UPDATE outbox SET owner = $1 WHERE seq > 0 AND owner NOT IN (SELECT id FROM owners)";
    tx.execute(sql, &values![owner]).map(drop)
}

pub(crate) fn of(tx: &mut Tx, owner: i64, after: Seq, limit: usize) -> Result<Vec<Unlogged>> {
    // Asking for one row more shows whether any follow.
    let params = values![owner, after, limit.saturating_add(1)];
    let mine = "FROM outbox WHERE owner = $1 AND seq > $2 ORDER BY seq LIMIT $3";
    let rows: Vec<(Seq, u64)> = tx.all(&format!("SELECT seq, log_size {mine}"), &params)?;
    let Some((last, _)) = rows.last().copied() else { return Ok(Vec::new()) };
    let mut loader = EntryLoader::default();
    let clause = format!("WHERE e.seq IN (SELECT seq {mine}) ORDER BY e.seq");
    loader.add(tx, &clause, &params, limit)?;
    let log_sizes: HashMap<_, _> = rows.into_iter().collect();
    let unlogged = |entry: Entry| Unlogged {
        log_size: log_sizes[&entry.seq],
        is_last: entry.seq == last,
        entry,
    };
    Ok(loader.entries.into_iter().map(unlogged).collect())
}

/// The time of the first entry that has no proof.
pub(crate) fn oldest(tx: &mut Tx) -> Result<Option<Time>> {
    tx.optional("SELECT time FROM entries WHERE seq = (SELECT MIN(seq) FROM outbox)", &[])
}

pub(crate) fn contains(tx: &mut Tx, envelope: &Envelope) -> Result<bool> {
    let sql = "SELECT COUNT(*) FROM bodies WHERE seq IN (SELECT seq FROM outbox) AND payload = $1";
    tx.one(sql, &values![envelope.payload()])
}

/// Replicas record their batches in nearly the log's order, so the largest head is a recent one.
pub(crate) fn newest_head(tx: &mut Tx) -> Result<Option<Envelope>> {
    tx.optional(
        "SELECT envelope FROM (SELECT * FROM heads ORDER BY head DESC LIMIT 16) AS recent
         ORDER BY tree_size DESC, head DESC LIMIT 1",
        &[],
    )
}
