//! SQLite: one file in the store's directory, with a write-ahead log.

use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use custody_plumbing::files::{self, FileError};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, Statement, TransactionBehavior};

use super::{Access, Connection, Mode, Row, SCHEMA, Value};
use crate::{Error, Result};

/// The database's name in a store's directory.
pub(crate) const FILE: &str = "store.sqlite";
/// How long to wait for another process's transaction.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Sqlite {
    connection: rusqlite::Connection,
    mode: Mode,
    path: PathBuf,
    /// Which file was opened. A connection would go on using it after it was moved or removed.
    file: Option<FileId>,
}

/// A device and an inode.
type FileId = (u64, u64);

fn file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

impl Sqlite {
    pub fn connect(dir: &Path, access: Access) -> Result<Self> {
        let path = dir.join(FILE);
        let opened = match access {
            Access::Read => open_to_read(dir),
            Access::Resume if !path.exists() => Err(Error::gone()),
            Access::Write | Access::Resume => open_to_write(dir),
        };
        let connection = opened.map_err(|error| error.naming(dir.display()))?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self { connection, mode: Mode::Snapshot, file: file_id(&path), path })
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.raw_execute()?;
        Ok(())
    }
}

fn open(dir: &Path, flags: OpenFlags) -> Result<rusqlite::Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = rusqlite::Connection::open_with_flags(dir.join(FILE), flags)?;
    connection.busy_timeout(PATIENCE)?;
    // A pod's root is read-only, so there is nowhere to put temporary files.
    connection.execute_batch("PRAGMA cache_size = -1024; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

fn open_to_read(dir: &Path) -> Result<rusqlite::Connection> {
    if !dir.join(FILE).exists() {
        return Err(Error::no_store());
    }
    let connection = open(dir, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if version(&connection)? == 0 {
        return Err(Error::no_store());
    }
    Ok(connection)
}

fn open_to_write(dir: &Path) -> Result<rusqlite::Connection> {
    files::create_database(&dir.join(FILE))?;
    let mut connection = open(dir, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    if version(&connection)? < SCHEMA.len() {
        migrate(dir, &mut connection)?;
    }
    // `FAST` blanks a deleted intent in the pages that are written anyway.
    connection
        .execute_batch("PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = FAST")?;
    Ok(connection)
}

fn migrate(dir: &Path, connection: &mut rusqlite::Connection) -> Result<()> {
    // SQLite does not wait its turn to change the journal mode, so processes take turns here.
    let turn = std::fs::File::open(dir).and_then(|turn| turn.lock().map(|()| turn));
    let _turn = turn.map_err(FileError::at("lock", dir))?;
    // A page holds a few receipts; larger ones would make every small commit write more.
    connection.execute_batch("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for step in &SCHEMA[version(&transaction)?..] {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "user_version", SCHEMA.len() as i64)?;
    Ok(transaction.commit()?)
}

fn version(connection: &rusqlite::Connection) -> Result<usize> {
    let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    usize::try_from(version).ok().filter(|done| *done <= SCHEMA.len()).ok_or_else(|| {
        Error::Unusable(format!("a newer Custody wrote it (version {version}); upgrade this one"))
    })
}

impl Connection for Sqlite {
    fn begin(&mut self, mode: Mode) -> Result<()> {
        if mode == Mode::Snapshot {
            return self.run("BEGIN");
        }
        if mode != self.mode {
            let synchronous = if mode == Mode::Unsynced { "NORMAL" } else { "FULL" };
            self.connection.pragma_update(None, "synchronous", synchronous)?;
            if mode == Mode::Wiping || self.mode == Mode::Wiping {
                let blanking = if mode == Mode::Wiping { "ON" } else { "FAST" };
                self.connection.pragma_update(None, "secure_delete", blanking)?;
            }
            self.mode = mode;
        }
        self.run("BEGIN IMMEDIATE")
    }

    fn commit(&mut self) -> Result<()> {
        self.run("COMMIT")?;
        if self.mode == Mode::Wiping {
            // The write-ahead log still holds the old pages. A long reader can keep it from being
            // emptied; calls must not wait for that, and later writes overwrite it anyway.
            self.connection.busy_timeout(Duration::from_millis(200))?;
            self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
            self.connection.busy_timeout(PATIENCE)?;
        }
        Ok(())
    }

    fn spare_bytes(&mut self) -> Result<u64> {
        let number =
            |name| self.connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        Ok((number("freelist_count")? * number("page_size")?).unsigned_abs())
    }

    fn is_closed(&mut self) -> bool {
        file_id(&self.path) != self.file
    }

    fn execute_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<Vec<u64>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let execute = |params: &&[Value<'_>]| {
            bind(&mut statement, params)?;
            Ok(statement.raw_execute()? as u64)
        };
        rows.iter().map(execute).collect()
    }

    fn scan(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        bind(&mut statement, params)?;
        let width = statement.column_count();
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            let columns = (0..width).map(|index| column(row.get_ref_unwrap(index)));
            if each(Row::new(columns.collect()))?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn bind(statement: &mut Statement<'_>, params: &[Value<'_>]) -> Result<()> {
    for (index, param) in params.iter().enumerate() {
        let value = match param {
            Value::Null => ValueRef::Null,
            Value::Integer(number) => ValueRef::Integer(*number),
            Value::Text(text) => ValueRef::Text(text.as_bytes()),
            Value::Blob(bytes) => ValueRef::Blob(bytes),
        };
        statement.raw_bind_parameter(index + 1, value)?;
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
            _ => Self::Unavailable(error.to_string()),
        }
    }
}
