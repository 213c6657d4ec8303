//! Copies a store's rows into an empty store, for restores and moves.

use custody_sql::{Command, Mode, Tx, Value, values};

use crate::connect::Access;
use crate::session::Session;
use crate::tables::{metadata, numbers, search};
use crate::{Error, Location, Result, StoreState};

/// The tables that are copied. Those that the first release lacks come last.
pub(super) const TABLES: [&str; 21] = [
    "entries",
    "bodies",
    "proofs",
    "heads",
    "chunks",
    "outbox",
    "intents",
    "stated",
    "revoked_digests",
    "revoked_names",
    "facts",
    "spent",
    "requests",
    "operations",
    "budgets",
    "quotas",
    "marks",
    "shared_texts",
    "body_batches",
    "proof_batches",
    "history",
];
pub(super) const RELEASED_TABLES: &[&str] = TABLES.as_slice().split_at(17).0;

/// The tables that are built again from the others. The rest are about running processes, and are not
/// copied either: whoever opens the copy takes over the work in it.
const DERIVED_TABLES: [&str; 2] = ["mentions", "watermarks"];

/// The values of the columns that `table` has gained since the first release, for a row of that.
pub(super) fn added_columns(table: &str) -> Columns {
    match table {
        "intents" => vec![Value::Null; 2],
        "budgets" | "revoked_digests" => values![0_i64].into(),
        "quotas" => values![0_i64, Value::Null].into(),
        _ => Vec::new(),
    }
}

/// About how many bytes go into the target at a time.
const BATCH_BYTES: usize = 4 << 20;

pub(super) type Columns = Vec<Value<'static>>;

/// Gives `each` the rows of `table` that meet `condition`.
pub(super) fn rows(
    tx: &mut Tx,
    table: &str,
    condition: &str,
    mut each: impl FnMut(Columns) -> Result<()>,
) -> Result<()> {
    // The state of the source does not apply to the copy.
    let own = if table == "marks" { "name <> 'standing'" } else { "TRUE" };
    let sql = format!("SELECT * FROM {table} WHERE {own} AND {condition}");
    tx.for_each(&sql, &[], |row| each(row.into_columns()))
}

/// A store that is being filled. It cannot serve until that is finished, and may be begun again.
pub(super) struct Target {
    session: Session,
    table: &'static str,
    waiting: Vec<Columns>,
    bytes: usize,
}

impl Target {
    pub fn begin(location: &Location) -> Result<Self> {
        let mut session = Session::new(location, Access::Write);
        session.transact(Mode::Exclusive, |tx| {
            if metadata::state(tx)? != StoreState::Filling && search::newest(tx)? > 0 {
                let problem = "it holds evidence already; choose an empty place, or move that away";
                return Err(Error::Unusable(problem.into()).at(location));
            }
            for table in TABLES.into_iter().chain(DERIVED_TABLES) {
                tx.write(&format!("DELETE FROM {table}"), &[])?;
            }
            Ok(metadata::set_state(tx, StoreState::Filling)?)
        })?;
        Ok(Self { session, table: TABLES[0], waiting: Vec::new(), bytes: 0 })
    }

    pub fn add(&mut self, table: &'static str, row: Columns) -> Result<()> {
        if table != self.table || self.bytes >= BATCH_BYTES {
            self.flush()?;
        }
        self.table = table;
        self.bytes += row.iter().map(|value| size_of::<Value<'_>>() + value.size()).sum::<usize>();
        self.waiting.push(row);
        Ok(())
    }

    /// Returns how many entries the store now has.
    pub fn finish(mut self, state: StoreState) -> Result<u64> {
        self.flush()?;
        self.session.transact(Mode::Exclusive, |tx| {
            numbers::continue_after_copy(tx)?;
            metadata::set_state(tx, state)?;
            tx.one("SELECT COUNT(*) FROM entries", &[])
        })
    }

    fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.waiting);
        self.bytes = 0;
        let Some(first) = rows.first() else { return Ok(()) };
        if rows.iter().any(|row| row.len() != first.len()) {
            return Err(Error::Damaged(format!("the rows of {} differ in length", self.table)));
        }
        let insert = Command::rows(format!("INSERT INTO {} VALUES {{rows}}", self.table), rows);
        self.session.transact(Mode::Unsynced, |tx| tx.queue(insert)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_table_is_left_behind() {
        let migrations = crate::connect::SCHEMA.migrations.iter();
        let created = migrations.flat_map(|step| step.sqlite.split("CREATE TABLE ").skip(1));
        let names = created.filter_map(|rest| rest.split(' ').next());
        let left: Vec<_> = names.filter(|name| !TABLES.contains(name)).collect();
        assert_eq!(
            left,
            [&["owners", "notes", "sessions"][..], &DERIVED_TABLES, &["fences", "catalogs"]]
                .concat()
        );
    }
}
