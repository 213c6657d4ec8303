//! The store on SQLite. The end-to-end tests run the same contract on Postgres.
#![cfg(test)]

mod contract;
mod sqlite;

use custody_store::Location;
use tempfile::TempDir;

/// The location for a new store, and the directory that must outlive it.
fn new_location() -> (Location, TempDir) {
    let dir = TempDir::new().unwrap();
    (Location::Dir(dir.path().join("store")), dir)
}
