//! A blocking connection to Postgres.

use std::ops::ControlFlow;
use std::pin::pin;

use deadpool_postgres::ClientWrapper;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::runtime::Runtime;

use super::{PostgresConfig, QUERY_TIMEOUT, convert_row, timed_out};
use crate::{Connection, Dialect, Error, Mode, Result, Row, Value};

const LARGE_ROW_BYTES: usize = 1 << 20;

/// A blocking connection to Postgres.
pub struct PostgresConnection {
    client: ClientWrapper,
    /// The key of an advisory lock that each write transaction takes as it begins, so that they run
    /// one at a time as on SQLite.
    pub write_lock: Option<i64>,
    largest_row: usize,
    driver: Driver,
}

/// A runtime that drives one connection on whichever thread is waiting for it.
struct Driver(Option<Runtime>);

impl Driver {
    fn wait<T, E: Into<Error>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        let runtime = self.0.as_ref().expect("the runtime is there until it is dropped");
        let outcome = runtime.block_on(async { tokio::time::timeout(QUERY_TIMEOUT, work).await });
        outcome.map_err(|_| timed_out())?.map_err(E::into)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // A plain drop would panic if this happened in asynchronous code.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl PostgresConfig {
    /// Opens a blocking connection.
    pub fn connect(&self) -> Result<PostgresConnection> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let driver = Driver(Some(runtime.map_err(Error::unavailable)?));
        let client = driver.wait(self.open_client())?;
        Ok(PostgresConnection { client, write_lock: None, largest_row: 0, driver })
    }
}

impl Connection for PostgresConnection {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn begin(&mut self, mode: Mode) -> Result<()> {
        if mode == Mode::Snapshot {
            return self.execute_script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        }
        // The setting is always given, because the server's default may be not to wait for the disk.
        let synchronous = if mode == Mode::Unsynced { "off" } else { "on" };
        // The timeout releases the locks of a process that has stopped in the middle of a transaction.
        let mut script = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = {synchronous};
             SET LOCAL idle_in_transaction_session_timeout = '10s';"
        );
        script.extend(self.write_lock.map(|key| format!("SELECT pg_advisory_xact_lock({key})")));
        self.execute_script(&script)
    }

    fn commit(&mut self) -> Result<()> {
        self.execute_script("COMMIT")
    }

    fn execute_script(&mut self, sql: &str) -> Result<()> {
        self.driver.wait(self.client.batch_execute(sql))
    }

    fn execute_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<Vec<u64>> {
        self.driver.wait(async {
            let statement = self.client.prepare_cached(sql).await?;
            // Each is sent when it is first polled, so together they take one round trip.
            let runs = rows.iter().map(|params| self.client.execute_raw(&statement, params.iter()));
            runs.collect::<FuturesOrdered<_>>().try_collect().await
        })
    }

    fn scan(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        visit: &mut dyn FnMut(Row) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut rows = pin!(self.driver.wait(async {
            self.client.query_raw(&self.client.prepare_cached(sql).await?, params.iter()).await
        })?);
        // `visit` runs outside the driver, so it may take its time and use another connection.
        while let Some(row) = self.driver.wait(rows.try_next())?.map(|row| convert_row(&row)) {
            let row = row?;
            self.largest_row = self.largest_row.max(row.size());
            if visit(row).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn has_large_buffers(&self) -> bool {
        self.largest_row > LARGE_ROW_BYTES
    }

    fn is_closed(&mut self) -> bool {
        // Yielding lets the connection's task read what arrived while no thread was driving it.
        let polled = self.driver.wait(async {
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
            Ok::<_, Error>(())
        });
        polled.is_err() || self.client.is_closed()
    }
}
