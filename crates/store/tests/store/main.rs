//! The store on SQLite. The end-to-end tests run the same contract on Postgres.
#![cfg(test)]

mod contract;
mod sqlite;

use custody_store::Location;
use tempfile::TempDir;

/// Somewhere for a new store, and what keeps it there.
fn place() -> (Location, TempDir) {
    let dir = TempDir::new().unwrap();
    (Location::Dir(dir.path().join("store")), dir)
}
