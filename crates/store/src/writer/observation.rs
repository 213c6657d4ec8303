//! What a process has seen of its store, and the queries that look for that again.

use custody_evidence::Time;
use custody_sql::{Dialect, Mode, Reply, Result, Tx, values};
use uuid::Uuid;

use crate::tables::metadata::PRUNED_UP_TO;
use crate::tables::proofs::RECENT_LOG_SIZE;
use crate::tables::search;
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
    /// The time of its last recovery in milliseconds, or 0.
    pub recovered_at: i64,
    /// This changes with each start or crash of Postgres, which nothing else shows behind a pooler.
    pub server_run: i64,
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
        let marks = format!(
            "SELECT state, recovered_at, server_run, {RECENT_LOG_SIZE},
                    (SELECT value FROM marks WHERE name = $1) FROM store_identity"
        );
        let newest_claim =
            "SELECT number, id FROM live_intents WHERE has_claims = 1 ORDER BY number DESC LIMIT 1";
        let marks = tx.write(&marks, &values![PRUNED_UP_TO])?;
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

    /// Makes the transaction fail unless the store is the one observed, with `entry` and `claim`. It
    /// also fails if there is a [fence](crate::tables::fences) against its `owner`'s `connection`.
    pub fn require(
        &self,
        tx: &mut Tx,
        (entry, claim): (Option<Fingerprint>, Option<Claim>),
        (owner, connection): (i64, u64),
    ) -> Result<()> {
        let sql = match tx.dialect() {
            Dialect::Sqlite => &format!(
                "SELECT 1 FROM store_identity
                 WHERE state = $4 AND recovered_at = $5 AND ($1 = 0 OR EXISTS ({ENTRY}))"
            ),
            Dialect::Postgres => "SELECT 1 WHERE may_write($1, $2, $3, $4, $5, $6, $7, $8)",
        };
        let Self { state, recovered_at, server_run, .. } = *self;
        let (seq, id, time) = entry.unwrap_or((0, Uuid::nil(), Time::from_millis(0)));
        let identity = values![state as i64, recovered_at, server_run];
        tx.require(
            sql,
            &[&values![seq, &id, time][..], &identity, &values![owner, connection]].concat(),
        )?;
        claim.map_or(Ok(()), |(number, id)| tx.require(CLAIM, &values![number, &id]))
    }
}

fn missing<T>(wanted: [Option<T>; 2], is_found: [bool; 2]) -> impl Iterator<Item = T> {
    wanted.into_iter().zip(is_found).filter_map(|(item, is_found)| item.filter(|_| !is_found))
}
