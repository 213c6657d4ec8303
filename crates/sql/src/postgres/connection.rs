//! A blocking connection to Postgres, which sends all that a transaction has queued in one round
//! trip.

use std::ops::ControlFlow;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::{join, join_all};
use tokio::runtime::Runtime;
use tokio_postgres::{Client, RowStream};

use super::{CONFLICT, PostgresConfig, QUERY_TIMEOUT, convert_row, query, timed_out};
use crate::{Command, Connection, Dialect, Error, Mode, Reply, Result, Row, Value};

const LARGE_ROW_BYTES: usize = 1 << 20;
/// How long a process may be silent in a write transaction before the server ends that.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// The same, in the middle of the one message that writes and commits. It holds locks by then.
const COMMIT_IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// The slowest upload for which that timeout is extended.
const MIN_BYTES_PER_MILLISECOND: usize = 1000;

/// A blocking connection to Postgres.
pub struct PostgresConnection {
    client: Client,
    /// The `SET LOCAL` statements with which every transaction begins, each with its semicolon.
    pub settings: String,
    /// The key of an advisory lock that write transactions share, so that one in
    /// [`Mode::Exclusive`] can exclude the others.
    pub write_lock: Option<i64>,
    /// The mode of the open transaction.
    mode: Option<Mode>,
    /// The script that goes ahead of the next statement, such as the one that begins the transaction.
    begin: Option<String>,
    queued: Vec<Request>,
    largest_row: usize,
    driver: Driver,
}

enum Request {
    Script(String),
    /// The statements of one [`Command`], with their parameters.
    Statements(Vec<(String, Vec<Value<'static>>)>, Reply),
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
        Ok(PostgresConnection {
            client: driver.wait(self.open_client())?,
            settings: String::new(),
            write_lock: None,
            mode: None,
            begin: None,
            queued: Vec::new(),
            largest_row: 0,
            driver,
        })
    }
}

impl Request {
    /// The client library sends a request when it is first polled. So requests that are joined go
    /// out together, and in order.
    async fn run(&self, client: &Client) -> Result<()> {
        let (statements, reply) = match self {
            Self::Script(script) => return Ok(client.batch_execute(script).await?),
            Self::Statements(statements, reply) => (statements, reply),
        };
        let runs = statements.iter().map(async |(sql, params)| {
            query(client, sql, params).await?.try_collect::<Vec<_>>().await
        });
        let mut rows = Vec::new();
        for run in join_all(runs).await {
            rows.extend(run?);
        }
        reply.fill(rows.iter().map(convert_row).collect::<Result<_>>()?);
        Ok(())
    }

    fn size(&self) -> usize {
        let Self::Statements(statements, _) = self else { return 0 };
        statements.iter().flat_map(|(_, params)| params).map(Value::size).sum()
    }
}

impl PostgresConnection {
    /// Sends `requests` in one round trip, and returns the first error.
    fn send(&mut self, requests: impl IntoIterator<Item = Request>) -> Result<()> {
        let begin = self.begin.take().map(Request::Script);
        let requests: Vec<_> = begin.into_iter().chain(requests).collect();
        let runs = requests.iter().map(|request| request.run(&self.client));
        self.driver.wait(async { join_all(runs).await.into_iter().collect::<Result<()>>() })
    }

    /// Starts a statement at once, in the round trip that begins the transaction if that is due.
    fn start(&mut self, sql: &str, params: &[Value<'_>]) -> Result<RowStream> {
        let begin = self.begin.take();
        let beginning = async {
            match &begin {
                Some(script) => self.client.batch_execute(script).await,
                None => Ok(()),
            }
        };
        self.driver.wait(async {
            let (begun, rows) = join(beginning, query(&self.client, sql, params)).await;
            begun.and(rows)
        })
    }
}

impl Connection for PostgresConnection {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn begin(&mut self, mode: Mode) -> Result<()> {
        let script = match mode {
            Mode::Snapshot => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;".to_owned(),
            _ => begin_writing(mode, self.write_lock),
        };
        (self.mode, self.begin) = (Some(mode), Some(script + &self.settings));
        Ok(())
    }

