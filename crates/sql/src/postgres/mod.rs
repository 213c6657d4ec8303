//! Postgres: its connection settings, and the conversion of values and errors.

mod connection;
mod pool;
mod tls;

use std::fmt;
use std::time::Duration;

use bytes::BytesMut;
use custody_plumbing::http::describe;
use tokio_postgres::config::Host;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, RowStream};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::connection::PostgresConnection;
pub use self::pool::PostgresPool;
use crate::{Error, Result, Row, Value};

/// How long the server's host may be silent before TCP gives the connection up.
const TCP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long connecting and signing in may take. The library's timeout covers only the former.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the server may take to answer. Keep-alives do not end a wait for a frozen server.
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);

/// The text in the error of a [required](crate::Command::required) statement.
const CONFLICT: &str = "another Custody process came first, so this one will try again";

/// The settings for connecting to a database. It displays as its host, port and name.
#[derive(Clone)]
pub struct PostgresConfig {
    config: Config,
    tls: MakeRustlsConnect,
}

impl PostgresConfig {
    /// Parses a connection URL. `sslmode` and `sslrootcert` mean what they do to `psql`, except that
    /// a certificate that is checked must also name the host.
    pub fn from_url(url: &str) -> Result<Self> {
        let mut url = url::Url::parse(url.trim()).map_err(bad_url)?;
        let tls = MakeRustlsConnect::new(tls::take_settings(&mut url)?);
        let mut config: Config = url.as_str().parse().map_err(|error| bad_url(describe(&error)))?;
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(TCP_TIMEOUT);
        }
        if config.get_application_name().is_none() {
            config.application_name("custody");
        }
        config.tcp_user_timeout(TCP_TIMEOUT);
        config.keepalives_idle(TCP_TIMEOUT).keepalives_interval(TCP_TIMEOUT);
        Ok(Self { config, tls })
    }

    /// Opens one connection, which the current runtime drives.
    async fn open_client(&self) -> Result<Client> {
        let failed = |problem: &str| {
            Error::Unavailable(format!("cannot connect to Postgres at {self}: {problem}"))
        };
        let connecting =
            tokio::time::timeout(CONNECT_TIMEOUT, self.config.connect(self.tls.clone()));
        let connected = connecting.await.map_err(|_| failed("it does not answer"))?;
        let (client, connection) = connected.map_err(|error| failed(&explain(&error)))?;
        // If the connection breaks, the client's next statement reports that.
        tokio::spawn(async { drop(connection.await) });
        Ok(client)
    }
}

impl fmt::Display for PostgresConfig {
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

/// Starts a statement without naming it. A named one would outlive its transaction, and be left to
/// the next client of a connection pooler.
async fn query(
    client: &Client,
    sql: &str,
    params: &[Value<'_>],
) -> Result<RowStream, tokio_postgres::Error> {
    let type_of = |value: &Value<'_>| match value {
        Value::Null => Type::UNKNOWN,
        Value::Integer(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
        Value::Blob(_) => Type::BYTEA,
    };
    let typed: Vec<_> = params.iter().map(|value| (value, type_of(value))).collect();
    client.query_typed_raw(sql, typed).await
}

fn bad_url(problem: impl fmt::Display) -> Error {
    Error::Url(problem.to_string())
}

fn timed_out() -> Error {
    Error::unavailable("Postgres does not answer")
}

/// An error's text without the server's details, which may quote a row.
fn explain(error: &tokio_postgres::Error) -> String {
    error.as_db_error().map_or_else(|| describe(error), |error| error.message().to_owned())
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let text = explain(&error);
        if text.contains(CONFLICT) || error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED) {
            return Self::Conflict;
        }
        let remedy = match error.code() {
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                "; grant that right to this role. An upgrade adds tables, which earlier grants do not cover"
            }
            _ => "",
        };
        Self::Unavailable(format!("Postgres: {text}{remedy}"))
    }
}

fn convert_row(row: &tokio_postgres::Row) -> Result<Row> {
    let column = |index: usize| {
        Ok(match *row.columns()[index].type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.into(),
            Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(index)?.into(),
            _ => row.try_get::<_, Option<String>>(index)?.into(),
        })
    };
    (0..row.len()).map(column).collect::<Result<_>>().map(Row::new)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_never_shown() {
        let url = "postgresql://me:hunter2@db.example/app?sslmode=verify-full\n";
        assert_eq!(PostgresConfig::from_url(url).unwrap().to_string(), "db.example:5432/app");
        for (url, cause) in [
            ("postgres://me:hunter2@db/app?sslmode=maybe", "sslmode"),
            ("postgres://me:hunter2@db/app?colour=red", "colour"),
            ("postgres://me:hunter2@db/app?sslrootcert=/no/ca.pem", "/no/ca.pem"),
            ("mysql://me:hunter2@db/app", "postgres://"),
            ("host=db password=hunter2", "postgres://"),
        ] {
            let error = PostgresConfig::from_url(url).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
