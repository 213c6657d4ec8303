//! The little of SQL that both databases speak alike, so that each rule is written once.
//!
//! Statements number their parameters `?1`, `?2`. Write transactions take turns in both databases,
//! so a rule may read, decide and write without a thought for races. Everything here blocks.

mod postgres;
mod sqlite;
mod value;

use std::ops::ControlFlow;

pub(crate) use postgres::Postgres;
pub(crate) use sqlite::{FILE, Sqlite};
pub(crate) use value::{Decode, Row, Value, values};

use crate::{Error, Location, Result};

/// The steps that make the tables, in SQLite's spelling. Steps are only ever added at the end.
pub(crate) const SCHEMA: [&str; 2] =
    [include_str!("../tables/schema.sql"), include_str!("../tables/sessions.sql")];

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Reading a store that exists.
    Read,
    /// Writing, after making the store or bringing it up to date.
    Write,
    /// Writing again, after the connection was lost. A store that is gone is not made anew.
    Resume,
}

/// What a transaction promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It sees one state throughout, and holds up no writer.
    Snapshot,
    /// It may be lost in a power cut, unless a synced one has followed it.
    Unsynced,
    /// It is on disk when it has been committed.
    Synced,
    /// It is synced, and what it deletes is also wiped from the files, where the database can.
    Wiping,
}

/// A connection to either database.
pub(crate) trait Connection: Send {
    fn begin(&mut self, mode: Mode) -> Result<()>;

    fn commit(&mut self) -> Result<()>;

    /// Runs a statement once for each of `rows`, and returns how many rows each run changed.
    fn execute_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<Vec<u64>>;

    /// Runs a query and hands over its rows until `each` has had enough.
    fn scan(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(Row) -> Result<ControlFlow<()>>,
    ) -> Result<()>;

    /// The bytes in the database's own files that new rows can take.
    fn spare_bytes(&mut self) -> Result<u64> {
        Ok(0)
    }

    /// Whether it has read a large row, and keeps a buffer of that size for as long as it is open.
    fn has_large_buffers(&self) -> bool {
        false
    }

    /// Whether the server is known to have hung up, or the file to have been replaced.
    fn is_closed(&mut self) -> bool;
}

/// A connection inside a transaction.
pub(crate) type Tx = dyn Connection;

impl Tx {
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

    pub fn all<T: Decode>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.scan(sql, params, &mut |mut row| {
            found.push(row.read()?);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(found)
    }

    pub fn optional<T: Decode>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Option<T>> {
        Ok(self.all(sql, params)?.pop())
    }

    pub fn one<T: Decode>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<T> {
        self.optional(sql, params)?.ok_or_else(|| Error::Damaged("a row is missing".to_owned()))
    }
}

/// A connection that is opened when it is needed, and again after any failure.
pub(crate) struct Session {
    location: Location,
    access: Access,
    connection: Option<Box<dyn Connection>>,
    /// Whether [`Session::transact_noting_reconnection`] has yet to tell of a new connection.
    has_reconnected: bool,
}

impl Session {
    pub fn new(location: &Location, access: Access) -> Self {
        Self { location: location.clone(), access, connection: None, has_reconnected: false }
    }

    /// Runs `work` in a transaction. If it fails the connection is dropped, which rolls it back.
    pub fn transact<T>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.begin(mode)?;
        let outcome = work(connection.as_mut())?;
        self.commit(connection).map(|()| outcome)
    }

    /// Like [`Session::transact`], and tells `work` whether a connection was lost since its last turn.
    pub fn transact_noting_reconnection<T>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx, bool) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.begin(mode)?;
        let outcome = work(connection.as_mut(), std::mem::take(&mut self.has_reconnected))?;
        self.commit(connection).map(|()| outcome)
    }

    /// Closes the connection if it would otherwise keep the memory of a large row.
    pub fn release_buffers(&mut self) {
        self.connection.take_if(|connection| connection.has_large_buffers());
    }

    fn begin(&mut self, mode: Mode) -> Result<Box<dyn Connection>> {
        let open = self.connection.take().and_then(|mut it| (!it.is_closed()).then_some(it));
        let mut connection = open.map_or_else(|| self.connect(), Ok)?;
        connection.begin(mode).map(|()| connection)
    }

    fn commit(&mut self, mut connection: Box<dyn Connection>) -> Result<()> {
        connection.commit()?;
        self.connection = Some(connection);
        Ok(())
    }

    fn connect(&mut self) -> Result<Box<dyn Connection>> {
        let connection: Box<dyn Connection> = match &self.location {
            Location::Dir(dir) => Box::new(Sqlite::connect(dir, self.access)?),
            Location::Postgres { url, schema } => {
                Box::new(Postgres::connect(url, schema, self.access)?)
            }
        };
        match self.access {
            Access::Read => {}
            Access::Write => self.access = Access::Resume,
            Access::Resume => self.has_reconnected = true,
        }
        Ok(connection)
    }
}
