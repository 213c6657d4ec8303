//! Numbers the rows of `entries` and `intents`.
//!
//! SQLite has one writer at a time, which counts on from the last row. On Postgres the numbers come
//! from sequences, so that replicas need not take turns. There a number may be skipped, and a row may
//! be committed after one with a higher number.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use custody_sql::{Dialect, Error, Mode, Reply, Result, Tx, values};

/// This is longer than Postgres keeps the transaction of a replica that has vanished.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(20);
const SETTLE_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The numbers of rows that a transaction has added.
#[derive(Clone)]
pub(crate) enum Numbers {
    Counted(Range<u64>),
    /// The replies of the statements that added them, each in the order of its rows.
    Returned(Vec<Reply>),
}

impl Default for Numbers {
    fn default() -> Self {
        Self::Counted(0..0)
    }
}

impl Numbers {
    /// Numbers `count` rows after the one whose number `last` selects.
    pub fn count_on(tx: &mut Tx, last: &str, count: usize) -> Result<Range<u64>> {
        let first = tx.one::<Option<u64>>(last, &[])?.unwrap_or(0) + 1;
        Ok(first..first + count as u64)
    }

    /// The numbers in the order of the rows, once the transaction has committed.
    pub fn get(&self) -> Result<Vec<u64>> {
        match self {
            Self::Counted(range) => Ok(range.clone().collect()),
            Self::Returned(replies) => {
                Ok(replies.iter().map(Reply::all).collect::<Result<Vec<_>>>()?.concat())
            }
        }
    }

    /// The number of the last row, if there is one.
    pub fn last(&self) -> Result<Option<u64>> {
        Ok(self.get()?.pop())
    }
}

/// Returns the number that the query `newest` selects, once no row of `table` can still be committed
/// with that number or a lower one. The read-only `tx` then has a snapshot that shows them all.
pub(crate) fn settled(tx: &mut Tx, table: &str, newest: &str) -> Result<u64> {
    let newest = tx.one::<Option<u64>>(newest, &[])?.unwrap_or(0);
    if tx.dialect() == Dialect::Sqlite {
        return Ok(newest);
    }
    let (mut earlier, deadline) = (writers(tx, table)?, Instant::now() + SETTLE_TIMEOUT);
    while !earlier.is_empty() {
        if deadline <= Instant::now() {
            return Err(Error::Unavailable(format!(
                "a transaction that writes to {table} does not end; find it in pg_stat_activity"
            )));
        }
        std::thread::sleep(SETTLE_POLL_INTERVAL);
        earlier = &earlier & &writers(tx, table)?;
    }
    tx.restart(Mode::Snapshot).map(|()| newest)
}

/// A transaction locks a table in this mode before it takes a number for it, and until it ends.
fn writers(tx: &mut Tx, table: &str) -> Result<HashSet<String>> {
    let sql = "SELECT virtualtransaction FROM pg_locks
               WHERE relation = to_regclass($1) AND mode = 'RowExclusiveLock'";
    Ok(tx.all(sql, &values![table])?.into_iter().collect())
}

/// Makes the sequences continue after the rows that were copied into a store.
pub(crate) fn continue_after_copy(tx: &mut Tx) -> Result<()> {
    if tx.dialect() == Dialect::Postgres {
        tx.write("SELECT setval('entry_numbers', MAX(seq)) FROM entries", &[])?;
        tx.write("SELECT setval('intent_numbers', MAX(number)) FROM intents", &[])?;
    }
    Ok(())
}
