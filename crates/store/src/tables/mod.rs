//! The queries on each table, as functions on a transaction. The tables are defined in
//! `migrations/`. Write transactions run one at a time in both databases, so these functions have
//! no races.

pub mod chunks;
pub mod claims;
pub mod entries;
pub mod facts;
pub mod intents;
pub mod metadata;
pub mod notes;
pub mod offers;
pub mod operations;
pub mod outbox;
pub mod owners;
pub mod quotas;
pub mod requests;
pub mod revocations;
pub mod search;
pub mod secrets;
pub mod sessions;

use custody_evidence::Time;
use custody_sql::{Error, Result, Row, Tx, values};
use uuid::Uuid;

use crate::{Seq, StoreState};

/// A page of entries or of intents holds at most this many bytes, unless it is a single larger one.
pub(crate) const PAGE_BYTES: u64 = 4 << 20;

/// An entry's id and time, which distinguish it from a lost entry that had the same number.
pub(crate) type Fingerprint = (Uuid, Time);

/// The last row of each growing table. A transaction reads it once and keeps it up to date.
#[derive(Clone, Copy)]
pub(crate) struct Tail {
    /// The owner that is writing.
    pub owner: i64,
    pub seq: u64,
    /// The fingerprint of entry `seq`.
    pub newest: Option<Fingerprint>,
    pub ticket: u64,
    pub head: u64,
    /// A size that the log has had.
    pub log_size: u64,
    pub state: StoreState,
    /// See [`metadata::CLAIMS`].
    pub claims: u64,
    /// See [`metadata::RECOVERED_AT`].
    pub recovered_at: Option<Time>,
}

impl Tail {
    pub fn read(tx: &mut Tx, owner: i64) -> Result<Self> {
        Ok(Self::read_with_entry(tx, owner, 0)?.0)
    }

    /// Reads the tail and the fingerprint of entry `seq`, in one query.
    pub fn read_with_entry(
        tx: &mut Tx,
        owner: i64,
        seq: Seq,
    ) -> Result<(Self, Option<Fingerprint>)> {
        let (ends, (state, claims, recovered_at), newest, asked) = tx.one(
            "SELECT COALESCE(newest.seq, 0),
                    COALESCE((SELECT MAX(ticket) FROM intents), 0),
                    COALESCE((SELECT MAX(head) FROM heads), 0),
                    COALESCE((SELECT tree_size FROM heads ORDER BY head DESC LIMIT 1), 0),
                    COALESCE((SELECT value FROM marks WHERE name = 'standing'), 0),
                    COALESCE((SELECT value FROM marks WHERE name = 'claims'), 0),
                    (SELECT value FROM marks WHERE name = 'recovered at'),
                    newest.id, newest.time, asked.id, asked.time
             FROM (SELECT 1) AS one
             LEFT JOIN entries newest ON newest.seq = (SELECT MAX(seq) FROM entries)
             LEFT JOIN entries asked ON asked.seq = $1",
            &values![seq],
        )?;
        let fingerprint = |(id, time): (Option<Uuid>, Option<Time>)| id.zip(time);
        let ((seq, ticket, head, log_size), newest) = (ends, fingerprint(newest));
        let tail = Self { owner, seq, newest, ticket, head, log_size, state, claims, recovered_at };
        Ok((tail, fingerprint(asked)))
    }
}

/// Reads a number, and returns the one of `variants` that is stored as that number.
pub(crate) fn decode_enum<T: Copy, const N: usize>(
    row: &mut Row,
    variants: [T; N],
    number_of: fn(T) -> i64,
) -> Result<T> {
    let number: i64 = row.read()?;
    let variant = variants.into_iter().find(|variant| number_of(*variant) == number);
    variant.ok_or_else(|| Error::Damaged(format!("a column holds the unknown code {number}")))
}

/// Counts the bytes of a page.
#[derive(Default)]
pub(crate) struct PageBudget {
    bytes: u64,
    is_full: bool,
}

impl PageBudget {
    /// Adds an item of `bytes` if it fits. The first always does, and none after one that did not.
    pub fn try_add(&mut self, bytes: u64) -> bool {
        self.is_full |= self.bytes > 0 && self.bytes + bytes > PAGE_BYTES;
        self.bytes += bytes;
        !self.is_full
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }
}
