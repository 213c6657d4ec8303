//! The little SQL that SQLite and Postgres share, so that administration is written once.
//!
//! Parameters are `$1`, `$2` and so on. Columns are `TEXT` or `BIGINT`. A row is read into any type
//! that deserializes from an object whose keys are the columns' names.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Digest, Time};
use custody_plumbing::files;
use custody_plumbing::postgres::{Postgres, migrate};
use deadpool_postgres::{Object, Pool};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, TransactionBehavior, params_from_iter};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_postgres::types::{ToSql, Type};

use crate::LogError;
use crate::storage::postgres::{QUERY_TIMEOUT, SCHEMA, in_time, refuse_foreign_log};

/// One connection is the publisher's, and each busy tenant uses one at a time to append.
const POOL_SIZE: usize = 16;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// A statement's parameter.
#[derive(Clone, Debug)]
pub enum Param {
    /// For a `TEXT` column.
    Text(Option<String>),
    /// For a `BIGINT` column.
    Number(Option<i64>),
}

macro_rules! params_from {
    ($variant:ident, $convert:expr, $($source:ty),*) => {$(
        impl From<Option<$source>> for Param {
            fn from(value: Option<$source>) -> Self {
                Self::$variant(value.map($convert))
            }
        }

        impl From<$source> for Param {
            fn from(value: $source) -> Self {
                Some(value).into()
            }
        }
    )*};
}

params_from!(Text, |value| value.to_string(), &str, String, Digest, Time);
params_from!(Number, |value| value.try_into().unwrap_or(i64::MAX), u64);
params_from!(Number, std::convert::identity, i64);

/// SQL with its parameters.
#[derive(Clone, Debug)]
pub struct Statement {
    /// The SQL.
    pub text: String,
    /// Its parameters, in order.
    pub params: Vec<Param>,
}

/// Makes a [`Statement`] from SQL and its parameters.
#[macro_export]
macro_rules! sql {
    ($text:expr $(, $param:expr)* $(,)?) => {
        $crate::registry::sql::Statement { text: $text.into(), params: vec![$($param.into()),*] }
    };
}

/// A connection to either kind of database.
#[derive(Clone)]
pub enum Database {
    /// A file beside the log.
    Sqlite(Arc<Mutex<Connection>>),
    /// The database that also holds the trees.
    Postgres(Pool),
}

impl Database {
    pub(super) fn sqlite(path: &Path) -> Result<Self, LogError> {
        files::create_database(path)?;
        let open = || {
            let connection = Connection::open(path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA temp_store = MEMORY")?;
            Ok(Self::Sqlite(Arc::new(Mutex::new(connection))))
        };
        open().map_err(|error: rusqlite::Error| {
            LogError::storage(format!("cannot open {}: {error}", path.display()))
        })
    }

    pub(super) async fn postgres(url: &str) -> Result<Self, LogError> {
        let postgres = Postgres::from_url(url)?;
        let mut client = postgres.connect().await?;
        refuse_foreign_log(&client).await?;
        migrate(&mut client, "log trees", SCHEMA).await?;
        Ok(Self::Postgres(postgres.pool(POOL_SIZE)))
    }

    /// Runs those of `steps` that `component` has not had yet. Steps are only ever added at the end.
    pub async fn migrate(
        &self,
        component: &'static str,
        steps: &'static [&'static str],
    ) -> Result<(), LogError> {
        match self {
            Self::Postgres(pool) => Ok(migrate(&mut *pool.get().await?, component, steps).await?),
            Self::Sqlite(shared) => {
                blocking(shared, move |db| migrate_sqlite(db, component, steps)).await
            }
        }
    }

    /// The rows of a query.
    pub async fn rows<T: DeserializeOwned>(&self, query: Statement) -> Result<Vec<T>, LogError> {
        let rows = match self {
            Self::Sqlite(shared) => blocking(shared, move |db| sqlite_rows(db, &query)).await?,
            Self::Postgres(pool) => {
                let client = pool.get().await?;
                let read = async {
                    let prepared = client.prepare_cached(&query.text).await?;
                    client.query(&prepared, &postgres_params(&query)).await
                };
                let rows = in_time(timeout(QUERY_TIMEOUT, read).await, client)?;
                rows.iter().map(postgres_row).collect::<Result<_, _>>()?
            }
        };
        let read = |row| serde_json::from_value(Value::Object(row)).map_err(LogError::storage);
        rows.into_iter().map(read).collect()
    }

    /// The first row of a query.
    pub async fn row<T: DeserializeOwned>(&self, query: Statement) -> Result<Option<T>, LogError> {
        Ok(self.rows(query).await?.into_iter().next())
    }

    /// Runs a statement and returns how many rows it changed.
    pub async fn execute(&self, statement: Statement) -> Result<u64, LogError> {
        self.change(statement, Vec::new()).await
    }

    /// Rewrites `tables`, so that the values that they once held are gone from the database's files.
    pub async fn vacuum(&self, tables: &[&str]) -> Result<(), LogError> {
        match self {
            Self::Sqlite(shared) => blocking(shared, |db| Ok(db.execute_batch("VACUUM")?)).await,
            Self::Postgres(pool) => {
                // The planner's statistics hold samples of the values.
                let vacuum = format!("VACUUM (FULL, ANALYZE) {}", tables.join(", "));
                Ok(pool.get().await?.batch_execute(&vacuum).await?)
            }
        }
    }

