//! The tests that every backend must pass. The parent module's `new_location` says where each store goes.

mod calls;
mod guards;
mod indexing;
mod maintenance;
mod reading;
pub mod samples;
mod sessions;
mod statements;

use std::time::Duration;

use custody_store::{Begun, Claims, Database, Intent, Location, Options, Store};

use super::new_location;

/// Opens a store with a lease that no slow test outlasts.
pub async fn open(location: &Location) -> Database {
    let options = Options { lease: Duration::from_secs(600), ..Options::default() };
    Database::open_with(location, options).await.unwrap()
}

/// Begins a call that claims nothing.
pub async fn begin(store: &Database, intent: Intent) -> Begun {
    store.begin(intent, Claims::default()).await.unwrap().unwrap()
}
