//! Whether a store may serve, and how one that has lost its latest writes is made safe again.

use custody_evidence::Time;
use custody_sql::{Mode, Tx, values};

use crate::tables::entries::{self, NewEntry};
use crate::tables::{Tip, marks, outbox, search};
use crate::{Database, Entry, Error, Kind, Result, Seq};

/// Where a store is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Standing {
    /// All is well.
    #[default]
    Serving = 0,
    /// It came from a backup or was found behind its log, and must be compared with that.
    Restored = 1,
    /// Somebody has accepted that it lacks some of its log's leaves.
    Recovered = 2,
    /// A restore or a migration is filling it.
    Filling = 3,
    /// A migration is waiting for its calls to end.
    Draining = 4,
    /// It has been migrated, and takes no more writes.
    Moved = 5,
    /// It lost commits while it served. Its log may not show that, so only a recovery ends this.
    Behind = 6,
}

/// Who appends to a store's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogUse {
    /// Only its gateways, so a leaf that it does not know is one that it has lost.
    Exclusive,
    /// Others may too, so unknown leaves mean something only after a restore.
    Shared,
}

/// What becomes of today's budgets in a recovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budgets {
    /// They count as used up, since some of today's spending may have been forgotten.
    Close,
    /// They go on from what the store remembers.
    Keep,
}

impl Standing {
    pub(crate) const ALL: [Self; 7] = [
        Self::Serving,
        Self::Restored,
        Self::Recovered,
        Self::Filling,
        Self::Draining,
        Self::Moved,
        Self::Behind,
    ];

    /// Whether new calls may begin.
    pub(crate) fn admits(self) -> Result<()> {
        let problem = match self {
            Self::Serving | Self::Recovered => return Ok(()),
            Self::Restored => "may be behind its log, and cannot serve until the log answers",
            Self::Filling => {
                "is being restored or migrated into; if that has stopped, run it again"
            }
            Self::Draining => "is being migrated; if that has stopped, run it again",
            Self::Moved => "has been migrated; point the gateway at the new one",
            Self::Behind => {
                "has lost its latest writes and is behind its log, so it may have forgotten spent \
                 approvals and budgets. Restore a newer backup, or accept the loss with \
                 `custody store recover`"
            }
        };
        Err(Error::Unusable(format!("the evidence store {problem}")))
    }

    /// Whether anything at all may be written.
    pub(crate) fn is_writable(self) -> Result<()> {
        if matches!(self, Self::Filling | Self::Moved) { self.admits() } else { Ok(()) }
    }
}

/// What a store is compared with.
pub(crate) struct Comparison {
    /// The size of the log.
    pub size: u64,
    pub usage: LogUse,
    /// Who compares.
    pub owner: i64,
    /// If that owner has served since this entry, it has appended none of the later ones.
    pub unsent_after: Option<Seq>,
}

/// Compares a store with its log, and stores the verdict that it returns.
pub(crate) fn compare(tx: &mut Tx, comparison: Comparison) -> custody_sql::Result<Result<()>> {
    let Comparison { size, usage, owner, unsent_after } = comparison;
    let standing = marks::standing(tx)?;
    let unknown = size.saturating_sub(marks::known_log_size(tx)?);
    let lost = match (standing, usage) {
        (Standing::Restored, _) => unknown,
        (Standing::Serving, LogUse::Exclusive) => {
            // Entries in the outbox may be in the log already.
            let sent = "SELECT COUNT(*) FROM outbox WHERE owner <> $1 OR seq <= $2";
            unknown.saturating_sub(tx.one(sent, &values![owner, unsent_after.unwrap_or(Seq::MAX)])?)
        }
        (Standing::Recovered, _) => marks::raise(tx, marks::LOG_FLOOR, size).map(|()| 0)?,
        _ => return Ok(standing.admits()),
    };
    let verdict = match lost {
        0 => Standing::Serving,
        // The receipts of the calls in flight are about to be logged, which will hide the gap.
        _ if standing == Standing::Serving && unsent_after.is_some() => Standing::Behind,
        _ => Standing::Restored,
    };
    if verdict != standing {
        marks::set_standing(tx, verdict)?;
    }
    Ok(if lost > 0 { Err(Error::Behind { leaves: lost }) } else { Ok(()) })
}

impl Database {
    /// Takes back logged entries that were lost and have a copy elsewhere. Returns how many were new.
    /// The caller has checked that they are this store's, and were not pruned on purpose.
    pub async fn adopt(&self, copies: Vec<Entry>) -> Result<usize> {
        let adopting = self.writer.transact(Mode::Synced, |tx, owner| {
            let mut tip = Tip::read(tx, owner.id)?;
            let adopted = copies.into_iter().map(|copy| adopt(tx, &mut tip, copy).map(usize::from));
            adopted.sum()
        });
        adopting.await
    }

    /// Lets a store that is behind its log serve again. It may have forgotten that approvals were
    /// spent, so it will take none that was signed before now.
    pub async fn recover(&self, budgets: Budgets) -> Result<()> {
        let recovering = self.writer.transact(Mode::Synced, move |tx, _| {
            let now = Time::now();
            marks::set(tx, marks::RECOVERED_AT, now)?;
            let closed_at = if budgets == Budgets::Close { now } else { Time::from_millis(0) };
            marks::set(tx, marks::BUDGETS_CLOSED_AT, closed_at)?;
            tx.execute("DELETE FROM requests", &[])?;
            // No call may go on to a round that it may have had already.
            tx.execute("UPDATE spent SET receipt = approval", &[])?;
            marks::set_standing(tx, Standing::Recovered)
        });
        recovering.await
    }
}

fn adopt(tx: &mut Tx, tip: &mut Tip, copy: Entry) -> custody_sql::Result<bool> {
    let Entry { kind, summary, envelope, proof: Some(proof), .. } = copy else { return Ok(false) };
    let leaf = proof.inclusion.leaf_index;
    let is_known = tx
        .one::<bool>("SELECT COUNT(*) FROM proofs WHERE leaf_index = $1", &values![leaf])?
        || outbox::holds(tx, &envelope)?
        || (kind == Kind::Receipt && search::receipt_seq(tx, summary.id)?.is_some());
    if is_known {
        return Ok(false);
    }
    if kind == Kind::Receipt {
        // The call was in flight when the backup was made, and must not get a second receipt.
        tx.execute("DELETE FROM intents WHERE id = $1", &values![&summary.id])?;
    }
    let seq = entries::append(tx, tip, &[&NewEntry::new(kind, summary, envelope)])?;
    outbox::record(tx, tip, &[(seq, proof)])?;
    Ok(true)
}
