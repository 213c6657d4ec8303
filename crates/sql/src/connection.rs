//! The interface of a blocking connection to either database.

use std::ops::ControlFlow;

use crate::{Decode, Error, Result, Row, Value};

/// The kind of database, for the few statements that differ between the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// SQLite.
    Sqlite,
    /// Postgres.
    Postgres,
}

/// The isolation and durability of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It only reads, sees one snapshot throughout, and blocks no writer.
    Snapshot,
    /// It may be lost in a power cut, unless a synced transaction has followed it.
    Unsynced,
    /// It is on disk when its commit returns.
    Synced,
    /// It is synced, and on SQLite the data that it deletes is also overwritten in the files.
    SecureDelete,
}

/// A blocking connection. Dropping it rolls back its open transaction.
pub trait Connection: Send {
    /// The kind of database at the other end.
    fn dialect(&self) -> Dialect;

    /// Begins a transaction.
    fn begin(&mut self, mode: Mode) -> Result<()>;

    /// Commits the open transaction.
    fn commit(&mut self) -> Result<()>;

    /// Runs any number of statements that have no parameters.
    fn execute_script(&mut self, sql: &str) -> Result<()>;

    /// Runs a statement once for each of `rows`, and returns how many rows each run changed.
    fn execute_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<Vec<u64>>;

    /// Runs a query, and passes each row to `visit` until that breaks.
    fn scan(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        visit: &mut dyn FnMut(Row) -> ControlFlow<()>,
    ) -> Result<()>;

    /// Whether the connection has read a large row, and keeps a buffer of that size until it closes.
    fn has_large_buffers(&self) -> bool {
        false
    }

    /// Whether the server is known to have hung up, or the file to have been replaced.
    fn is_closed(&mut self) -> bool;
}

/// A connection, which in most uses has an open transaction.
pub type Tx = dyn Connection;

impl dyn Connection {
    /// Commits, and begins another transaction.
    pub fn restart(&mut self, mode: Mode) -> Result<()> {
        self.commit()?;
        self.begin(mode)
    }

    /// Runs a statement and returns how many rows it changed.
    pub fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        Ok(self.execute_each(sql, &[params])?.iter().sum())
    }

    /// Runs a statement for each of `rows`, without waiting for the server in between.
    pub fn execute_all<'a, R: AsRef<[Value<'a>]>>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<Vec<u64>> {
        let rows: Vec<_> = rows.into_iter().collect();
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        self.execute_each(sql, &rows.iter().map(R::as_ref).collect::<Vec<_>>())
    }

    /// Runs a query, and passes each row to `visit` until that fails.
    pub fn for_each<E: From<Error>>(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        mut visit: impl FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut outcome = Ok(());
        self.scan(sql, params, &mut |row| {
            outcome = visit(row);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome
    }

    /// Returns every row of a query.
    pub fn all<T: Decode>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each(sql, params, |mut row| row.read().map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// Returns the row of a query that has at most one.
    pub fn optional<T: Decode>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Option<T>> {
        Ok(self.all(sql, params)?.pop())
    }

    /// Returns the row of a query that has exactly one.
    pub fn one<T: Decode>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<T> {
        self.optional(sql, params)?.ok_or_else(|| Error::Damaged("a row is missing".to_owned()))
    }
}
