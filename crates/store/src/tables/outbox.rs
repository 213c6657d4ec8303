//! Tracks the entries that are not in the log yet, and the owner that is to append each.

use std::collections::{HashMap, HashSet};

use custody_evidence::Time;
use custody_sql::{Result, Tx, values};

use super::entries::NewEntry;
use super::loader::EntryLoader;
use crate::{Entry, Seq, Unlogged};

/// Those of `seqs` that are in the outbox.
pub(crate) fn among(tx: &mut Tx, seqs: impl Iterator<Item = Seq>) -> Result<HashSet<Seq>> {
    let keys = seqs.map(|seq| values![seq]);
    Ok(tx.find("SELECT seq FROM outbox WHERE {keys}", &["seq"], keys)?.into_iter().collect())
}

/// Makes `owner` responsible for the entries that have no owner.
pub(crate) fn adopt(tx: &mut Tx, owner: i64) -> Result<()> {
    let select =
        "SELECT DISTINCT owner FROM live_outbox WHERE owner NOT IN (SELECT id FROM owners)";
    for former in tx.all::<i64>(select, &[])? {
        let update = "UPDATE outbox SET owner = $1
                      WHERE owner = $2 AND seq IN (SELECT seq FROM live_outbox WHERE owner = $2)";
        tx.write(update, &values![owner, former])?;
    }
    Ok(())
}

pub(crate) fn of(tx: &mut Tx, owner: i64, after: Seq, limit: usize) -> Result<Vec<Unlogged>> {
    // Asking for one row more shows whether any follow.
    let params = values![owner, after, limit.saturating_add(1)];
    let mine = "FROM live_outbox WHERE owner = $1 AND seq > $2 ORDER BY seq LIMIT $3";
    let rows: Vec<(Seq, u64)> = tx.all(&format!("SELECT seq, log_size {mine}"), &params)?;
    let Some((last, _)) = rows.last().copied() else { return Ok(Vec::new()) };
    let mut loader = EntryLoader::default();
    let clause = format!("WHERE e.seq IN (SELECT seq {mine}) ORDER BY e.seq");
    loader.add(tx, &clause, &params, limit)?;
    let log_sizes: HashMap<_, _> = rows.into_iter().collect();
    let unlogged = |entry: Entry| Unlogged {
        log_size: log_sizes[&entry.seq],
        is_last: entry.seq == last,
        entry,
    };
    Ok(loader.entries.into_iter().map(unlogged).collect())
}

/// The time of the first entry that has no proof.
pub(crate) fn oldest(tx: &mut Tx) -> Result<Option<Time>> {
    tx.optional("SELECT time FROM entries WHERE seq = (SELECT MIN(seq) FROM live_outbox)", &[])
}

pub(crate) fn contains(tx: &mut Tx, entry: &NewEntry) -> Result<bool> {
    let select = "SELECT seq FROM entries WHERE seq IN (SELECT seq FROM live_outbox) AND id = $1 AND time = $2";
    for seq in tx.all(select, &values![&entry.summary.id, entry.summary.time])? {
        if entry.is_stored_at(tx, seq)? {
            return Ok(true);
        }
    }
    Ok(false)
}
