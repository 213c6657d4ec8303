//! The store's rules, as functions on a transaction. `schema.sql` has the tables.

pub mod chunks;
pub mod claims;
pub mod entries;
pub mod facts;
pub mod intents;
pub mod marks;
pub mod notes;
pub mod operations;
pub mod outbox;
pub mod owners;
pub mod quotas;
pub mod requests;
pub mod revocations;
pub mod search;

use crate::sql::Tx;
use crate::{Result, Standing};

/// Where each growing table ends. A transaction reads it once and keeps it up to date.
pub(crate) struct Tip {
    /// The owner that is writing.
    pub owner: i64,
    pub seq: u64,
    pub ticket: u64,
    pub head: u64,
    /// A size that the log has had.
    pub log_size: u64,
    pub standing: Standing,
}

impl Tip {
    pub fn read(tx: &mut Tx, owner: i64) -> Result<Self> {
        let (seq, ticket, head, log_size, standing) = tx.one(
            "SELECT COALESCE((SELECT MAX(seq) FROM entries), 0),
                    COALESCE((SELECT MAX(ticket) FROM intents), 0),
                    COALESCE((SELECT MAX(head) FROM heads), 0),
                    COALESCE((SELECT tree_size FROM heads ORDER BY head DESC LIMIT 1), 0),
                    COALESCE((SELECT value FROM marks WHERE name = 'standing'), 0)",
            &[],
        )?;
        Ok(Self { owner, seq, ticket, head, log_size, standing })
    }
}
