//! SQLite and Postgres behind one interface, with schema migrations.
//!
//! A statement reaches the database as it is written, with the parameters `$1`, `$2` and so on.
//! Code on a thread of its own runs transactions on a blocking [`Connection`]. Asynchronous servers
//! share a [`Pool`]. A [`Schema`] lists the migrations that create a component's tables.
//!
//! Every lock, setting and prepared statement of this crate in Postgres ends with its transaction, so
//! it works behind a connection pooler in transaction mode.

mod command;
mod connection;
mod error;
mod migration;
mod pool;
mod postgres;
mod row;
mod sqlite;
#[cfg(test)]
mod tests;
mod value;

pub use command::{Command, Reply};
pub use connection::{Connection, Dialect, Mode, Tx};
pub use error::{Error, Result};
pub use migration::{Migration, Schema};
pub use pool::{Pool, Statement};
pub use postgres::{PostgresConfig, PostgresConnection, PostgresPool};
pub use row::{Decode, Row};
pub use sqlite::SqliteConnection;
pub use value::{Value, placeholders};
