//! The released fixtures on Postgres. `cargo test` runs the same suite on SQLite and files.

#[path = "../../../../../gateway-image/tests/cli/released/suite/mod.rs"]
mod suite;

use custody_e2e::Postgres;

/// The server for the fixtures' database, if they have one.
fn database_server() -> Option<Postgres> {
    Some(Postgres::start())
}
