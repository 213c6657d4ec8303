//! Decides whether a store may serve, and recovers one that has lost its latest writes.

use custody_evidence::Time;
use custody_evidence::receipt::Predicate;
use custody_sql::{Decode, Mode, Row, Tx, values};

use crate::tables::entries::{self, NewEntry};
use crate::tables::{Appender, decode_enum, metadata, outbox, proofs, search};
use crate::{Database, Entry, Error, Kind, Result, Seq, SharedTexts};

/// The state of a store. The numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum StoreState {
    /// It serves normally.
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
    /// Only its own gateways append, so a leaf that the store does not know is one that it has lost.
    Exclusive,
    /// Others may append too, so unknown leaves show a loss only after a restore.
    Shared,
}

/// What becomes of today's budgets in a recovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budgets {
    /// They count as used up, since some of today's spending may have been forgotten.
    Close,
    /// They continue from the amounts in the store.
    Keep,
}

impl Decode for StoreState {
    fn decode(row: &mut Row) -> custody_sql::Result<Self> {
        use StoreState::{Behind, Draining, Filling, Moved, Recovered, Restored, Serving};
        let all = [Serving, Restored, Recovered, Filling, Draining, Moved, Behind];
        decode_enum(row, all, |state| state as i64)
    }
}

impl StoreState {
    /// Checks that new calls may begin.
    pub(crate) fn check_serving(self) -> Result<()> {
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

    /// Checks that the store takes writes at all.
    pub(crate) fn check_writable(self) -> Result<()> {
        if matches!(self, Self::Filling | Self::Moved) { self.check_serving() } else { Ok(()) }
    }
}

/// Compares a store in `state` with the size of its log, and stores the verdict that it returns. If `owner` has
/// served without its log since entry `unsent_after`, it has appended none of the later ones.
pub(crate) fn compare(
    tx: &mut Tx,
    state: StoreState,
    (size, usage): (u64, LogUse),
    (owner, unsent_after): (i64, Option<Seq>),
) -> custody_sql::Result<Result<()>> {
    // Entries in the outbox may be in the log already. They are counted first, so that one whose
    // proof another replica records meanwhile is not missed by both queries.
    let sent = "SELECT COUNT(*) FROM live_outbox WHERE owner <> $1 OR seq <= $2";
    let sent = tx.one(sent, &values![owner, unsent_after.unwrap_or(Seq::MAX)])?;
    let unknown = size.saturating_sub(metadata::known_log_size(tx)?);
    let lost = match (state, usage) {
        (StoreState::Restored, _) => unknown,
        (StoreState::Serving, LogUse::Exclusive) => unknown.saturating_sub(sent),
        (StoreState::Recovered, _) => metadata::raise(tx, metadata::LOG_FLOOR, size).map(|()| 0)?,
        _ => return Ok(state.check_serving()),
    };
    let verdict = match lost {
        0 => StoreState::Serving,
        // The receipts of the calls in flight are about to be logged, which will hide the gap.
        _ if state == StoreState::Serving && unsent_after.is_some() => StoreState::Behind,
        _ => StoreState::Restored,
    };
    if verdict != state {
        metadata::change_state(tx, state, verdict)?;
    }
    Ok(if lost > 0 { Err(Error::Behind { leaves: lost }) } else { Ok(()) })
}

impl Database {
    /// Adds back lost entries from copies of them, and returns how many were missing. The caller
    /// has checked that they are this store's, and were not pruned on purpose.
    pub async fn adopt(&self, copies: Vec<Entry>) -> Result<usize> {
        let adopting = self.writer.transact(Mode::Exclusive, move |tx, context| {
            copies.iter().map(|copy| adopt(tx, &mut context.appender, copy).map(usize::from)).sum()
        });
        adopting.await
    }

    /// Lets a store that is behind its log serve again. It may have forgotten that approvals were
    /// spent, so it will take none that was signed before now.
    pub async fn recover(&self, budgets: Budgets) -> Result<()> {
        let recovering = self.writer.transact(Mode::Exclusive, move |tx, _| {
            let now = Time::now();
            metadata::set(tx, metadata::RECOVERED_AT, now)?;
            let closed_at = if budgets == Budgets::Close { now } else { Time::from_millis(0) };
            metadata::set(tx, metadata::BUDGETS_CLOSED_AT, closed_at)?;
            tx.write("DELETE FROM requests", &[])?;
            // No approved call may continue, because it may have had its next round already.
            tx.write("UPDATE spent SET receipt = approval", &[])?;
            metadata::set_state(tx, StoreState::Recovered)
        });
        recovering.await
    }
}

fn adopt(tx: &mut Tx, appender: &mut Appender, copy: &Entry) -> custody_sql::Result<bool> {
    let Entry { kind, summary, envelope, proof: Some(proof), .. } = copy.clone() else {
        return Ok(false);
    };
    let statement = envelope.payload_json().ok().filter(|_| kind.is_about_call());
    let shared = statement.map(|it| SharedTexts::of(Predicate::of(&it))).unwrap_or_default();
    let (id, entry) = (summary.id, NewEntry::new(kind, summary, envelope, shared));
    let leaf = proof.inclusion.leaf_index;
    let is_known = tx
        .one::<bool>("SELECT COUNT(*) FROM proofs WHERE leaf_index = $1", &values![leaf])?
        || outbox::contains(tx, &entry)?
        || (kind == Kind::Receipt && search::seq_of(tx, Kind::Receipt, id)?.is_some());
    if is_known {
        return Ok(false);
    }
    if kind == Kind::Receipt {
        // The call was in flight when the backup was made, and must not get a second receipt.
        let delete =
            "DELETE FROM intents WHERE number IN (SELECT number FROM live_intents WHERE id = $1)";
        tx.write(delete, &values![&id])?;
    }
    let numbers = entries::append(tx, appender, &[&entry])?;
    appender.packer.store_texts(tx)?;
    tx.flush()?;
    let proven: Vec<_> = numbers.get()?.into_iter().map(|seq| (seq, proof.clone())).collect();
    proofs::record(tx, appender, &Vec::from_iter(&proven))?;
    tx.flush().map(|()| true)
}
