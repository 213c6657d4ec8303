//! Detects that the store has lost commits, through a restore or a failover, while it is open.
//!
//! A store loses its latest commits first. So a process remembers the last entry that it wrote, and
//! the last call for which it spent an approval or a budget, and each of its writes requires that
//! they are there. Every few seconds it also looks for the newest ones that it has seen of any
//! process. If one is gone, it marks the store as behind, which stops every replica until somebody
//! recovers it.
//!
//! A process cannot detect the loss of commits that it never saw, but it sees that a failover has
//! broken its connection or started another server. After that it lets no call spend an approval or a
//! budget until the other replicas have checked too, and until a log that only this store uses has
//! been compared with it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use custody_evidence::head::{Proof, TreeHead};
use custody_sql::{Mode, Result, Tx};
use parking_lot::Mutex;

use super::observation::{Claim, Fingerprint, Observation};
use crate::maintenance;
use crate::session::Session;
use crate::tables::owners::{Lease, Owner};
use crate::tables::{loader, metadata};
use crate::{LogUse, Seq, StoreState, Volume};

/// The writer's status, for other threads to read.
#[derive(Default)]
pub(crate) struct WriterStatus {
    /// See [`crate::Store::losses`].
    pub losses: AtomicU64,
    /// How often the database may have been replaced by another copy, with or without a loss.
    pub replacements: AtomicU64,
    /// See [`crate::Store::is_compared`].
    pub is_compared: AtomicBool,
    /// See [`crate::Store::volume`].
    pub volume: Mutex<Option<Volume>>,
}

#[derive(Default)]
pub(crate) struct LossDetector {
    /// The store as it was at the last check.
    seen: Observation,
    /// What this process has committed since.
    own_entry: Option<Fingerprint>,
    own_claim: Option<Claim>,
    /// Whether the next transaction may begin without a check.
    is_checked: bool,
    has_reconnected: bool,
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
    pub(super) fn new(status: Arc<WriterStatus>) -> Self {
        Self { status, ..Self::default() }
    }

    /// The state of the store, which the open transaction requires to be unchanged.
    pub fn state(&self) -> StoreState {
        self.seen.state
    }

    /// The run of the server, which the open transaction also requires to be unchanged.
    pub fn server_run(&self) -> i64 {
        self.seen.server_run
    }

    pub(super) fn doubt(&mut self) {
        self.is_checked = false;
    }

    pub(super) fn note_reconnection(&mut self) {
        (self.has_reconnected, self.is_checked) = (true, false);
    }

    /// An entry is committed after all that its process wrote before, and so stands for that too.
    pub(super) fn note_entry(&mut self, entry: Fingerprint) {
        (self.own_entry, self.own_claim) = (Some(entry), None);
    }

    pub(super) fn note_claim(&mut self, claim: Claim) {
        self.own_claim = Some(claim);
    }

    /// Makes the transaction fail unless the store is as it was at the last check. `sender` is this
    /// process's id, and the number of its connection.
    pub(super) fn require_unchanged(&self, tx: &mut Tx, sender: (i64, u64)) -> Result<()> {
        self.seen.require(tx, (self.own_entry.or(self.seen.entry), self.own_claim), sender)
    }

