//! A real SQLite store whose reads and writes can be made to fail.

use std::sync::Arc;

use custody_store::{Database, Location};
use rusqlite::Connection;
use tempfile::TempDir;

/// A store in a temporary directory. Failures are injected in the database, so the store's own code
/// meets them as it would meet real ones.
pub struct FaultyStore {
    /// The open store.
    pub database: Arc<Database>,
    /// Where it is, for a second process or a reader.
    pub location: Location,
    dir: TempDir,
}

impl FaultyStore {
    /// Makes an empty store that works.
    pub async fn new() -> Self {
        let dir = tempfile::tempdir().expect("a temporary directory can be made");
        let location = Location::Dir(dir.path().to_owned());
        let database = Arc::new(Database::open(&location).await.expect("a new store opens"));
        Self { database, location, dir }
    }

    /// Makes every insert into `table` fail, and with it the whole transaction.
    pub fn fail_writes(&self, table: &str) {
        self.execute(&format!(
            "CREATE TRIGGER fail_{table} BEFORE INSERT ON {table}
             BEGIN SELECT RAISE(ABORT, 'injected failure'); END"
        ));
    }

    /// Undoes [`FaultyStore::fail_writes`].
    pub fn allow_writes(&self, table: &str) {
        self.execute(&format!("DROP TRIGGER fail_{table}"));
    }

    /// Makes every statement that uses `table` fail from now on.
    pub fn fail_reads(&self, table: &str) {
        self.execute(&format!("ALTER TABLE {table} RENAME TO hidden_{table}"));
    }

    /// Runs `sql` behind the store's back.
    pub fn execute(&self, sql: &str) {
        let connection = Connection::open(self.dir.path().join("store.sqlite"));
        connection.and_then(|it| it.execute_batch(sql)).expect("the statement runs");
    }
}
