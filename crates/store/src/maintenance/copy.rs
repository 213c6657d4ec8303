//! Copies a store's rows into an empty store, for restores and moves.

use custody_sql::{Mode, Tx, Value, placeholders};

use crate::connect::Access;
use crate::session::Session;
use crate::tables::{metadata, search};
use crate::{Error, Location, Result, StoreState};

/// Every table but `owners`, `notes` and `sessions`, which are about running processes: whoever opens
/// the copy takes over the work in it.
pub(super) const TABLES: [&str; 17] = [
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
];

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
        session.transact(Mode::Synced, |tx| {
            if metadata::state(tx)? != StoreState::Filling && search::newest(tx)? > 0 {
                let problem = "it holds evidence already; choose an empty place, or move that away";
                return Err(Error::Unusable(problem.into()).at(location));
            }
            for table in TABLES {
                tx.execute(&format!("DELETE FROM {table}"), &[])?;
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
        self.session.transact(Mode::Synced, |tx| {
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
        let sql = format!("INSERT INTO {} VALUES ({})", self.table, placeholders(first.len()));
        self.session.transact(Mode::Unsynced, |tx| tx.execute_all(&sql, rows)).map(drop)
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
        assert_eq!(left, ["owners", "notes", "sessions"]);
    }
}