    /// Checks the store if that is due, marks it if it has lost commits, and returns a size that its
    /// log has had. A store that does not serve is always checked, so that its recovery shows at once.
    pub(super) fn check(
        &mut self,
        session: &mut Session,
        owner: &mut Owner,
    ) -> crate::Result<Option<u64>> {
        if self.is_checked && self.seen.state.check_serving().is_ok() {
            return Ok(None);
        }
        let (entries, claims) =
            ([self.own_entry, self.seen.entry], [self.own_claim, self.seen.claim]);
        let (mut now, remains) = session
            .transact_connected(Mode::Snapshot, |tx| self.seen.renew(tx, entries, claims))?;
        // A store that is being filled is checked once it is complete.
        if now.state == StoreState::Filling {
            self.seen.state = now.state;
            return Ok(None);
        }
        let is_restarted = ![0, now.server_run].contains(&self.seen.server_run);
        if self.has_reconnected || is_restarted {
            self.uncompared_after.get_or_insert(self.newest());
        }
        if remains.has_loss {
            now.state = self.mark_loss(session, owner, &now)?;
        }
        if self.has_reconnected || is_restarted {
            self.await_confirmation(session, owner)?;
        }
        self.own_entry.take_if(|_| remains.has_loss || !remains.has_first_entry);
        self.own_claim.take_if(|_| remains.has_loss || !remains.has_first_claim);
        (self.seen, self.is_checked, self.has_reconnected) = (now, true, false);
        Ok(Some(now.log_size))
    }

    /// The highest number that is known to have been committed.
    fn newest(&self) -> Seq {
        [self.own_entry, self.seen.entry].into_iter().flatten().map(|it| it.0).max().unwrap_or(0)
    }

    /// Returns the state that the store then has.
    fn mark_loss(
        &mut self,
        session: &mut Session,
        owner: &mut Owner,
        now: &Observation,
    ) -> crate::Result<StoreState> {
        // A recovery that this process has not seen yet came after all that it remembers.
        let is_accepted = now.recovered_at > self.seen.recovered_at;
        let is_behind = !is_accepted && now.state.check_writable().is_ok();
        session.transact_connected(Mode::Exclusive, |tx| {
            owner.rejoin(tx)?;
            if is_behind { metadata::set_state(tx, StoreState::Behind) } else { Ok(()) }
        })?;
        self.reused_up_to = self.reused_up_to.max(self.newest());
        self.status.losses.fetch_add(1, Ordering::Relaxed);
        self.status.replacements.fetch_add(1, Ordering::Relaxed);
        Ok(if is_behind { StoreState::Behind } else { now.state })
    }

    fn await_confirmation(
        &mut self,
        session: &mut Session,
        owner: &mut Owner,
    ) -> crate::Result<()> {
        self.status.is_compared.store(false, Ordering::Relaxed);
        self.status.replacements.fetch_add(1, Ordering::Relaxed);
        session.transact_connected(Mode::Unsynced, |tx| {
            self.unconfirmed = owner.leases_of_others(tx)?;
            owner.rejoin(tx)
        })
    }

    /// Whether the other replicas and the log have confirmed the store since the last reconnection.
    pub(super) fn is_confirmed(&mut self, tx: &mut Tx, owner: &Owner) -> Result<bool> {
        if !self.unconfirmed.is_empty() {
            // A replica checks the store before it renews its lease.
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
        owner: i64,
        log: Option<(u64, LogUse)>,
    ) -> Result<crate::Result<()>> {
        let Some((size, usage)) = log else {
            let verdict = self.seen.state.check_serving();
            if verdict.is_ok() && !self.status.is_compared.load(Ordering::Relaxed) {
                self.uncompared_after.get_or_insert(self.newest());
            }
            return Ok(verdict);
        };
        let unsent = (owner, self.uncompared_after);
        let verdict = maintenance::compare(tx, self.seen.state, (size, usage), unsent)?;
        // Nothing may be appended until the verdict is stored, since that would hide a loss.
        tx.commit()?;
        (self.has_exclusive_log, self.uncompared_after) = (usage == LogUse::Exclusive, None);
        self.status.is_compared.store(true, Ordering::Relaxed);
        self.doubt();
        Ok(verdict)
    }
}

fn proves(tx: &mut Tx, seq: Seq, proof: &Proof) -> Result<bool> {
    let entry = loader::get(tx, seq)?.zip(TreeHead::read(&proof.tree_head).ok());
    Ok(entry.is_some_and(|(it, head)| head.includes(&it.envelope.leaf_hash(), &proof.inclusion)))
}
