//! Opens a connection to a store's database, and creates or migrates its tables.

use std::fs::File;
use std::path::Path;
use std::sync::Once;
use std::time::{Duration, Instant};

use custody_evidence::Digest;
use custody_plumbing::files::FileError;
use custody_sql::{
    Connection, Migration, Mode, PostgresConfig, PostgresConnection, Schema, SqliteConnection, Tx,
    values,
};

use crate::location::SQLITE_FILE;
use crate::tables::{Layout, owners};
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
        Migration {
            sqlite: include_str!("../migrations/sqlite/0003_packed.sql"),
            postgres: include_str!("../migrations/postgres/0003_packed.sql"),
        },
        Migration {
            sqlite: include_str!("../migrations/sqlite/0004_catalogs.sql"),
            postgres: include_str!("../migrations/postgres/0004_catalogs.sql"),
        },
        Migration {
            sqlite: include_str!("../migrations/sqlite/0005_history.sql"),
            postgres: include_str!("../migrations/postgres/0005_history.sql"),
        },
    ],
};

/// The version of the tables that this program writes.
pub const VERSION: usize = SCHEMA.migrations.len();

/// Postgres would truncate a longer name, and two stores could then end up in one schema.
const MAX_SCHEMA_NAME_BYTES: usize = 63;

/// Every statement has an index to use. Postgres would rather read all of a table that it takes to be
/// small, such as `intents`, and with it all the dead rows that an open snapshot keeps there.
const POSTGRES_SETTINGS: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off;
    SET LOCAL client_min_messages = warning";

/// How long a migration waits for the gateways of older versions to end. It is more than a lease.
const OLDER_OWNERS_TIMEOUT: Duration = Duration::from_secs(20);
const OLDER_OWNERS_POLL_INTERVAL: Duration = Duration::from_millis(200);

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
        Location::Dir(dir) => connect_sqlite(location, dir, access),
        Location::Postgres { url, schema } => {
            let db = PostgresConfig::from_url(url.expose())?.connect()?;
            enter_schema(location, db, schema, access)
        }
    };
    connection.map_err(|error| error.at(location))
}

fn connect_sqlite(location: &Location, dir: &Path, access: Access) -> Result<Box<dyn Connection>> {
    let path = dir.join(SQLITE_FILE);
    access.check_exists(path.exists())?;
    let open = if access.is_read_only() {
        SqliteConnection::open_read_only
    } else {
        SqliteConnection::open
    };
    let mut db = open(&path)?;
    // A reader's cache is emptied by every commit, and the writer uses only each table's last pages.
    let cache_kib = if access.is_read_only() { 128 } else { 512 };
    // `FAST` blanks a deleted intent in the pages that are written anyway.
    db.execute_script(&format!(
        "PRAGMA cache_size = -{cache_kib}; PRAGMA journal_size_limit = 16777216;
         PRAGMA secure_delete = FAST"
    ))?;
    if needs_migration(&mut db, location, access)? {
        // Changing the journal mode does not wait for other processes, so they lock the directory.
        let lock = File::open(dir).and_then(|dir| dir.lock().map(|()| dir));
        let _lock = lock.map_err(FileError::at("lock", dir))?;
        db.execute_script("PRAGMA journal_mode = WAL")?;
        SCHEMA.migrate(&mut db)?;
    }
    Ok(Box::new(db))
}

fn enter_schema(
    location: &Location,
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
    db.settings = format!("{POSTGRES_SETTINGS}; SET LOCAL search_path = {quoted};");
    let key = "SELECT hashtextextended('custody store ' || $1, 0)";
    db.write_lock = Some(<Tx>::one(&mut db, key, &values![schema])?);
    let mut db: Box<dyn Connection> = Box::new(db);
    if needs_migration(&mut *db, location, access)? {
        db.begin(Mode::Exclusive)?;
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

/// Gateways of an older version could not finish their calls in a migrated store, so this waits for
/// them to end.
fn needs_migration(db: &mut Tx, location: &Location, access: Access) -> Result<bool> {
    let (deadline, announce) = (Instant::now() + OLDER_OWNERS_TIMEOUT, Once::new());
    loop {
        db.begin(Mode::Snapshot)?;
        let version = SCHEMA.version(db)?;
        access.check_exists(version > 0)?;
        let is_due = !access.is_read_only() && version < VERSION;
        let must_wait = is_due && version > 0 && owners::any_alive(db, location)?;
        db.commit()?;
        if !must_wait {
            return Ok(is_due);
        }
        if deadline <= Instant::now() {
            return Err(Error::in_use_by_older());
        }
        announce.call_once(|| tracing::warn!("waiting for an older gateway to stop"));
        std::thread::sleep(OLDER_OWNERS_POLL_INTERVAL);
    }
}

/// The tables that the store has now.
pub(crate) fn layout(tx: &mut Tx) -> custody_sql::Result<Layout> {
    let is_current = SCHEMA.version(tx)? == VERSION;
    Ok(if is_current { Layout::Current } else { Layout::Released })
}

impl Access {
    /// The access of the connections that follow the first.
    pub fn again(self) -> Self {
        if self.is_read_only() { Self::ReadAgain } else { Self::WriteAgain }
    }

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
