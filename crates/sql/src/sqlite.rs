//! A blocking connection to a SQLite file.

use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use custody_plumbing::files;
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, Statement};

use crate::{Command, Connection, Dialect, Error, Mode, Reply, Result, Row, Value};

/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a secure delete waits for readers before it leaves the write-ahead log as it is.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_millis(200);

/// A connection to a SQLite file. Its write transactions lock the whole file.
pub struct SqliteConnection {
    connection: rusqlite::Connection,
    /// The mode that the connection's pragmas are set for.
    mode: Mode,
    path: PathBuf,
    /// The device and inode that were opened. SQLite keeps using a file that was moved or removed.
    file: Option<(u64, u64)>,
}

fn file_id(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

impl SqliteConnection {
    /// Opens a file for reading and writing. If it is missing, a private one is created.
    pub fn open(path: &Path) -> Result<Self> {
        files::create_database(path)?;
        Self::open_with(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
    }

    /// Opens an existing file for reading.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        Self::open_with(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
    }

    fn open_with(path: &Path, flags: OpenFlags) -> Result<Self> {
        let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = rusqlite::Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(64);
        // A pod's root file system is read-only, so there is nowhere to put temporary files.
        connection.execute_batch("PRAGMA temp_store = MEMORY")?;
        Ok(Self { connection, mode: Mode::Snapshot, file: file_id(path), path: path.to_owned() })
    }

    /// The path of the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn column_names(&self, sql: &str) -> Result<Vec<String>> {
        Ok(self.connection.prepare_cached(sql)?.column_names().map(str::to_owned).collect())
    }

    /// Runs a statement and returns how many rows it changed.
    pub(crate) fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        self.scan(sql, params, &mut |_| ControlFlow::Continue(()))?;
        Ok(self.connection.changes())
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.raw_execute()?;
        Ok(())
    }
}

impl Connection for SqliteConnection {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn begin(&mut self, mode: Mode) -> Result<()> {
        if mode == Mode::Snapshot {
            return self.run("BEGIN");
        }
        if mode != self.mode {
            // With a write-ahead log, `EXTRA` is the same as `FULL`. With a rollback journal, it
            // also syncs the removal of the journal, which is what commits.
            let synchronous = if mode == Mode::Unsynced { "NORMAL" } else { "EXTRA" };
            self.connection.pragma_update(None, "synchronous", synchronous)?;
            if mode == Mode::SecureDelete || self.mode == Mode::SecureDelete {
                let secure_delete = if mode == Mode::SecureDelete { "ON" } else { "FAST" };
                self.connection.pragma_update(None, "secure_delete", secure_delete)?;
            }
            self.mode = mode;
        }
        self.run("BEGIN IMMEDIATE")
    }

    fn queue(&mut self, command: Command<'_>) -> Result<Reply> {
        let mut rows = Vec::new();
        if command.is_empty() {
            return Ok(rows.into());
        }
        let mut statement = self.connection.prepare_cached(&command.text(1))?;
        let positions = parameter_positions(&statement);
        for (params, _) in command.runs(Dialect::Sqlite) {
            let before = rows.len();
            run(&mut statement, &positions, params, &mut |row| {
                rows.push(row);
                ControlFlow::Continue(())
            })?;
            let found = match statement.readonly() {
                true => (rows.len() - before) as u64,
                false => self.connection.changes(),
            };
            if command.is_required && found != 1 {
                return Err(Error::Conflict);
            }
        }
        Ok(rows.into())
    }

    fn lock(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn roll_back(&mut self) -> Result<()> {
        if self.connection.is_autocommit() { Ok(()) } else { self.run("ROLLBACK") }
    }

    fn commit(&mut self) -> Result<()> {
        if self.connection.is_autocommit() {
            return Ok(());
        }
        self.run("COMMIT")?;
        if self.mode == Mode::SecureDelete {
            // The write-ahead log still holds the old pages. A long reader can keep it from being
            // emptied; calls must not wait for that, and later writes overwrite it anyway.
            self.connection.busy_timeout(CHECKPOINT_TIMEOUT)?;
            self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
            self.connection.busy_timeout(BUSY_TIMEOUT)?;
        }
        Ok(())
    }

    fn execute_script(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    fn scan(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        visit: &mut dyn FnMut(Row) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let positions = parameter_positions(&statement);
        run(&mut statement, &positions, params, visit)
    }

    fn is_closed(&mut self) -> bool {
        file_id(&self.path) != self.file
    }
}

/// SQLite treats `$2` as a name and numbers the names in order of appearance. This gives, for each of
/// those, the position of its value.
fn parameter_positions(statement: &Statement<'_>) -> Vec<Option<usize>> {
    let position = |index| {
        statement.parameter_name(index)?.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
    };
    (1..=statement.parameter_count()).map(position).collect()
}

fn run(
    statement: &mut Statement<'_>,
    positions: &[Option<usize>],
    params: &[Value<'_>],
    visit: &mut dyn FnMut(Row) -> ControlFlow<()>,
) -> Result<()> {
    bind(statement, positions, params)?;
    let width = statement.column_count();
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        let columns = (0..width).map(|index| column(row.get_ref_unwrap(index)));
        if visit(Row::new(columns.collect())).is_break() {
            break;
        }
    }
    Ok(())
}

fn bind(
    statement: &mut Statement<'_>,
    positions: &[Option<usize>],
    params: &[Value<'_>],
) -> Result<()> {
    for (index, position) in (1..).zip(positions) {
        let value = match position.and_then(|position| params.get(position)) {
            None => return Err(Error::Unavailable(format!("parameter {index} has no value"))),
            Some(Value::Null) => ValueRef::Null,
            Some(Value::Integer(number)) => ValueRef::Integer(*number),
            Some(Value::Text(text)) => ValueRef::Text(text.as_bytes()),
            Some(Value::Blob(bytes)) => ValueRef::Blob(bytes),
        };
        statement.raw_bind_parameter(index, value)?;
    }
    Ok(())
}

fn column(value: ValueRef<'_>) -> Value<'static> {
    match value {
        ValueRef::Null | ValueRef::Real(_) => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned().into(),
        ValueRef::Blob(bytes) => bytes.to_vec().into(),
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Damaged(format!("{error}; restore it from a backup"))
            }
            _ => Self::unavailable(error),
        }
    }
}
