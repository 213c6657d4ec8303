//! Removes the evidence of calls. A signed tombstone takes its place in the same transaction, so
//! the store still accounts for every leaf. Statements about the gateway itself are never removed.

use std::collections::{HashMap, HashSet};

use custody_evidence::statement::{Event, PrunedLeaf, Statement};
use custody_evidence::{PrivateKey, Time};
use custody_sql::{Command, Mode, Tx, values};
use uuid::Uuid;

use crate::tables::entries::{self, NewEntry};
use crate::tables::{Appender, PAGE_BYTES, bodies, chunks, metadata, operations, proofs};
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
        let mut pruned = Pruned::default();
        for mut query in Self::older_than(time) {
            let mut more = true;
            while more {
                let page = self.store.page(&query).await?;
                self.remove(Candidate::among(&page.entries, &mut pruned), &mut pruned).await?;
                (query.cursor, more) = (Some(page.cursor), page.more);
            }
        }
        Ok(pruned)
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

    /// The queries for the calls before `time`. They leave out other kinds of entry, which are never
    /// pruned and would be read again each time.
    pub(super) fn older_than(time: Time) -> [Query; 2] {
        let to = Some(Time::from_millis(time.millis() - 1));
        [Kind::Authorization, Kind::Receipt].map(|kind| {
            let filter = Filter { kind: Some(kind), to, ..Filter::default() };
            Query { filter, order: Order::OldestFirst, cursor: None, limit: MAX_BATCH }
        })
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
            let in_use = in_use(tx)?;
            let (kept, free): (Vec<_>, _) =
                candidates.iter().partition(|it| in_use.contains(&it.id));
            let leaves = replace_with_tombstone(tx, &mut context.appender, free, &key, &reason)?;
            Ok((kept.iter().map(|it| it.id).collect::<Vec<_>>(), leaves))
        });
        let (kept, leaves) = removing.await?;
        pruned.kept.extend(kept);
        pruned.leaves += leaves;
        Ok(())
    }
}

/// The calls whose entries the gateway may still read.
fn in_use(tx: &mut Tx) -> custody_sql::Result<HashSet<Uuid>> {
    let sql = "SELECT id FROM live_intents WHERE precommitted > 0
        UNION ALL SELECT id FROM entries WHERE seq IN (SELECT seq FROM live_outbox)
        UNION ALL SELECT receipt FROM operations WHERE outcome IS NULL
        UNION ALL SELECT settled_by FROM operations WHERE outcome IS NULL AND settled_by IS NOT NULL";
    Ok(tx.all(sql, &[])?.into_iter().collect())
}

/// Replaces with one tombstone those of `candidates` that no other process has removed meanwhile.
fn replace_with_tombstone(
    tx: &mut Tx,
    appender: &mut Appender,
    mut candidates: Vec<&Candidate>,
    key: &PrivateKey,
    reason: &str,
) -> custody_sql::Result<u64> {
    let known = metadata::known_log_size(tx)?;
    let seqs = candidates.iter().map(|it| values![it.seq]);
    let stored: Vec<(Seq, i64)> =
        tx.find("SELECT seq, head FROM proofs WHERE {keys}", &["seq"], seqs)?;
    let mut heads: HashMap<_, _> = stored.iter().copied().collect();
    candidates.retain(|it| heads.remove(&it.seq).is_some());
    let seqs = || candidates.iter().map(|it| it.seq);
    let Some(last) = seqs().max() else { return Ok(0) };
    // The tombstone comes first, so that SQLite never gives a number that was in use to another entry.
    let leaves = candidates.iter().map(|it| it.leaf).collect();
    let statement = Statement::now(Event::Pruning { leaves, reason: reason.to_owned() });
    let tombstone = NewEntry::at(statement.timestamp, Kind::Pruning, statement.sign(key));
    entries::append(tx, appender, &[&tombstone])?;
    // Two processes that prune at once would each see a use left for a head that they share.
    tx.lock("pruning")?;
    proofs::remove(tx, &stored)?;
    let removed = seqs().collect();
    bodies::remove(tx, &mut appender.packer, &removed)?;
    let keys = seqs().map(|seq| values![seq]);
    tx.queue(Command::matching("DELETE FROM entries WHERE {keys}", &["seq"], keys))?;
    chunks::remove(tx, &removed)?;
    metadata::raise(tx, metadata::LOG_FLOOR, known)?;
    metadata::raise(tx, metadata::PRUNED_UP_TO, last)?;
    Ok(candidates.len() as u64)
}
