//! The interface of a blocking connection to either database.

use std::ops::ControlFlow;

use crate::{Command, Decode, Error, Reply, Result, Row, Value};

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
    /// It is synced, and no other write transaction runs beside it. On SQLite none ever does.
    Exclusive,
}

/// A blocking connection. Dropping it rolls back its open transaction.
///
/// A transaction reads at once, and queues its writes. Postgres gets those together with the commit,
/// so no row stays locked while this process thinks or is out of reach. A write that depends on what
/// was read is made [required](Command::required), and the transaction is tried again if it fails.
pub trait Connection: Send {
    /// The kind of database at the other end.
    fn dialect(&self) -> Dialect;

    /// Begins a transaction.
    fn begin(&mut self, mode: Mode) -> Result<()>;

    /// Has `command` run before the commit, after those that were queued earlier. A query that is
    /// run meanwhile may or may not see its effects.
    fn queue(&mut self, command: Command<'_>) -> Result<Reply>;

    /// Queues a wait for the lock `name`, which is then held until the transaction ends.
    fn lock(&mut self, name: &str) -> Result<()>;

    /// Runs what is queued, and leaves the transaction open.
    fn flush(&mut self) -> Result<()>;

    /// Runs what is queued, and commits the open transaction if there is one.
    fn commit(&mut self) -> Result<()>;

    /// Rolls back the open transaction if there is one.
    fn roll_back(&mut self) -> Result<()>;

    /// Runs any number of statements that have no parameters.
    fn execute_script(&mut self, sql: &str) -> Result<()>;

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

    /// Queues a statement that has one row of parameters.
    pub fn write(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Reply> {
        self.queue(Command::one(sql, params.iter().cloned()))
    }

    /// Queues a statement that must select or change exactly one row. See [`Command::required`].
    pub fn require(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        self.queue(Command::one(sql, params.iter().cloned()).required()).map(drop)
    }

    /// Returns the rows of a query for any number of keys. See [`Command::matching`].
    pub fn find<'a, T: Decode, R: IntoIterator<Item = Value<'a>>>(
        &mut self,
        sql: &'a str,
        columns: &'static [&'static str],
        keys: impl IntoIterator<Item = R>,
    ) -> Result<Vec<T>> {
        let (command, mut rows) = (Command::matching(sql, columns, keys), Vec::new());
        for (params, count) in command.runs(self.dialect()) {
            rows.extend(self.all(&command.text(count), params)?);
        }
        Ok(rows)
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
        self.optional(sql, params)?.ok_or_else(Error::missing_row)
    }
}
