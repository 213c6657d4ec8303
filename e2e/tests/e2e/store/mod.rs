//! Tests of the store, approvals and budgets.

mod approvals;
mod connections;
#[path = "../../../../crates/store/tests/store/contract/mod.rs"]
mod contract;
mod history;
mod limits;
mod operations;
pub mod payment_site;
mod postgres;
mod replicas;
mod retention;

use std::sync::{Arc, Mutex, Weak};

use custody_e2e::Postgres;
use custody_evidence::Secret;
use custody_store::Location;
use uuid::Uuid;

/// A schema for a new store, on a server that lasts as long as some test is using it.
fn new_location() -> (Location, Arc<Postgres>) {
    static SHARED: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap();
    let server = shared.upgrade().unwrap_or_else(|| Arc::new(Postgres::start()));
    *shared = Arc::downgrade(&server);
    (schema_of(&server, &Uuid::new_v4().to_string()), server)
}

fn schema_of(server: &Postgres, schema: &str) -> Location {
    Location::Postgres { url: Secret::new(server.url("postgres")), schema: schema.to_owned() }
}
