//! Removing the evidence of calls. A signed tombstone takes its place in the same transaction, so the
//! store still accounts for every leaf. Statements about the gateway itself are never removed.

use std::collections::HashSet;

use custody_evidence::statement::{Event, PrunedLeaf, Statement};
use custody_evidence::{PrivateKey, Time};
use custody_sql::{Mode, Tx, values};
use uuid::Uuid;

use crate::tables::entries::{self, NewEntry};
use crate::tables::{PAGE_BYTES, Tip, chunks, marks, operations};
use crate::{Database, Entry, Filter, Kind, Order, Query, Records, Result, Seq};

/// The most leaves under one tombstone, which also bounds how long calls wait.
const BATCH: usize = 1000;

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
pub(super) struct Doomed {
    seq: Seq,
    id: Uuid,
    leaf: PrunedLeaf,
}

impl Doomed {
    /// The logged entries of calls. The calls of those that are not logged are noted as kept.
    pub(super) fn among(entries: &[Entry], pruned: &mut Pruned) -> Vec<Self> {
        let mut doomed = Vec::new();
        for entry in entries.iter().filter(|entry| entry.kind.is_of_a_call()) {
            let (seq, id, hash) = (entry.seq, entry.summary.id, entry.envelope.leaf_hash());
            match &entry.proof {
                Some(proof) => {
                    let leaf = PrunedLeaf { index: proof.inclusion.leaf_index, hash };
                    doomed.push(Self { seq, id, leaf });
                }
                None => _ = pruned.kept.insert(id),
            }
        }
        doomed
    }
}

impl Pruner<'_> {
    /// Removes the calls that arrived before `time`.
    pub async fn before(&self, time: Time) -> Result<Pruned> {
        let (mut pruned, mut query) = (Pruned::default(), Self::older_than(time));
        loop {
            let page = self.store.page(&query).await?;
            self.remove(Doomed::among(&page.entries, &mut pruned), &mut pruned).await?;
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
        let (mut pruned, mut doomed, mut bytes) = (Pruned::default(), Vec::new(), 0);
        for id in ids.iter() {
            let filter = Filter { id: Some(*id), ..Filter::default() };
            let query = Query { filter, order: Order::NewestFirst, cursor: None, limit: 1 };
            // One at a time, since a page holds only one entry that is very large.
            let last = self.store.page(&query).await?;
            let first = self.store.page(&Query { cursor: Some(last.cursor), ..query }).await?;
            let entries: Vec<_> = first.entries.into_iter().chain(last.entries).collect();
            doomed.extend(Doomed::among(&entries, &mut pruned));
            bytes += entries.iter().map(|it| it.envelope.payload().len() as u64).sum::<u64>();
            // Wiping takes time in proportion to the bytes, and calls wait for it.
            if doomed.len() >= BATCH || bytes >= PAGE_BYTES {
                self.remove(std::mem::take(&mut doomed), &mut pruned).await?;
                bytes = 0;
            }
        }
        self.remove(doomed, &mut pruned).await?;
        Ok(pruned)
    }

    pub(super) fn older_than(time: Time) -> Query {
        let filter = Filter { to: Some(Time::from_millis(time.millis() - 1)), ..Filter::default() };
        Query { filter, order: Order::OldestFirst, cursor: None, limit: BATCH }
    }

    pub(super) async fn remove(&self, doomed: Vec<Doomed>, pruned: &mut Pruned) -> Result<()> {
        if doomed.is_empty() {
            return Ok(());
        }
        let (key, reason) = (self.key.clone(), self.reason.to_owned());
        let removing = self.store.writer.transact(Mode::SecureDelete, move |tx, owner| {
            let needed = needed(tx, &doomed)?;
            let (kept, doomed): (Vec<_>, _) =
                doomed.into_iter().partition(|it| needed.contains(&it.id));
            Ok((kept, bury(tx, owner.id, doomed, &key, reason)?))
        });
        let (kept, leaves) = removing.await?;
        pruned.kept.extend(kept.iter().map(|it| it.id));
        pruned.leaves += leaves;
        Ok(())
    }
}

/// The calls whose entries the gateway may still read.
fn needed(tx: &mut Tx, doomed: &[Doomed]) -> custody_sql::Result<HashSet<Uuid>> {
    let latest = doomed.iter().map(|it| it.seq).max();
    let sql = "SELECT id FROM intents WHERE authorization_seq <= $1
        UNION ALL SELECT id FROM entries WHERE seq IN (SELECT seq FROM outbox)
        UNION ALL SELECT receipt FROM operations WHERE outcome IS NULL
        UNION ALL SELECT settled_by FROM operations WHERE outcome IS NULL AND settled_by IS NOT NULL";
    Ok(tx.all(sql, &values![latest])?.into_iter().collect())
}

/// Replaces with one tombstone those of `doomed` that no other process has removed meanwhile.
fn bury(
    tx: &mut Tx,
    owner: i64,
    doomed: Vec<Doomed>,
    key: &PrivateKey,
    reason: String,
) -> custody_sql::Result<u64> {
    let mut tip = Tip::read(tx, owner)?;
    let known = marks::known_log_size(tx)?;
    let seqs = || doomed.iter().map(|it| values![it.seq]);
    let unuse =
        "UPDATE heads SET uses = uses - 1 WHERE head = (SELECT head FROM proofs WHERE seq = $1)";
    tx.execute_all(unuse, seqs())?;
    let unused =
        "DELETE FROM heads WHERE uses = 0 AND head = (SELECT head FROM proofs WHERE seq = $1)";
    tx.execute_all(unused, seqs())?;
    tx.execute_all("DELETE FROM proofs WHERE seq = $1", seqs())?;
    tx.execute_all("DELETE FROM bodies WHERE seq = $1", seqs())?;
    let removed = tx.execute_all("DELETE FROM entries WHERE seq = $1", seqs())?;
    chunks::drop_empty(tx, doomed.iter().map(|it| it.seq))?;
    let gone = doomed.into_iter().zip(removed).filter(|(_, rows)| *rows == 1);
    let leaves: Vec<_> = gone.map(|(it, _)| it.leaf).collect();
    let count = leaves.len() as u64;
    if count > 0 {
        let statement = Statement::now(Event::Pruning { leaves, reason });
        let tombstone = NewEntry::at(statement.timestamp, Kind::Pruning, statement.sign(key));
        entries::append(tx, &mut tip, &[&tombstone])?;
        marks::raise(tx, marks::LOG_FLOOR, known)?;
    }
    Ok(count)
}
