//! The queries on each table, as functions on a transaction. The tables are defined in
//! `migrations/`.
//!
//! On Postgres, replicas write at the same time. So a function first reads, without locking anything,
//! and then queues writes that require what it has read to be true still. If it is not, the
//! transaction fails as a whole, and the writer runs the function again.

pub mod bodies;
pub mod budgets;
pub mod catalogs;
pub mod chunks;
pub mod claims;
pub mod entries;
pub mod facts;
pub mod fences;
pub mod history;
pub mod intents;
pub mod loader;
pub mod mentions;
pub mod metadata;
pub mod notes;
pub mod numbers;
pub mod offers;
pub mod operations;
pub mod outbox;
pub mod owners;
pub mod proofs;
pub mod quotas;
pub mod requests;
pub mod revocations;
pub mod search;
pub mod secrets;
pub mod sessions;
pub mod watermarks;

use custody_evidence::Time;
use custody_sql::{Error, Result, Row};
use uuid::Uuid;

use self::numbers::Numbers;
use crate::packing::Packer;

/// A page of entries or of intents holds at most this many bytes, unless it is a single larger one.
pub(crate) const PAGE_BYTES: u64 = 4 << 20;

/// The tables that a store has. A store that is only read is not migrated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Those of the first release.
    Released,
    Current,
}

/// What a process needs to add intents, entries and proofs.
#[derive(Default)]
pub(crate) struct Appender {
    pub owner: i64,
    /// A size that the log has had.
    pub log_size: u64,
    pub packer: Packer,
    /// The numbers of the last entries that the open transaction adds, and the last one's id and time.
    pub last_entry: Option<(Numbers, Uuid, Time)>,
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

    /// Takes nothing more.
    pub fn fill(&mut self) {
        self.is_full = true;
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }
}
