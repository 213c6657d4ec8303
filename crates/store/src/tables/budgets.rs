//! Counts the amounts of financial operations, in one row for each budget, currency and day.

use custody_evidence::Time;
use custody_evidence::operation::{self, BudgetPeriod};
use custody_sql::{Result, Tx, values};

use super::metadata;
use crate::Reservation;

const LATEST: &str =
    "budget = $1 AND version = (SELECT MAX(version) FROM budgets WHERE budget = $1)";

pub(crate) fn key(BudgetPeriod { id, currency, period }: &BudgetPeriod) -> String {
    format!("{period} {currency} {id}")
}

/// What would be left of its budget after a reservation. `None` if that does not fit.
pub(crate) fn left_after(tx: &mut Tx, new: &Reservation) -> Result<Option<i64>> {
    let select = format!(
        "SELECT (SELECT used FROM budgets WHERE {LATEST}), (SELECT value FROM marks WHERE name = $2)"
    );
    let (used, closed_at): (Option<i64>, Option<Time>) =
        tx.one(&select, &values![key(&new.budget), metadata::BUDGETS_CLOSED_AT])?;
    let is_open = closed_at.map(operation::period).as_ref() != Some(&new.budget.period);
    let total = used.unwrap_or(0).checked_add(new.amount);
    Ok(total.filter(|total| is_open && *total <= new.limit).map(|total| new.limit - total))
}

pub(crate) fn lock(tx: &mut Tx, budget: &str) -> Result<()> {
    tx.lock(&format!("budget {budget}"))
}

/// Adds `amount` to a budget that has been [locked](lock), and requires that no more than `max_used`
/// of it was used before.
pub(crate) fn add(tx: &mut Tx, budget: &str, amount: i64, max_used: i64) -> Result<()> {
    tx.write(
        "INSERT INTO budgets SELECT $1, 0, 0
         WHERE (SELECT MAX(version) FROM budgets WHERE budget = $1) IS NULL",
        &values![budget],
    )?;
    let update = format!(
        "UPDATE budgets SET version = version + 1, used = used + $2 WHERE {LATEST} AND used <= $3"
    );
    tx.require(&update, &values![budget, amount, max_used])
}