    /// Runs all the statements, or none.
    pub async fn transaction(&self, statements: Vec<Statement>) -> Result<(), LogError> {
        // The counter's one row always changes, and its lock puts such transactions in one order.
        let first = crate::sql!("UPDATE custody_log_counter SET last_id = last_id");
        self.change(first, statements).await.map(drop)
    }

    /// Runs `first` and, if that changed any row, `then`, all in one transaction. Returns how many
    /// rows `first` changed.
    pub async fn change(&self, first: Statement, then: Vec<Statement>) -> Result<u64, LogError> {
        match self {
            Self::Sqlite(shared) => {
                blocking(shared, move |db| sqlite_change(db, &first, &then)).await
            }
            Self::Postgres(pool) => {
                let mut client = pool.get().await?;
                let change = postgres_change(&mut client, &first, &then);
                in_time(timeout(QUERY_TIMEOUT, change).await, client)
            }
        }
    }
}

async fn blocking<T: Send + 'static>(
    shared: &Arc<Mutex<Connection>>,
    work: impl FnOnce(&mut Connection) -> Result<T, LogError> + Send + 'static,
) -> Result<T, LogError> {
    let mut connection = shared.clone().lock_owned().await;
    tokio::task::spawn_blocking(move || work(&mut connection)).await?
}

fn migrate_sqlite(db: &mut Connection, component: &str, steps: &[&str]) -> Result<(), LogError> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute_batch(
        "CREATE TABLE IF NOT EXISTS custody_versions (component TEXT PRIMARY KEY, version BIGINT NOT NULL)",
    )?;
    let select = "SELECT COALESCE(MAX(version), 0) FROM custody_versions WHERE component = ?1";
    let done: u32 = transaction.query_row(select, [component], |row| row.get(0))?;
    let due = steps.get(done as usize..).ok_or_else(|| {
        LogError::storage(format!(
            "the {component} tables were written by a newer Custody; upgrade"
        ))
    })?;
    for (version, step) in (done + 1..).zip(due) {
        transaction.execute_batch(step)?;
        transaction
            .execute("REPLACE INTO custody_versions VALUES (?1, ?2)", (component, version))?;
    }
    Ok(transaction.commit()?)
}

/// To SQLite `$2` is a name, whose number depends on where it first appears.
fn sqlite_text(statement: &Statement) -> String {
    statement.text.replace('$', "?")
}

fn sqlite_params(statement: &Statement) -> impl rusqlite::Params {
    params_from_iter(statement.params.iter().map(|param| -> &dyn rusqlite::ToSql {
        match param {
            Param::Text(text) => text,
            Param::Number(number) => number,
        }
    }))
}

fn sqlite_rows(db: &Connection, query: &Statement) -> Result<Vec<Map<String, Value>>, LogError> {
    let mut prepared = db.prepare_cached(&sqlite_text(query))?;
    let names: Vec<_> = prepared.column_names().map(str::to_owned).collect();
    let rows = prepared.query_map(sqlite_params(query), |row| {
        let cell = |(column, name): (usize, &String)| {
            let value = match row.get_ref(column)? {
                ValueRef::Integer(number) => number.into(),
                _ => row.get::<_, Option<String>>(column)?.into(),
            };
            Ok((name.clone(), value))
        };
        names.iter().enumerate().map(cell).collect()
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

fn sqlite_change(
    db: &mut Connection,
    first: &Statement,
    then: &[Statement],
) -> Result<u64, LogError> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let run = |statement: &Statement| {
        transaction.prepare_cached(&sqlite_text(statement))?.execute(sqlite_params(statement))
    };
    let changed = run(first)?;
    then.iter().filter(|_| changed > 0).try_for_each(|next| run(next).map(drop))?;
    transaction.commit()?;
    Ok(changed as u64)
}

async fn postgres_change(
    client: &mut Object,
    first: &Statement,
    then: &[Statement],
) -> Result<u64, tokio_postgres::Error> {
    let transaction = client.transaction().await?;
    let changed = transaction.execute(&first.text, &postgres_params(first)).await?;
    for next in then.iter().filter(|_| changed > 0) {
        let prepared = transaction.prepare_cached(&next.text).await?;
        transaction.execute(&prepared, &postgres_params(next)).await?;
    }
    transaction.commit().await.map(|()| changed)
}

fn postgres_params(statement: &Statement) -> Vec<&(dyn ToSql + Sync)> {
    let params = statement.params.iter().map(|param| -> &(dyn ToSql + Sync) {
        match param {
            Param::Text(text) => text,
            Param::Number(number) => number,
        }
    });
    params.collect()
}

fn postgres_row(row: &tokio_postgres::Row) -> Result<Map<String, Value>, tokio_postgres::Error> {
    let cell = |(position, column): (usize, &tokio_postgres::Column)| {
        let value = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(position)?.into(),
            _ => row.try_get::<_, Option<String>>(position)?.into(),
        };
        Ok((column.name().to_owned(), value))
    };
    row.columns().iter().enumerate().map(cell).collect()
}
