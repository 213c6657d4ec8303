//! Connecting to Postgres, and bringing a schema up to date.

mod tls;

use std::fmt;
use std::time::Duration;

use deadpool_postgres::{Manager, Pool, Runtime};
use tokio_postgres::config::Host;
use tokio_postgres::{Client, Config, GenericClient};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::http::describe;

/// How long a server may be silent before a connection to it is given up.
const PATIENCE: Duration = Duration::from_secs(10);

/// What went wrong with Postgres. No text here holds the URL, since that holds a password.
#[derive(Debug, thiserror::Error)]
pub enum PostgresError {
    /// The URL cannot be used.
    #[error("bad Postgres URL: {0}; expected postgres://USER:PASSWORD@HOST:5432/DATABASE")]
    Url(String),
    /// The server cannot be reached, or refused us.
    #[error("cannot connect to Postgres at {server}: {problem}")]
    Connect {
        /// Its host, port and database.
        server: String,
        /// The cause.
        problem: String,
    },
    /// A statement failed.
    #[error("Postgres: {0}")]
    Statement(String),
    /// A later release has changed the tables.
    #[error("the {0} tables were written by a newer Custody (version {1}); upgrade this one")]
    Newer(String, i64),
}

impl From<tokio_postgres::Error> for PostgresError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Statement(explain(&error))
    }
}

/// An error's text, without the server's details, which may quote a row.
fn explain(error: &tokio_postgres::Error) -> String {
    error.as_db_error().map_or_else(|| describe(error), |error| error.message().to_owned())
}

/// A database to connect to. It displays as its host, port and name.
#[derive(Clone)]
pub struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Postgres {
    /// Reads a connection URL. `sslmode` and `sslrootcert` mean what they do to `psql`, except that
    /// a certificate that is checked must also name the host.
    pub fn from_url(url: &str) -> Result<Self, PostgresError> {
        let mut url = url::Url::parse(url.trim()).map_err(bad_url)?;
        let tls = MakeRustlsConnect::new(tls::take_settings(&mut url)?);
        let mut config: Config = url.as_str().parse().map_err(|error| bad_url(describe(&error)))?;
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(PATIENCE);
        }
        if config.get_application_name().is_none() {
            config.application_name("custody");
        }
        config.tcp_user_timeout(PATIENCE).keepalives_idle(PATIENCE).keepalives_interval(PATIENCE);
        Ok(Self { config, tls })
    }

    /// Opens one connection, which the current runtime drives.
    pub async fn connect(&self) -> Result<Client, PostgresError> {
        let failed = |problem| PostgresError::Connect { server: self.to_string(), problem };
        // The library's own timeout ends once the socket is open, before the server has spoken.
        let connecting = tokio::time::timeout(2 * PATIENCE, self.config.connect(self.tls.clone()));
        let connected = connecting.await.map_err(|_| failed("it does not answer".to_owned()))?;
        let (client, connection) = connected.map_err(|error| failed(explain(&error)))?;
        // If the connection breaks, the client's next statement says so.
        tokio::spawn(connection);
        Ok(client)
    }

    /// A pool that opens at most `size` connections, as they are needed.
    pub fn pool(&self, size: usize) -> Pool {
        Pool::builder(Manager::new(self.config.clone(), self.tls.clone()))
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .create_timeout(Some(2 * PATIENCE))
            .wait_timeout(Some(PATIENCE))
            .build()
            .expect("a pool with a runtime may have timeouts")
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => f.write_str(name)?,
            Some(Host::Unix(path)) => path.display().fmt(f)?,
            None => {}
        }
        let port = self.config.get_ports().first().unwrap_or(&5432);
        write!(f, ":{port}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

fn bad_url(problem: impl fmt::Display) -> PostgresError {
    PostgresError::Url(problem.to_string())
}

/// Runs those of `steps` that `component` has not had yet, in one transaction. Steps are only ever
/// added at the end. Processes that start together take turns.
pub async fn migrate(
    client: &mut Client,
    component: &str,
    steps: &[&str],
) -> Result<(), PostgresError> {
    let transaction = client.transaction().await?;
    transaction
        .batch_execute(
            "SET LOCAL client_min_messages = warning;
             SELECT pg_advisory_xact_lock(hashtext('custody migrations'));
             CREATE TABLE IF NOT EXISTS custody_versions (
                 component TEXT PRIMARY KEY, version BIGINT NOT NULL)",
        )
        .await?;
    let done = version(&transaction, component, steps.len()).await?;
    for step in &steps[done..] {
        transaction.batch_execute(step).await?;
    }
    let record = "INSERT INTO custody_versions VALUES ($1, $2)
                  ON CONFLICT (component) DO UPDATE SET version = $2";
    transaction.execute(record, &[&component, &(steps.len() as i64)]).await?;
    Ok(transaction.commit().await?)
}

/// How many steps `component` has had, which is 0 in a new database and at most `known`.
pub async fn version(
    client: &impl GenericClient,
    component: &str,
    known: usize,
) -> Result<usize, PostgresError> {
    if client.query_one("SELECT to_regclass('custody_versions') IS NULL", &[]).await?.try_get(0)? {
        return Ok(0);
    }
    let select = "SELECT COALESCE(MAX(version), 0) FROM custody_versions WHERE component = $1";
    let version: i64 = client.query_one(select, &[&component]).await?.try_get(0)?;
    let done = usize::try_from(version).ok().filter(|done| *done <= known);
    done.ok_or_else(|| PostgresError::Newer(component.to_owned(), version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_never_shown() {
        let url = "postgresql://me:hunter2@db.example/app?sslmode=verify-full\n";
        assert_eq!(Postgres::from_url(url).unwrap().to_string(), "db.example:5432/app");
        for (url, cause) in [
            ("postgres://me:hunter2@db/app?sslmode=maybe", "sslmode"),
            ("postgres://me:hunter2@db/app?colour=red", "colour"),
            ("postgres://me:hunter2@db/app?sslrootcert=/no/ca.pem", "/no/ca.pem"),
            ("mysql://me:hunter2@db/app", "postgres://"),
            ("host=db password=hunter2", "postgres://"),
        ] {
            let error = Postgres::from_url(url).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
