//! What a process has seen of its store, and the queries that look for that again.

use custody_evidence::Time;
use custody_sql::{Dialect, Mode, Reply, Result, Tx, values};
use uuid::Uuid;

use crate::tables::metadata::{PRUNED_UP_TO, RECOVERED_AT, STATE};
use crate::tables::proofs::RECENT_LOG_SIZE;
use crate::tables::{owners, search};
use crate::{Kind, Seq, StoreState};

/// An entry's number, id and time, which distinguish it from a lost entry that had the same number.
pub(super) type Fingerprint = (Seq, Uuid, Time);
/// The number and the id of an intent that has spent an approval or a budget.
pub(super) type Claim = (u64, Uuid);

const ENTRY: &str = "SELECT seq FROM entries WHERE seq = $1 AND id = $2 AND time = $3";
const CLAIM: &str = "SELECT number FROM intents WHERE number = $1 AND id = $2";

/// A store at one moment.
#[derive(Clone, Copy, Default)]
pub(super) struct Observation {
    pub state: StoreState,
    /// See [`RECOVERED_AT`].
    pub recovered_at: Option<Time>,
    /// See [`owners::server_run`]. Behind a pooler, nothing else shows a failover or a crash.
    pub server_run: Option<i64>,
    /// A size that the log has had.
    pub log_size: u64,
    /// The newest entry.
    pub entry: Option<Fingerprint>,
    /// The newest claim of a call that is in flight.
    pub claim: Option<Claim>,
}

/// What has become of some entries and claims.
pub(super) struct Remains {
    /// Whether one is missing that was neither pruned nor finished.
    pub has_loss: bool,
    pub has_first_entry: bool,
    pub has_first_claim: bool,
}

impl Observation {
    /// Observes the store again, and looks for `entries` and `claims`, which it has had. Unless a
    /// claim is gone, that takes one round trip.
    pub fn renew(
        &self,
        tx: &mut Tx,
        entries: [Option<Fingerprint>; 2],
        claims: [Option<Claim>; 2],
    ) -> Result<(Self, Remains)> {
        let marks =
            format!("SELECT {}, {RECENT_LOG_SIZE}, {}", identity(tx.dialect()), mark(PRUNED_UP_TO));
        let newest_claim =
            "SELECT number, id FROM live_intents WHERE has_claims = 1 ORDER BY number DESC LIMIT 1";
        let marks = tx.write(&marks, &[])?;
        let entry = tx.write("SELECT seq, id, time FROM entries ORDER BY seq DESC LIMIT 1", &[])?;
        let claim = tx.write(newest_claim, &[])?;
        let (mut entry_replies, mut claim_replies) = ([None, None], [None, None]);
        for at in 0..2 {
            let find = |(seq, id, time): Fingerprint| tx.write(ENTRY, &values![seq, &id, time]);
            entry_replies[at] = entries[at].map(find).transpose()?;
            let find = |(number, id): Claim| tx.write(CLAIM, &values![number, &id]);
            claim_replies[at] = claims[at].map(find).transpose()?;
        }
        tx.restart(Mode::Snapshot)?;

        let (state, recovered_at, server_run, log_size, pruned_up_to) = marks.one()?;
        let (entry, claim) = (entry.optional()?, claim.optional()?);
        let now = Self { state, recovered_at, server_run, log_size, entry, claim };
        let is_found = |reply: Option<Reply>| reply.is_some_and(|reply| reply.has_rows());
        let (has_entry, has_claim) = (entry_replies.map(is_found), claim_replies.map(is_found));
        let mut has_loss = missing(entries, has_entry).any(|(seq, ..)| Some(seq) > pruned_up_to);
        // A claim that is gone has been replaced by its call's receipt, which may have been pruned.
        let may_be_pruned = pruned_up_to > Some(self.entry.map_or(0, |(seq, ..)| seq));
        for (_, id) in missing(claims, has_claim).filter(|_| !may_be_pruned) {
            has_loss |= search::seq_of(tx, Kind::Receipt, id)?.is_none();
        }
        Ok((
            now,
            Remains { has_loss, has_first_entry: has_entry[0], has_first_claim: has_claim[0] },
        ))
    }

    /// Makes the transaction fail unless the store is the one observed, with `entry` and `claim`.
    pub fn require(
        &self,
        tx: &mut Tx,
        entry: Option<Fingerprint>,
        claim: Option<Claim>,
    ) -> Result<()> {
        let sql = format!(
            "SELECT 1 FROM (SELECT {}) AS store
             WHERE state = $4 AND COALESCE(recovered_at, 0) = $5 AND COALESCE(server_run, 0) = $6
             AND ($1 = 0 OR EXISTS ({ENTRY}))",
            identity(tx.dialect())
        );
        let (seq, id, time) = entry.unwrap_or((0, Uuid::nil(), Time::from_millis(0)));
        let recovered_at = self.recovered_at.map_or(0, |time| time.millis());
        let server_run = self.server_run.unwrap_or(0);
        tx.require(&sql, &values![seq, &id, time, self.state as i64, recovered_at, server_run])?;
        claim.map_or(Ok(()), |(number, id)| tx.require(CLAIM, &values![number, &id]))
    }
}

fn missing<T>(wanted: [Option<T>; 2], is_found: [bool; 2]) -> impl Iterator<Item = T> {
    wanted.into_iter().zip(is_found).filter_map(|(item, is_found)| item.filter(|_| !is_found))
}

/// The columns `state`, `recovered_at` and `server_run`.
fn identity(dialect: Dialect) -> String {
    let server_run = owners::server_run(dialect);
    format!(
        "COALESCE({}, 0) AS state, {} AS recovered_at, {server_run} AS server_run",
        mark(STATE),
        mark(RECOVERED_AT)
    )
}

fn mark(name: &str) -> String {
    format!("(SELECT value FROM marks WHERE name = '{name}')")
}
