//! Asynchronous access to either database, for servers whose tasks share connections.

use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use crate::{
    Connection, Decode, Dialect, Error, Mode, PostgresPool, Result, Row, SqliteConnection, Tx,
    Value,
};

/// SQL together with its parameters, so that a transaction can be put together before it is sent.
#[derive(Clone, Debug)]
pub struct Statement {
    /// The SQL.
    pub text: String,
    /// Its parameters, in order.
    pub params: Vec<Value<'static>>,
}

/// Makes a [`Statement`]. Each parameter becomes the integer or the text that it serializes as.
#[macro_export]
macro_rules! sql {
    ($text:expr $(, $param:expr)* $(,)?) => {
        $crate::Statement { text: $text.into(), params: vec![$($crate::Value::serialized(&$param)),*] }
    };
}

/// The connections to one database. Clones share them.
#[derive(Clone)]
pub enum Pool {
    /// SQLite, on a single connection.
    Sqlite(Arc<Mutex<SqliteConnection>>),
    /// Postgres.
    Postgres(PostgresPool),
}

impl Pool {
    /// Opens the SQLite file at `path`, and creates it if it is missing.
    pub fn sqlite(path: &Path) -> Result<Self> {
        let failed = |error| Error::Unavailable(format!("cannot open {}: {error}", path.display()));
        Ok(Self::Sqlite(Arc::new(Mutex::new(SqliteConnection::open(path).map_err(failed)?))))
    }

    /// Runs `work` with a blocking connection. This is for rare work such as migrations, because on
    /// Postgres it opens a new connection.
    pub async fn with_connection<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        match self {
            Self::Sqlite(shared) => on_sqlite(shared, |db| work(db)).await,
            Self::Postgres(pool) => {
                let config = pool.config.clone();
                blocking(move || work(&mut config.connect()?)).await
            }
        }
    }

    /// Returns the rows of a query. Each is deserialized from an object keyed by column name.
    pub async fn rows<T: DeserializeOwned>(&self, query: Statement) -> Result<Vec<T>> {
        let (names, rows) = self.fetch(query).await?;
        rows.into_iter().map(|row| row.deserialize(&names)).collect()
    }

    /// Returns the first row of a query.
    pub async fn row<T: DeserializeOwned>(&self, query: Statement) -> Result<Option<T>> {
        Ok(self.rows(query).await?.into_iter().next())
    }

    /// Returns the first column of the first row of a query.
    pub async fn scalar<T: Decode>(&self, query: Statement) -> Result<Option<T>> {
        self.fetch(query).await?.1.first_mut().map(Row::read).transpose()
    }

    /// Returns the column names and the rows of a query.
    async fn fetch(&self, query: Statement) -> Result<(Vec<String>, Vec<Row>)> {
        match self {
            Self::Sqlite(shared) => on_sqlite(shared, move |db| named_rows(db, &query)).await,
            Self::Postgres(pool) => pool.named_rows(&query).await,
        }
    }

    /// Runs a statement and returns how many rows it changed.
    pub async fn execute(&self, statement: Statement) -> Result<u64> {
        self.change(statement, Vec::new()).await
    }

    /// Runs `first` and, if that changed any row, the statements of `then`, all in one transaction.
    /// Returns how many rows `first` changed.
    pub async fn change(&self, first: Statement, then: Vec<Statement>) -> Result<u64> {
        match self {
            Self::Sqlite(shared) => on_sqlite(shared, move |db| change(db, &first, &then)).await,
            Self::Postgres(pool) => pool.change(&first, &then).await,
        }
    }

    /// Rewrites `tables`, so that the values that they once held are gone from the database's files.
    pub async fn vacuum(&self, tables: &'static [&str]) -> Result<()> {
        self.with_connection(|db| match db.dialect() {
            Dialect::Sqlite => db.execute_script("VACUUM"),
            // `ANALYZE` replaces the planner's statistics, which hold samples of the values.
            Dialect::Postgres => {
                db.execute_script(&format!("VACUUM (FULL, ANALYZE) {}", tables.join(", ")))
            }
        })
        .await
    }
}

async fn blocking<T: Send + 'static, E: From<Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    tokio::task::spawn_blocking(work).await.map_err(Error::unavailable)?
}

async fn on_sqlite<T: Send + 'static, E: From<Error> + Send + 'static>(
    shared: &Arc<Mutex<SqliteConnection>>,
    work: impl FnOnce(&mut SqliteConnection) -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    let mut db = shared.clone().lock_owned().await;
    blocking(move || work(&mut db).inspect_err(|_| drop(db.roll_back()))).await
}

fn named_rows(db: &mut SqliteConnection, query: &Statement) -> Result<(Vec<String>, Vec<Row>)> {
    Ok((db.column_names(&query.text)?, <Tx>::all(db, &query.text, &query.params)?))
}

fn change(db: &mut SqliteConnection, first: &Statement, then: &[Statement]) -> Result<u64> {
    db.begin(Mode::Synced)?;
    let changed = db.execute(&first.text, &first.params)?;
    for next in then.iter().filter(|_| changed > 0) {
        db.execute(&next.text, &next.params)?;
    }
    db.commit().map(|()| changed)
}
