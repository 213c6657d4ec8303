//! Removes the evidence of calls. A signed tombstone takes its place in the same transaction, so
//! the store still accounts for every leaf. Statements about the gateway itself are never removed.

use std::collections::HashSet;

use custody_evidence::statement::{Event, PrunedLeaf, Statement};
use custody_evidence::{PrivateKey, Time};
use custody_sql::{Mode, Tx, values};
use uuid::Uuid;

use crate::tables::entries::{self, NewEntry};
use crate::tables::{PAGE_BYTES, Tail, chunks, metadata, operations};
use crate::{Database, Entry, Filter, Kind, Order, Query, Records, Result, Seq};

/// The most leaves under one tombstone, which also bounds how long calls wait.
const MAX_BATCH: usize = 1000;

/// What was and was not removed.
#[derive(Debug, Default)]
pub struct Pruned {
    /// How many entries are gone.
    pub leaves: u64,
    /// The calls that stay: those in flight, those that wait for the log, and open operations.
    pub kept: HashSet<Uuid>,
}

/// Prunes one store for one reason.
pub struct Pruner<'a> {
    /// The store.
    pub store: &'a Database,
    /// The gateway's key, which signs the tombstones.
    pub key: &'a PrivateKey,
    /// What the tombstones say. Anybody who reads the evidence sees it.
    pub reason: &'a str,
}

/// An entry that is to be removed.
pub(super) struct Candidate {
    seq: Seq,
    id: Uuid,
    leaf: PrunedLeaf,
}

impl Candidate {
    /// Picks the logged entries of calls. Calls with an unlogged entry are added to `pruned.kept`.
    pub(super) fn among(entries: &[Entry], pruned: &mut Pruned) -> Vec<Self> {
        let mut candidates = Vec::new();
        for entry in entries.iter().filter(|entry| entry.kind.is_about_call()) {
            let (seq, id, hash) = (entry.seq, entry.summary.id, entry.envelope.leaf_hash());
            match &entry.proof {
                Some(proof) => {
                    let leaf = PrunedLeaf { index: proof.inclusion.leaf_index, hash };
                    candidates.push(Self { seq, id, leaf });
                }
                None => _ = pruned.kept.insert(id),
            }
        }
        candidates
    }
}

impl Pruner<'_> {
    /// Removes the calls that arrived before `time`.
    pub async fn before(&self, time: Time) -> Result<Pruned> {
        let (mut pruned, mut query) = (Pruned::default(), Self::older_than(time));
        loop {
            let page = self.store.page(&query).await?;
            self.remove(Candidate::among(&page.entries, &mut pruned), &mut pruned).await?;
            query.cursor = Some(page.cursor);
            if !page.more {
                return Ok(pruned);
            }
        }
    }

    /// Removes these calls. The receipt that settled an operation repeats its first one, so its id
    /// is added to `ids` and it goes too.
    pub async fn calls(&self, ids: &mut HashSet<Uuid>) -> Result<Pruned> {
        for id in ids.clone() {
            let operation = self.store.reader.read(move |tx| operations::of(tx, &id)).await?;
            ids.extend(operation.and_then(|operation| operation.settled_by));
        }
        let (mut pruned, mut candidates, mut bytes) = (Pruned::default(), Vec::new(), 0);
        for id in ids.iter() {
            let filter = Filter { id: Some(*id), ..Filter::default() };
            let query = Query { filter, order: Order::NewestFirst, cursor: None, limit: 1 };
            // They are read one at a time, because a page may hold only one very large entry.
            let last = self.store.page(&query).await?;
            let first = self.store.page(&Query { cursor: Some(last.cursor), ..query }).await?;
            let entries: Vec<_> = first.entries.into_iter().chain(last.entries).collect();
            candidates.extend(Candidate::among(&entries, &mut pruned));
            bytes += entries.iter().map(|it| it.envelope.payload().len() as u64).sum::<u64>();
            // A secure delete takes time in proportion to the bytes, and calls wait for it.
            if candidates.len() >= MAX_BATCH || bytes >= PAGE_BYTES {
                self.remove(std::mem::take(&mut candidates), &mut pruned).await?;
                bytes = 0;
            }
        }
        self.remove(candidates, &mut pruned).await?;
        Ok(pruned)
    }

    pub(super) fn older_than(time: Time) -> Query {
        let filter = Filter { to: Some(Time::from_millis(time.millis() - 1)), ..Filter::default() };
        Query { filter, order: Order::OldestFirst, cursor: None, limit: MAX_BATCH }
    }

    pub(super) async fn remove(
        &self,
        candidates: Vec<Candidate>,
        pruned: &mut Pruned,
    ) -> Result<()> {
        if candidates.is_empty() {
            return Ok(());
        }
        let (key, reason) = (self.key.clone(), self.reason.to_owned());
        let removing = self.store.writer.transact(Mode::SecureDelete, move |tx, context| {
            let in_use = in_use(tx, &candidates)?;
            let (kept, candidates): (Vec<_>, _) =
                candidates.into_iter().partition(|it| in_use.contains(&it.id));
            Ok((kept, replace_with_tombstone(tx, &mut context.tail, candidates, &key, reason)?))
        });
        let (kept, leaves) = removing.await?;
        pruned.kept.extend(kept.iter().map(|it| it.id));
        pruned.leaves += leaves;
        Ok(())
    }
}

