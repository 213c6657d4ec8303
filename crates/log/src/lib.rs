//! The Merkle log: sequencer, storage, HTTP API, tenants and signer.
//!
//! ```text
//! api -> service (who may, how often) -> tree (one sequencer each) -> storage (file, Postgres)
//!           |                              |-> signer
//!           '-> registry <- publisher -----'
//! ```
//!
//! [`Service`] is a whole log server, and [`LocalLog`] is one tree inside a gateway. All
//! administration goes through the [`Registry`], with or without a server running.

pub mod registry;
pub mod signer;

mod api;
mod error;
mod local;
mod month;
mod publisher;
mod service;
mod storage;
#[cfg(test)]
mod testing;
mod tree;

pub use api::Welcome;
pub use error::{LogError, Result};
pub use local::LocalLog;
pub use month::Month;
// Public only for the fuzz targets.
#[doc(hidden)]
pub use publisher::Tile;
pub use publisher::{PushWitness, Schedule};
pub use registry::{Location, Registry};
pub use service::{DeclaredTenant, Options, Service};
pub use storage::file::{Pruned, prune};
