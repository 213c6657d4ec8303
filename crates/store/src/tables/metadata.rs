//! Named numbers that describe the store as a whole. They are in the table `marks`.

use custody_sql::{Decode, Result, Tx, Value, values};

use crate::StoreState;

/// The [`StoreState`]. A store without this row is serving.
const STATE: &str = "standing";
/// The leaves below this index do not count as lost, even if the store has no proof of them.
pub(crate) const LOG_FLOOR: &str = "log floor";
/// The time of the last recovery. Approvals from before it may have been spent.
pub(crate) const RECOVERED_AT: &str = "recovered at";
/// The highest number of an entry that has been pruned.
pub(crate) const PRUNED_UP_TO: &str = "pruned up to";
/// A time in a day whose spending is unknown, so that its budgets count as used up.
pub(crate) const BUDGETS_CLOSED_AT: &str = "budgets closed at";
/// This prefix and a bucket's URL name the last entry that has been archived there.
pub(crate) const ARCHIVED: &str = "archived to ";

pub(crate) fn get<T: Decode>(tx: &mut Tx, name: &str) -> Result<Option<T>> {
    tx.optional("SELECT value FROM marks WHERE name = $1", &values![name])
}

pub(crate) fn set<'a>(tx: &mut Tx, name: &'a str, value: impl Into<Value<'a>>) -> Result<()> {
    let sql = "INSERT INTO marks VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
    tx.write(sql, &[name.into(), value.into()]).map(drop)
}

/// Sets a number unless it is higher already.
pub(crate) fn raise(tx: &mut Tx, name: &str, value: u64) -> Result<()> {
    let sql = "INSERT INTO marks VALUES ($1, $2)
               ON CONFLICT (name) DO UPDATE SET value = $2 WHERE marks.value < $2";
    tx.write(sql, &values![name, value]).map(drop)
}

/// The rest of each name that starts with `prefix`, in the order of their values.
pub(crate) fn names_after(tx: &mut Tx, prefix: &str) -> Result<Vec<String>> {
    let sql = "SELECT name FROM marks WHERE name LIKE $1 ORDER BY value";
    let names: Vec<String> = tx.all(sql, &values![format!("{prefix}%")])?;
    Ok(names.iter().filter_map(|name| Some(name.strip_prefix(prefix)?.to_owned())).collect())
}

pub(crate) fn state(tx: &mut Tx) -> Result<StoreState> {
    Ok(get(tx, STATE)?.unwrap_or_default())
}

pub(crate) fn set_state(tx: &mut Tx, state: StoreState) -> Result<()> {
    set(tx, STATE, state as i64)
}

/// Changes the state, and requires that no other process has done so since it was `from`.
pub(crate) fn change_state(tx: &mut Tx, from: StoreState, to: StoreState) -> Result<()> {
    let sql = "INSERT INTO marks VALUES ($1, $3)
               ON CONFLICT (name) DO UPDATE SET value = $3 WHERE marks.value = $2";
    tx.require(sql, &values![STATE, from as i64, to as i64])
}

/// The size of the log as far as the store knows it.
pub(crate) fn known_log_size(tx: &mut Tx) -> Result<u64> {
    let select = "SELECT COALESCE(MAX(leaf_index) + 1, 0),
                  COALESCE((SELECT value FROM marks WHERE name = $1), 0) FROM proofs";
    let (proven, floor): (u64, u64) = tx.one(select, &values![LOG_FLOOR])?;
    Ok(proven.max(floor))
}
