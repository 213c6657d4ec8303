//! Detects that the store has lost commits, through a restore or a failover, while it is open.
//!
//! A process remembers the newest entry and the count of claims that it has seen committed, and the
//! query with which each write transaction starts also looks for them. If they are gone, it marks the
//! store as behind, which stops every replica until somebody recovers it.
//!
//! A process cannot detect the loss of commits that it never saw, but a failover breaks every
//! connection. So after reconnecting it lets no call spend an approval or a budget until the other
//! replicas have checked too, and until a log that only this store uses has been compared with it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use custody_evidence::head::{Proof, TreeHead};
use custody_sql::{Mode, Result, Tx};
use parking_lot::Mutex;

use crate::maintenance;
use crate::tables::owners::{Lease, Owner};
use crate::tables::{Fingerprint, Tail, entries, metadata};
use crate::{LogUse, Seq, StoreState, Volume};

/// The writer's status, for other threads to read.
#[derive(Default)]
pub(crate) struct WriterStatus {
    /// See [`crate::Store::losses`].
    pub losses: AtomicU64,
    /// See [`crate::Store::is_compared`].
    pub is_compared: AtomicBool,
    /// See [`crate::Store::volume`].
    pub volume: Mutex<Option<Volume>>,
}

pub(crate) struct LossDetector {
    /// The latest state that is known to have been committed.
    seen: Tail,
    /// The numbers up to this one may have been given to entries that are lost, and then to others.
    reused_up_to: Seq,
    /// The other replicas' leases as they were at the reconnection, until each has changed.
    unconfirmed: Vec<Lease>,
    /// The newest entry at the time when the store began to serve without being compared with its log.
    uncompared_after: Option<Seq>,
    has_exclusive_log: bool,
    status: Arc<WriterStatus>,
}

impl LossDetector {
    pub(super) fn new(seen: Tail, status: Arc<WriterStatus>) -> Self {
        Self {
            seen,
            reused_up_to: 0,
            unconfirmed: Vec::new(),
            uncompared_after: None,
            has_exclusive_log: false,
            status,
        }
    }

    /// Reads the tail at the start of a transaction in `mode`, and marks a store that has lost commits.
    pub(super) fn check(&mut self, tx: &mut Tx, mode: Mode, owner: &mut Owner) -> Result<Tail> {
        loop {
            let (tail, found) = Tail::read_with_entry(tx, owner.id, self.seen.seq)?;
            // A store that is being filled is checked once it is complete.
            if tail.state == StoreState::Filling {
                return Ok(tail);
            }
            if self.is_continued_by(&tail, found) {
                self.seen = tail;
                return Ok(tail);
            }
            // The mark must last even if the work that this transaction was begun for fails.
            tx.restart(Mode::Synced)?;
            let tail = self.mark_loss(tx, owner)?;
            tx.restart(mode)?;
            self.reused_up_to = self.reused_up_to.max(self.seen.seq);
            self.status.losses.fetch_add(1, Ordering::Relaxed);
            self.seen = tail;
        }
    }

    /// `found` is what the store now has under the number of the newest entry that was seen.
    fn is_continued_by(&self, tail: &Tail, found: Option<Fingerprint>) -> bool {
        // Pruning always adds a later entry in place of those that it removes.
        let is_pruned = found.is_none() && tail.seq > self.seen.seq;
        (found == self.seen.newest || is_pruned) && tail.claims >= self.seen.claims
    }

    fn mark_loss(&self, tx: &mut Tx, owner: &mut Owner) -> Result<Tail> {
        owner.rejoin(tx)?;
        let tail = Tail::read(tx, owner.id)?;
        // A recovery that this process has not seen yet came after all that it remembers.
        let is_accepted = tail.recovered_at > self.seen.recovered_at;
        if !is_accepted && tail.state.check_writable().is_ok() {
            metadata::set_state(tx, StoreState::Behind)?;
        }
        Ok(tail)
    }

    pub(super) fn note_commit(&mut self, tail: Tail) {
        if tail.state != StoreState::Filling {
            self.seen = tail;
        }
    }

    pub(super) fn note_reconnection(&mut self, tx: &mut Tx, owner: &mut Owner) -> Result<()> {
        self.uncompared_after.get_or_insert(self.seen.seq);
        self.status.is_compared.store(false, Ordering::Relaxed);
        self.unconfirmed = owner.leases_of_others(tx)?;
        owner.rejoin(tx)
    }

    /// Whether the other replicas and the log have confirmed the store since the last reconnection.
    pub(super) fn is_confirmed(&mut self, tx: &mut Tx, owner: &Owner) -> Result<bool> {
        if !self.unconfirmed.is_empty() {
            // A replica checks the store in the transaction in which it renews its lease.
            let leases = owner.leases_of_others(tx)?;
            self.unconfirmed.retain(|lease| leases.contains(lease));
        }
        let awaits_log = self.has_exclusive_log && self.uncompared_after.is_some();
        Ok(self.unconfirmed.is_empty() && !awaits_log)
    }

    /// Removes the proofs of lost entries, whose numbers may now be those of others.
    pub(super) fn drop_stale(&self, tx: &mut Tx, proofs: &mut Vec<(Seq, Proof)>) -> Result<()> {
        for position in (0..proofs.len()).rev() {
            let (seq, proof) = &proofs[position];
            if *seq <= self.reused_up_to && !proves(tx, *seq, proof)? {
                proofs.remove(position);
            }
        }
        Ok(())
    }

    /// See [`crate::Store::check_against_log`]. The inner result is the verdict, which is committed either way.
    pub fn check_against_log(
        &mut self,
        tx: &mut Tx,
        log: Option<(u64, LogUse)>,
    ) -> Result<crate::Result<()>> {
        let Some((size, usage)) = log else {
            let verdict = self.seen.state.check_serving();
            if verdict.is_ok() && !self.status.is_compared.load(Ordering::Relaxed) {
                self.uncompared_after.get_or_insert(self.seen.seq);
            }
            return Ok(verdict);
        };
        let verdict =
            maintenance::compare(tx, (size, usage), self.seen.owner, self.uncompared_after)?;
        // Nothing may be appended until the verdict is stored, since that would hide a loss.
        tx.restart(Mode::Synced)?;
        (self.has_exclusive_log, self.uncompared_after) = (usage == LogUse::Exclusive, None);
        self.status.is_compared.store(true, Ordering::Relaxed);
        Ok(verdict)
    }
}

fn proves(tx: &mut Tx, seq: Seq, proof: &Proof) -> Result<bool> {
    let entry = entries::get(tx, seq)?.zip(TreeHead::read(&proof.tree_head).ok());
    Ok(entry.is_some_and(|(it, head)| head.includes(&it.envelope.leaf_hash(), &proof.inclusion)))
}
