//! Stores financial operations, which count against their budgets until they are known to have failed.

use std::time::Duration;

use custody_evidence::operation::Status;
use custody_evidence::receipt::Summary;
use custody_evidence::{Digest, Time};
use custody_sql::{Decode, Result, Row, Tx, values};
use uuid::Uuid;

use super::entries::{self, NewEntry};
use super::numbers::Numbers;
use super::{Appender, budgets, proofs, search};
use crate::{Kind, Operation, Reservation};

/// How many operations one replica takes at a time.
const MAX_TAKEN: usize = 16;

const COLUMNS: &str = "key, binding, receipt, time, outcome, settled_by, sealed";
const OPEN_IN_PERIOD: &str = "outcome IS NULL AND time BETWEEN $1 AND $2";

impl Decode for Operation {
    fn decode(row: &mut Row) -> Result<Self> {
        let ((key, binding, receipt, time), outcome, settled_by, sealed) = row.read()?;
        Ok(Self { key, binding, receipt, time, outcome, settled_by, sealed })
    }
}

pub(crate) fn get(tx: &mut Tx, key: &Digest) -> Result<Option<Operation>> {
    tx.optional(&format!("SELECT {COLUMNS} FROM operations WHERE key = $1"), &values![key])
}

pub(crate) fn of(tx: &mut Tx, receipt: &Uuid) -> Result<Option<Operation>> {
    tx.optional(&format!("SELECT {COLUMNS} FROM operations WHERE receipt = $1"), &values![receipt])
}

/// The budget of the operation that was begun by the call with this `receipt`.
pub(crate) fn budget_of(tx: &mut Tx, receipt: &Uuid) -> Result<Option<String>> {
    tx.optional("SELECT budget FROM operations WHERE receipt = $1", &values![receipt])
}

pub(crate) fn open(tx: &mut Tx, (from, to): (Time, Time), limit: usize) -> Result<Vec<Operation>> {
    let sql =
        format!("SELECT {COLUMNS} FROM operations WHERE {OPEN_IN_PERIOD} ORDER BY time LIMIT $3");
    tx.all(&sql, &values![from, to, limit])
}

pub(crate) fn take(
    tx: &mut Tx,
    (from, to): (Time, Time),
    pause: Duration,
) -> Result<Vec<Operation>> {
    let now = Time::now();
    let is_due = "taken <= $3 AND taken + (taken - time) / 4 <= $4";
    // The condition is repeated for a row that another replica takes at the same moment.
    let sql = format!(
        "UPDATE operations SET taken = $4 WHERE {is_due} AND key IN
             (SELECT key FROM operations WHERE {OPEN_IN_PERIOD} AND {is_due} ORDER BY time LIMIT $5)
         RETURNING {COLUMNS}"
    );
    let taken = tx.write(&sql, &values![from, to, now.minus(pause), now, MAX_TAKEN])?;
    tx.commit()?;
    let mut due: Vec<Operation> = taken.all()?;
    due.sort_by_key(|operation| operation.time);
    Ok(due)
}

/// Adds an operation, and requires that it is new and fits its budget, which has been locked.
pub(crate) fn reserve(tx: &mut Tx, call: &Summary, new: &Reservation) -> Result<()> {
    let Reservation { key, binding, amount, is_forgotten_unsent, sealed, .. } = new;
    let budget = budgets::key(&new.budget);
    tx.require(
        "INSERT INTO operations VALUES ($1, $2, $3, $4, $5, $6, $7, $4, NULL, NULL, NULL, NULL, $8)
         ON CONFLICT DO NOTHING",
        &values![key, binding, &call.id, call.time, &budget, *amount, *is_forgotten_unsent, sealed],
    )?;
    budgets::add(tx, &budget, *amount, new.limit - amount)
}

/// Fails the operation, if there is one, of a call that was never sent.
pub(crate) fn cancel(tx: &mut Tx, receipt: &Uuid) -> Result<()> {
    let Some(Operation { key, .. }) = of(tx, receipt)? else { return Ok(()) };
    end(tx, &key, Status::Failed)?;
    let forget = "DELETE FROM operations WHERE key = $1 AND is_forgotten_unsent = 1";
    tx.write(forget, &values![&key]).map(drop)
}

/// Gives the receipt's number, also if an earlier attempt has stored this very receipt.
pub(crate) fn settle(
    tx: &mut Tx,
    appender: &mut Appender,
    (key, status): (Digest, Status),
    receipt: &NewEntry,
) -> Result<Numbers> {
    let id = receipt.summary.id;
    match get(tx, &key)? {
        Some(Operation { outcome: None, settled_by: None, .. }) => {}
        Some(Operation { settled_by, .. }) if settled_by == Some(id) => {
            let seq = search::seq_of(tx, Kind::Receipt, id)?;
            return Ok(seq.map_or_else(Numbers::default, |seq| Numbers::Counted(seq..seq + 1)));
        }
        _ => return Ok(Numbers::default()),
    }
    tx.require(
        "UPDATE operations SET settled_by = $2, settlement = $3
         WHERE key = $1 AND outcome IS NULL AND settled_by IS NULL",
        &values![&key, &id, status.as_str()],
    )?;
    entries::append(tx, appender, &[receipt])
}

pub(crate) fn close(tx: &mut Tx, key: &Digest) -> Result<()> {
    let select = "SELECT settled_by, settlement FROM operations
                  WHERE key = $1 AND outcome IS NULL AND settled_by IS NOT NULL";
    if let Some((receipt, status)) = tx.optional(select, &values![key])?
        && let Some(seq) = search::seq_of(tx, Kind::Receipt, receipt)?
        && proofs::exists(tx, seq)?
    {
        end(tx, key, status)?;
    }
    Ok(())
}

fn end(tx: &mut Tx, key: &Digest, status: Status) -> Result<()> {
    let select = "SELECT budget, amount FROM operations WHERE key = $1 AND outcome IS NULL";
    let Some((budget, amount)) = tx.optional::<(String, i64)>(select, &values![key])? else {
        return Ok(());
    };
    if status == Status::Failed {
        budgets::lock(tx, &budget)?;
        budgets::add(tx, &budget, -amount, i64::MAX)?;
    }
    let update = "UPDATE operations SET outcome = $2 WHERE key = $1 AND outcome IS NULL";
    tx.require(update, &values![key, status.as_str()])
}
