//! Opens a connection to a store's database, and creates or migrates its tables.

use std::fs::File;
use std::path::Path;

use custody_evidence::Digest;
use custody_plumbing::files::FileError;
use custody_sql::{
    Connection, Migration, Mode, PostgresConfig, PostgresConnection, Schema, SqliteConnection, Tx,
    values,
};

use crate::location::SQLITE_FILE;
use crate::{Error, Location, Result};

pub(crate) const SCHEMA: Schema = Schema {
    component: "store",
    migrations: &[
        Migration {
            sqlite: include_str!("../migrations/sqlite/0001_initial.sql"),
            postgres: include_str!("../migrations/postgres/0001_initial.sql"),
        },
        Migration {
            sqlite: include_str!("../migrations/sqlite/0002_sessions.sql"),
            postgres: include_str!("../migrations/postgres/0002_sessions.sql"),
        },
    ],
};

/// Postgres would truncate a longer name, and two stores could then end up in one schema.
const MAX_SCHEMA_NAME_BYTES: usize = 63;

/// Every statement has an index to use, and must not keep a plan made while its table was empty.
const POSTGRES_SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET jit = off; SET client_min_messages = warning";

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Reading a store, at whichever version it has.
    Read,
    /// Reading a store that this process has had open. If it is missing, it has been removed.
    ReadAgain,
    /// Writing, after creating or migrating the store.
    Write,
    /// Writing again after the connection was lost. A store that is gone is not created again.
    WriteAgain,
}

pub(crate) fn connect(location: &Location, access: Access) -> Result<Box<dyn Connection>> {
    let connection = match location {
        Location::Dir(dir) => connect_sqlite(dir, access),
        Location::Postgres { url, schema } => {
            let db = PostgresConfig::from_url(url.expose())?.connect()?;
            enter_schema(db, schema, access)
        }
    };
    connection.map_err(|error| error.at(location))
}

fn connect_sqlite(dir: &Path, access: Access) -> Result<Box<dyn Connection>> {
    let path = dir.join(SQLITE_FILE);
    access.check_exists(path.exists())?;
    let open = if access.is_read_only() {
        SqliteConnection::open_read_only
    } else {
        SqliteConnection::open
    };
    let mut db = open(&path)?;
    // `FAST` blanks a deleted intent in the pages that are written anyway.
    db.execute_script(
        "PRAGMA cache_size = -1024; PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = FAST",
    )?;
    if needs_migration(&mut db, access)? {
        // Changing the journal mode does not wait for other processes, so they lock the directory.
        let lock = File::open(dir).and_then(|dir| dir.lock().map(|()| dir));
        let _lock = lock.map_err(FileError::at("lock", dir))?;
        // A page holds a few receipts. Larger pages would make every small commit write more.
        db.execute_script("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL")?;
        SCHEMA.migrate(&mut db)?;
    }
    Ok(Box::new(db))
}

fn enter_schema(
    mut db: PostgresConnection,
    schema: &str,
    access: Access,
) -> Result<Box<dyn Connection>> {
    let name = match schema.len() {
        ..=MAX_SCHEMA_NAME_BYTES => schema.to_owned(),
        _ => {
            format!("{}_{}", &schema[..schema.floor_char_boundary(50)], Digest::of(schema).short())
        }
    };
    let quoted = format!("\"{}\"", name.replace('"', "\"\""));
    db.execute_script(&format!("{POSTGRES_SETTINGS}; SET search_path = {quoted}"))?;
    let key = "SELECT hashtextextended('custody store ' || $1, 0)";
    db.write_lock = Some(<Tx>::one(&mut db, key, &values![schema])?);
    let mut db: Box<dyn Connection> = Box::new(db);
    if access.is_read_only() {
        db.execute_script("SET default_transaction_read_only = on")?;
    }
    if needs_migration(&mut *db, access)? {
        db.begin(Mode::Synced)?;
        // Even `IF NOT EXISTS` needs a right that the owner of a schema made for us may lack.
        let exists = "SELECT COUNT(*) FROM pg_namespace WHERE nspname = $1";
        if !db.one::<bool>(exists, &values![name])? {
            db.execute_script(&format!("CREATE SCHEMA {quoted}"))?;
        }
        db.commit()?;
        SCHEMA.migrate(&mut *db)?;
    }
    Ok(db)
}

fn needs_migration(db: &mut Tx, access: Access) -> Result<bool> {
    let version = SCHEMA.version(db)?;
    access.check_exists(version > 0)?;
    Ok(!access.is_read_only() && version < SCHEMA.migrations.len())
}

impl Access {
    fn is_read_only(self) -> bool {
        matches!(self, Self::Read | Self::ReadAgain)
    }

    fn check_exists(self, exists: bool) -> Result<()> {
        match self {
            Self::Read if !exists => Err(Error::no_store()),
            Self::ReadAgain | Self::WriteAgain if !exists => Err(Error::gone()),
            _ => Ok(()),
        }
    }
}
