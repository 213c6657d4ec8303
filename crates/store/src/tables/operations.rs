//! Stores financial operations, which count against their budgets until they are known to have failed.

use std::time::Duration;

use custody_evidence::operation::{self, BudgetPeriod, Status};
use custody_evidence::receipt::Summary;
use custody_evidence::{Digest, Time};
use custody_sql::{Decode, Result, Row, Tx, values};
use uuid::Uuid;

use super::entries::{self, NewEntry};
use super::{Tail, metadata};
use crate::{ClaimError, Operation, Reservation, Seq};

/// How many operations one replica takes at a time.
const MAX_TAKEN: usize = 16;

const SELECT: &str =
    "SELECT key, binding, receipt, time, outcome, settled_by, sealed FROM operations";
const OPEN_IN_PERIOD: &str = "outcome IS NULL AND time BETWEEN $1 AND $2";

impl Decode for Operation {
    fn decode(row: &mut Row) -> Result<Self> {
        let ((key, binding, receipt, time), outcome, settled_by, sealed) = row.read()?;
        Ok(Self { key, binding, receipt, time, outcome, settled_by, sealed })
    }
}

fn budget_key(BudgetPeriod { id, currency, period }: &BudgetPeriod) -> String {
    format!("{period} {currency} {id}")
}

pub(crate) fn get(tx: &mut Tx, key: &Digest) -> Result<Option<Operation>> {
    tx.optional(&format!("{SELECT} WHERE key = $1"), &values![key])
}

pub(crate) fn of(tx: &mut Tx, receipt: &Uuid) -> Result<Option<Operation>> {
    tx.optional(&format!("{SELECT} WHERE receipt = $1"), &values![receipt])
}

pub(crate) fn open(tx: &mut Tx, (from, to): (Time, Time), limit: usize) -> Result<Vec<Operation>> {
    let sql = format!("{SELECT} WHERE {OPEN_IN_PERIOD} ORDER BY time LIMIT $3");
    tx.all(&sql, &values![from, to, limit])
}

pub(crate) fn take(
    tx: &mut Tx,
    (from, to): (Time, Time),
    pause: Duration,
) -> Result<Vec<Operation>> {
    let now = Time::now();
    let sql = format!(
        "{SELECT} WHERE {OPEN_IN_PERIOD} AND taken <= $3 AND taken + (taken - time) / 4 <= $4
         ORDER BY time LIMIT $5"
    );
    let due: Vec<Operation> = tx.all(&sql, &values![from, to, now.minus(pause), now, MAX_TAKEN])?;
    let rows = due.iter().map(|operation| values![&operation.key, now]);
    tx.execute_all("UPDATE operations SET taken = $2 WHERE key = $1", rows)?;
    Ok(due)
}

/// Returns why a reservation cannot be made, if it cannot.
pub(crate) fn check(tx: &mut Tx, new: &Reservation) -> Result<Option<ClaimError>> {
    if let Some(existing) = get(tx, &new.key)? {
        return Ok(Some(ClaimError::Exists(Box::new(existing))));
    }
    let select = "SELECT used FROM budgets WHERE budget = $1";
    let used: i64 = tx.optional(select, &values![budget_key(&new.budget)])?.unwrap_or(0);
    let fits = used.checked_add(new.amount).is_some_and(|total| total <= new.limit);
    let closed = metadata::get(tx, metadata::BUDGETS_CLOSED_AT)?.map(operation::period);
    Ok((!fits || closed.as_ref() == Some(&new.budget.period)).then_some(ClaimError::OverBudget))
}

pub(crate) fn reserve(tx: &mut Tx, call: &Summary, new: &Reservation) -> Result<()> {
    let Reservation { key, binding, amount, is_forgotten_unsent, sealed, .. } = new;
    let budget_key = budget_key(&new.budget);
    tx.execute(
        "INSERT INTO operations VALUES ($1, $2, $3, $4, $5, $6, $7, $4, NULL, NULL, NULL, NULL, $8)",
        &values![key, binding, &call.id, call.time, &budget_key, *amount, *is_forgotten_unsent, sealed],
    )?;
    tx.execute(
        "INSERT INTO budgets VALUES ($1, $2)
         ON CONFLICT (budget) DO UPDATE SET used = budgets.used + $2",
        &values![budget_key, *amount],
    )?;
    Ok(())
}

/// Fails the operation, if there is one, of a call that was never sent.
pub(crate) fn cancel(tx: &mut Tx, receipt: &Uuid) -> Result<()> {
    let Some(Operation { key, .. }) = of(tx, receipt)? else { return Ok(()) };
    end(tx, &key, Status::Failed)?;
    tx.execute(
        "DELETE FROM operations WHERE key = $1 AND is_forgotten_unsent = 1",
        &values![&key],
    )?;
    Ok(())
}

/// Returns the receipt's number, also if an earlier attempt has stored this very receipt.
pub(crate) fn settle(
    tx: &mut Tx,
    tail: &mut Tail,
    (key, status): (Digest, Status),
    receipt: &NewEntry,
) -> Result<Option<Seq>> {
    let id = &receipt.summary.id;
    let changed = tx.execute(
        "UPDATE operations SET settled_by = $2, settlement_seq = $3, settlement = $4
         WHERE key = $1 AND outcome IS NULL AND settled_by IS NULL",
        &values![&key, id, tail.seq + 1, status.as_str()],
    )?;
    if changed == 1 {
        return entries::append(tx, tail, &[receipt]).map(Some);
    }
    let earlier = "SELECT settlement_seq FROM operations WHERE key = $1 AND settled_by = $2";
    tx.optional(earlier, &values![&key, id])
}

pub(crate) fn close(tx: &mut Tx, key: &Digest) -> Result<()> {
    let logged =
        "SELECT settlement FROM operations JOIN proofs ON seq = settlement_seq WHERE key = $1";
    tx.optional(logged, &values![key])?.map_or(Ok(()), |status| end(tx, key, status))
}

fn end(tx: &mut Tx, key: &Digest, status: Status) -> Result<()> {
    let ended: Option<(String, i64)> = tx.optional(
        "UPDATE operations SET outcome = $2 WHERE key = $1 AND outcome IS NULL
         RETURNING budget, amount",
        &values![key, status.as_str()],
    )?;
    if let Some((budget, amount)) = ended.filter(|_| status == Status::Failed) {
        tx.execute(
            "UPDATE budgets SET used = used - $2 WHERE budget = $1",
            &values![budget, amount],
        )?;
    }
    Ok(())
}
