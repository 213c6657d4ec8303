//! Postgres: one schema for each store, so that many can share a database.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::pin::pin;
use std::time::Duration;

use bytes::BytesMut;
use custody_evidence::{Digest, Secret};
use custody_plumbing::postgres::{self, PostgresError};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::runtime::Runtime;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Statement};

use super::{Access, Connection, Mode, Row, SCHEMA, Value};
use crate::{Error, Result};

const COMPONENT: &str = "store";
/// Postgres would cut a longer name short, and two stores could then meet in one schema.
const MAX_NAME: usize = 63;
/// How long one exchange with the server may take.
const PATIENCE: Duration = Duration::from_secs(30);
const LARGE_ROW_BYTES: usize = 1 << 20;

/// Every statement has an index to use, and must not keep a plan made while its table was empty.
const SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET client_min_messages = warning;
    SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED";

/// Part of the first step. Compressing each receipt would cost more than the rest of its call.
const TUNING: &str = "ALTER TABLE bodies SET (toast_tuple_target = 8160);
    ALTER TABLE intents SET (toast_tuple_target = 8160, vacuum_truncate = off);
    ALTER TABLE outbox SET (vacuum_truncate = off)";

pub(crate) struct Postgres {
    client: Client,
    statements: HashMap<String, Statement>,
    /// The key of the lock by which this store's writers take turns.
    lock: i64,
    largest_row: usize,
    driver: Driver,
}

/// Runs one connection on whichever thread is waiting for it.
struct Driver(Option<Runtime>);

impl Driver {
    fn new() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self(Some(runtime.map_err(|error| Error::Unavailable(error.to_string()))?)))
    }

    fn wait<T, E: Into<Error>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        let runtime = self.0.as_ref().expect("the runtime is there until it is dropped");
        let outcome = runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await });
        outcome.map_err(|_| Error::Unavailable("Postgres does not answer".into()))?.map_err(E::into)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // A plain drop would panic if this happened in asynchronous code.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Postgres {
    pub fn connect(url: &Secret, schema: &str, access: Access) -> Result<Self> {
        let server = postgres::Postgres::from_url(url.expose())?;
        let driver = Driver::new()?;
        let mut client = driver.wait(server.connect())?;
        let key = "SELECT hashtextextended('custody store ' || $1, 0)";
        let lock = driver.wait(client.query_one(key, &[&schema]))?.try_get(0)?;
        let entered = driver.wait(enter(&mut client, schema, access, lock));
        entered.map_err(|error| error.naming(format_args!("schema {schema} of {server}")))?;
        Ok(Self { client, statements: HashMap::new(), lock, largest_row: 0, driver })
    }

    fn prepared(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.driver.wait(self.client.prepare(&sql.replace('?', "$")))?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

async fn enter(client: &mut Client, schema: &str, access: Access, lock: i64) -> Result<()> {
    let name = identifier(schema);
    client.batch_execute(&format!("{SETTINGS}; SET search_path = {name}")).await?;
    let version = postgres::version(client, COMPONENT, SCHEMA.len()).await?;
    match access {
        Access::Read if version == 0 => Err(Error::no_store()),
        Access::Read => Ok(client.batch_execute("SET default_transaction_read_only = on").await?),
        Access::Resume if version == 0 => Err(Error::gone()),
        Access::Write | Access::Resume => {
            if version < SCHEMA.len() {
                migrate(client, &name, lock).await?;
            }
            Ok(())
        }
    }
}

async fn migrate(client: &mut Client, schema: &str, lock: i64) -> Result<()> {
    // Even `IF NOT EXISTS` needs a right that the owner of a schema made for us may lack.
    if client.query_one("SELECT current_schema() IS NULL", &[]).await?.try_get(0)? {
        let create = format!("CREATE SCHEMA IF NOT EXISTS {schema}");
        client.batch_execute(&format!("SELECT pg_advisory_xact_lock({lock}); {create}")).await?;
    }
    let mut steps = SCHEMA.map(|step| {
        step.replace("INTEGER", "BIGINT").replace("BLOB", "BYTEA").replace("WITHOUT ROWID", "")
    });
    steps[0].push_str(TUNING);
    Ok(postgres::migrate(client, COMPONENT, &steps.each_ref().map(String::as_str)).await?)
}

fn identifier(name: &str) -> String {
    let name = match name.len() {
        ..=MAX_NAME => name.to_owned(),
        _ => format!("{}_{}", &name[..name.floor_char_boundary(50)], Digest::of(name).short()),
    };
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Connection for Postgres {
    fn begin(&mut self, mode: Mode) -> Result<()> {
        // A writer that has stopped in the middle of its turn must not hold up the others.
        let turn = format!(
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s';
             SELECT pg_advisory_xact_lock({})",
            self.lock
        );
        let sql = match mode {
            Mode::Snapshot => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".to_owned(),
            Mode::Unsynced => format!("{turn}; SET LOCAL synchronous_commit = off"),
            // Said each time, since the server's own default may be not to wait.
            Mode::Synced | Mode::Wiping => format!("{turn}; SET LOCAL synchronous_commit = on"),
        };
        self.driver.wait(self.client.batch_execute(&sql))
    }

    fn commit(&mut self) -> Result<()> {
        self.driver.wait(self.client.batch_execute("COMMIT"))
    }

    fn execute_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<Vec<u64>> {
        let statement = self.prepared(sql)?;
        // Each is sent when it is first polled, so they all travel together.
        let runs = rows.iter().map(|params| self.client.execute_raw(&statement, params.iter()));
        self.driver.wait(runs.collect::<FuturesOrdered<_>>().try_collect())
    }

    fn scan(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let statement = self.prepared(sql)?;
        let mut rows = pin!(self.driver.wait(self.client.query_raw(&statement, params.iter()))?);
        // `each` runs outside the driver, so it may take its time and use another connection.
        while let Some(row) = self.driver.wait(rows.try_next())? {
            let columns = (0..row.len()).map(move |index| column(&row, index));
            let row = Row::new(columns.collect::<Result<_>>()?);
            self.largest_row = self.largest_row.max(row.size());
            if each(row)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn has_large_buffers(&self) -> bool {
        self.largest_row > LARGE_ROW_BYTES
    }

    fn is_closed(&mut self) -> bool {
        // Gives the connection a turn to read what came while nobody was waiting.
        let turn = self.driver.wait(async {
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
            Ok::<_, Error>(())
        });
        turn.is_err() || self.client.is_closed()
    }
}

fn column(row: &tokio_postgres::Row, index: usize) -> Result<Value<'static>> {
    Ok(match *row.columns()[index].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(index)?.into(),
        Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(index)?.into(),
        _ => row.try_get::<_, Option<String>>(index)?.into(),
    })
}

impl ToSql for Value<'_> {
    fn to_sql(
        &self,
        column: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) => number.to_sql_checked(column, out),
            // Postgres refuses a NUL, and a name that an agent chose must not fail others' calls.
            Self::Text(text) if text.contains('\0') => {
                text.replace('\0', "\u{fffd}").to_sql_checked(column, out)
            }
            Self::Text(text) => text.as_ref().to_sql_checked(column, out),
            Self::Blob(bytes) => (&bytes[..]).to_sql_checked(column, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl From<PostgresError> for Error {
    fn from(error: PostgresError) -> Self {
        match error {
            PostgresError::Url(_) | PostgresError::Newer(..) => Self::Unusable(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        PostgresError::from(error).into()
    }
}