    fn queue(&mut self, command: Command<'_>) -> Result<Reply> {
        if command.is_empty() {
            return Ok(Vec::new().into());
        }
        let statement = |(params, rows): (&[Value<'_>], usize)| {
            let text = command.text(rows);
            let sql = if command.is_required { require(&text, rows) } else { text.into_owned() };
            (sql, params.iter().map(Value::to_static).collect())
        };
        let (statements, reply) =
            (command.runs(Dialect::Postgres).map(statement), Reply::default());
        self.queued.push(Request::Statements(statements.collect(), reply.clone()));
        Ok(reply)
    }

    fn lock(&mut self, name: &str) -> Result<()> {
        let sql = "SELECT COUNT(*) FROM pg_advisory_xact_lock(hashtextextended($1, $2))";
        self.queue(Command::one(sql, [name.into(), self.write_lock.unwrap_or(0).into()])).map(drop)
    }

    fn flush(&mut self) -> Result<()> {
        let queued = std::mem::take(&mut self.queued);
        self.send(queued)
    }

    fn commit(&mut self) -> Result<()> {
        let (mode, mut requests) = (self.mode.take(), std::mem::take(&mut self.queued));
        if mode.is_none() || (requests.is_empty() && self.begin.take().is_some()) {
            return Ok(());
        }
        if mode != Some(Mode::Snapshot) && !requests.is_empty() {
            let upload =
                requests.iter().map(Request::size).sum::<usize>() / MIN_BYTES_PER_MILLISECOND;
            let timeout = idle_timeout(COMMIT_IDLE_TIMEOUT + Duration::from_millis(upload as u64));
            self.begin.get_or_insert_default().push_str(&timeout);
        }
        // If a statement fails, this rolls the transaction back.
        requests.push(Request::Script("COMMIT".into()));
        self.send(requests)
    }

    fn roll_back(&mut self) -> Result<()> {
        self.queued.clear();
        match (self.mode.take(), self.begin.take()) {
            (Some(_), None) => self.execute_script("ROLLBACK"),
            _ => Ok(()),
        }
    }

    fn execute_script(&mut self, sql: &str) -> Result<()> {
        self.send([Request::Script(sql.to_owned())])
    }

    fn scan(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        visit: &mut dyn FnMut(Row) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut rows = pin!(self.start(sql, params)?);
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

fn begin_writing(mode: Mode, write_lock: Option<i64>) -> String {
    // The setting is always given, because the server's default may be not to wait for the disk.
    let synchronous = if mode == Mode::Unsynced { "off" } else { "on" };
    let mut script = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = {synchronous}; {}",
        idle_timeout(IDLE_TIMEOUT)
    );
    let kind = if mode == Mode::Exclusive { "lock" } else { "lock_shared" };
    script.extend(write_lock.map(|key| format!("SELECT pg_advisory_xact_{kind}({key});")));
    script
}

/// The timeout releases the locks of a process that has vanished in the middle of a transaction.
fn idle_timeout(timeout: Duration) -> String {
    format!("SET LOCAL idle_in_transaction_session_timeout = {};", timeout.as_millis())
}

/// Makes `sql` fail unless it selects or changes this many `rows`. SQL has no statement that raises
/// an error, so a cast does, with a text that explains it to whoever reads the server's log.
fn require(sql: &str, rows: usize) -> String {
    let returning = if sql.starts_with("SELECT") { "" } else { "RETURNING 1" };
    format!(
        "WITH found AS ({sql} {returning})
         SELECT CAST(CASE WHEN COUNT(*) = {rows} THEN '1' ELSE '{CONFLICT}' END AS BIGINT) FROM found"
    )
}