/// The calls whose entries the gateway may still read.
fn in_use(tx: &mut Tx, candidates: &[Candidate]) -> custody_sql::Result<HashSet<Uuid>> {
    let latest = candidates.iter().map(|it| it.seq).max();
    let sql = "SELECT id FROM intents WHERE authorization_seq <= $1
        UNION ALL SELECT id FROM entries WHERE seq IN (SELECT seq FROM outbox)
        UNION ALL SELECT receipt FROM operations WHERE outcome IS NULL
        UNION ALL SELECT settled_by FROM operations WHERE outcome IS NULL AND settled_by IS NOT NULL";
    Ok(tx.all(sql, &values![latest])?.into_iter().collect())
}

/// Replaces with one tombstone those of `candidates` that no other process has removed meanwhile.
fn replace_with_tombstone(
    tx: &mut Tx,
    tail: &mut Tail,
    candidates: Vec<Candidate>,
    key: &PrivateKey,
    reason: String,
) -> custody_sql::Result<u64> {
    let known = metadata::known_log_size(tx)?;
    let seqs = || candidates.iter().map(|it| values![it.seq]);
    let release =
        "UPDATE heads SET uses = uses - 1 WHERE head = (SELECT head FROM proofs WHERE seq = $1)";
    tx.execute_all(release, seqs())?;
    let unused =
        "DELETE FROM heads WHERE uses = 0 AND head = (SELECT head FROM proofs WHERE seq = $1)";
    tx.execute_all(unused, seqs())?;
    tx.execute_all("DELETE FROM proofs WHERE seq = $1", seqs())?;
    tx.execute_all("DELETE FROM bodies WHERE seq = $1", seqs())?;
    let removed = tx.execute_all("DELETE FROM entries WHERE seq = $1", seqs())?;
    chunks::drop_empty(tx, candidates.iter().map(|it| it.seq))?;
    let gone = candidates.into_iter().zip(removed).filter(|(_, rows)| *rows == 1);
    let leaves: Vec<_> = gone.map(|(it, _)| it.leaf).collect();
    let count = leaves.len() as u64;
    if count > 0 {
        let statement = Statement::now(Event::Pruning { leaves, reason });
        let tombstone = NewEntry::at(statement.timestamp, Kind::Pruning, statement.sign(key));
        entries::append(tx, tail, &[&tombstone])?;
        metadata::raise(tx, metadata::LOG_FLOOR, known)?;
    }
    Ok(count)
}
