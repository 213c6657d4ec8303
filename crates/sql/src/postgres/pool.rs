//! A pool of asynchronous connections to Postgres.

use std::pin::pin;
use std::sync::Arc;

use deadpool_postgres::{Manager, Object, Runtime};
use futures_util::TryStreamExt;
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::{
    CONNECT_TIMEOUT, PostgresConfig, QUERY_TIMEOUT, TCP_TIMEOUT, convert_row, query, timed_out,
};
use crate::{Decode, Error, Result, Row, Statement, Value};

/// Asynchronous connections to one database, opened as they are needed. Clones share them.
#[derive(Clone)]
pub struct PostgresPool {
    pool: deadpool_postgres::Pool,
    pub(crate) config: Arc<PostgresConfig>,
}

impl PostgresPool {
    /// Makes a pool of at most `size` connections to the database at `url`.
    pub fn new(url: &str, size: usize) -> Result<Self> {
        let config = PostgresConfig::from_url(url)?;
        let manager = Manager::new(config.config.clone(), config.tls.clone());
        let builder = deadpool_postgres::Pool::builder(manager)
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .create_timeout(Some(CONNECT_TIMEOUT))
            .wait_timeout(Some(TCP_TIMEOUT));
        Ok(Self { pool: builder.build().map_err(Error::unavailable)?, config: config.into() })
    }

    /// Runs one statement as a transaction of its own, in one round trip, and returns its rows.
    pub async fn query<T: Decode>(&self, sql: &str, params: &[Value<'_>]) -> Result<Vec<T>> {
        self.fetch(sql, params).await?.iter().map(|row| convert_row(row)?.read()).collect()
    }

    /// Runs `work` while holding the advisory lock `name`, unless another process holds it.
    pub async fn with_try_lock(&self, name: &str, work: impl Future<Output = ()>) -> Result<()> {
        let mut client = self.client().await?;
        let locked = async {
            let lock = async {
                let transaction = client.transaction().await?;
                let sql = "SELECT pg_try_advisory_xact_lock(hashtext($1))";
                let row = transaction.query_typed_one(sql, &[(&name, Type::TEXT)]).await?;
                Ok((row.try_get(0)?, transaction))
            };
            let (is_locked, transaction) = match timeout(QUERY_TIMEOUT, lock).await? {
                Ok(locked) => locked,
                Err(error) => return Ok(Err(error)),
            };
            if is_locked {
                work.await;
            }
            timeout(QUERY_TIMEOUT, transaction.commit()).await
        };
        release(locked.await, client)
    }

    pub(crate) async fn named_rows(&self, query: &Statement) -> Result<(Vec<String>, Vec<Row>)> {
        let rows = self.fetch(&query.text, &query.params).await?;
        let columns = rows.first().map_or(&[][..], |row| row.columns());
        let names = columns.iter().map(|column| column.name().to_owned()).collect();
        Ok((names, rows.iter().map(convert_row).collect::<Result<_>>()?))
    }

    pub(crate) async fn change(&self, first: &Statement, then: &[Statement]) -> Result<u64> {
        let mut client = self.client().await?;
        let change = async {
            let transaction = client.transaction().await?;
            let changed = execute(transaction.client(), first).await?;
            for next in if changed > 0 { then } else { &[] } {
                execute(transaction.client(), next).await?;
            }
            transaction.commit().await.map(|()| changed)
        };
        release(timeout(QUERY_TIMEOUT, change).await, client)
    }

    async fn fetch(&self, sql: &str, params: &[Value<'_>]) -> Result<Vec<tokio_postgres::Row>> {
        let client = self.client().await?;
        let rows = async { query(&client, sql, params).await?.try_collect().await };
        release(timeout(QUERY_TIMEOUT, rows).await, client)
    }

    async fn client(&self) -> Result<Object> {
        self.pool.get().await.map_err(Error::unavailable)
    }
}

/// Runs a statement and returns how many rows it changed.
async fn execute(client: &Client, statement: &Statement) -> Result<u64, tokio_postgres::Error> {
    let mut rows = pin!(query(client, &statement.text, &statement.params).await?);
    while rows.try_next().await?.is_some() {}
    Ok(rows.rows_affected().unwrap_or(0))
}

/// Returns `client` to its pool, unless it timed out and so is still waiting for an answer.
fn release<T>(
    outcome: Result<Result<T, tokio_postgres::Error>, Elapsed>,
    client: Object,
) -> Result<T> {
    let Ok(answer) = outcome else {
        drop(Object::take(client));
        return Err(timed_out());
    };
    Ok(answer?)
}
