//! The released fixtures on SQLite and files. The end-to-end tests run the same suite on Postgres.

mod suite;

use custody_e2e::Postgres;

/// The server for the fixtures' database, if they have one.
fn database_server() -> Option<Postgres> {
    None
}
