//! Single numbers about the store as a whole.

use custody_sql::{Decode, Result, Tx, Value, values};

use crate::Standing;

/// The [`Standing`], unless it is `Serving`.
const STANDING: &str = "standing";
/// A size of the log up to which leaves are not missed, though the store may have no proof of them.
pub(crate) const LOG_FLOOR: &str = "log floor";
/// The last recovery. Approvals from before it may have been spent.
pub(crate) const RECOVERED_AT: &str = "recovered at";
/// How many commits have spent an approval or a budget. Those add no entry whose loss would show.
pub(crate) const CLAIMS: &str = "claims";
/// A time in the day whose spending is not known.
pub(crate) const BUDGETS_CLOSED_AT: &str = "budgets closed at";
/// Followed by a bucket's URL: the last entry that has been archived there.
pub(crate) const ARCHIVED: &str = "archived to ";

pub(crate) fn get<T: Decode>(tx: &mut Tx, name: &str) -> Result<Option<T>> {
    tx.optional("SELECT value FROM marks WHERE name = $1", &values![name])
}

pub(crate) fn set<'a>(tx: &mut Tx, name: &'a str, value: impl Into<Value<'a>>) -> Result<()> {
    let sql = "INSERT INTO marks VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
    tx.execute(sql, &[name.into(), value.into()]).map(drop)
}

/// Sets a mark unless it is higher already.
pub(crate) fn raise(tx: &mut Tx, name: &str, value: u64) -> Result<()> {
    let highest = get(tx, name)?.unwrap_or(0).max(value);
    set(tx, name, highest)
}

pub(crate) fn standing(tx: &mut Tx) -> Result<Standing> {
    Ok(get(tx, STANDING)?.unwrap_or_default())
}

pub(crate) fn set_standing(tx: &mut Tx, standing: Standing) -> Result<()> {
    set(tx, STANDING, standing as i64)
}

/// How much of the log the store knows of.
pub(crate) fn known_log_size(tx: &mut Tx) -> Result<u64> {
    let proven: u64 = tx.one("SELECT COALESCE(MAX(leaf_index) + 1, 0) FROM proofs", &[])?;
    Ok(proven.max(get(tx, LOG_FLOOR)?.unwrap_or(0)))
}
