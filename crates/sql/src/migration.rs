//! Schema migrations.
//!
//! The table `custody_versions` records how many migrations each component has had. Each migration
//! runs in a transaction of its own, which takes a lock, reads that version and advances it. So
//! processes that start together apply each migration once, and one that is killed leaves the
//! database at a recorded version, from which the next process continues.

use crate::{Dialect, Error, Mode, Result, Tx, values};

const CREATE_VERSIONS: &str = "CREATE TABLE IF NOT EXISTS custody_versions (
    component TEXT PRIMARY KEY, version BIGINT NOT NULL)";
/// A write transaction on SQLite locks the whole file, so only Postgres needs this.
const POSTGRES_LOCK: &str = "SET LOCAL client_min_messages = warning;
    SELECT pg_advisory_xact_lock(hashtext('custody migrations'))";

/// The SQL that takes a component's tables from one version to the next.
pub struct Migration {
    /// The script for SQLite.
    pub sqlite: &'static str,
    /// The script for Postgres.
    pub postgres: &'static str,
}

impl Migration {
    /// A migration whose one script is valid in both dialects.
    pub const fn portable(script: &'static str) -> Self {
        Self { sqlite: script, postgres: script }
    }
}

/// The tables of one component. Several components may share a database.
pub struct Schema {
    /// The name under which its version is recorded.
    pub component: &'static str,
    /// Its migrations, starting with number 1. A released one is never changed or removed.
    pub migrations: &'static [Migration],
}

impl Schema {
    /// The number of the last migration that was applied, or 0. A later version than this program
    /// knows is an error.
    pub fn version(&self, db: &mut Tx) -> Result<usize> {
        let (has_table, mut version): (bool, u64) = match db.dialect() {
            // The first release recorded the version of a gateway's store as `user_version`.
            Dialect::Sqlite => db.one(
                "SELECT COUNT(*), (SELECT user_version FROM pragma_user_version)
                 FROM sqlite_schema WHERE name = 'custody_versions'",
                &[],
            )?,
            Dialect::Postgres => {
                db.one("SELECT COUNT(to_regclass('custody_versions')), 0::bigint", &[])?
            }
        };
        if has_table {
            let select = "SELECT version FROM custody_versions WHERE component = $1";
            version = version.max(db.optional(select, &values![self.component])?.unwrap_or(0));
        }
        let known = usize::try_from(version).ok().filter(|it| *it <= self.migrations.len());
        known.ok_or(Error::Newer(self.component, version))
    }

    /// Applies the migrations that the database lacks. If it lacks none, nothing is written.
    pub fn migrate(&self, db: &mut Tx) -> Result<()> {
        db.begin(Mode::Snapshot)?;
        let version = self.version(db)?;
        db.commit()?;
        for _ in version..self.migrations.len() {
            db.begin(Mode::Exclusive)?;
            self.apply_next(db)?;
            db.commit()?;
        }
        Ok(())
    }

    fn apply_next(&self, tx: &mut Tx) -> Result<()> {
        if tx.dialect() == Dialect::Postgres {
            tx.execute_script(POSTGRES_LOCK)?;
        }
        tx.execute_script(CREATE_VERSIONS)?;
        // Another process may have migrated while this one waited for the lock.
        let version = self.version(tx)?;
        let Some(migration) = self.migrations.get(version) else { return Ok(()) };
        tx.execute_script(match tx.dialect() {
            Dialect::Sqlite => migration.sqlite,
            Dialect::Postgres => migration.postgres,
        })?;
        let record = "INSERT INTO custody_versions VALUES ($1, $2)
                      ON CONFLICT (component) DO UPDATE SET version = $2";
        tx.write(record, &values![self.component, version + 1]).map(drop)
    }
}
