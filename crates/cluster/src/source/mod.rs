//! Builds a gateway's snapshot from watches on the API server.
//!
//! ```text
//! watch (one for each kind of object) -> WatchSet -> Change -> ClusterState -> Snapshot
//! ```
//!
//! Only [`watch`] and [`WatchSet`] do I/O. `custody_api::contract` says what is watched, and why.

mod cluster_state;
mod grant_index;
#[cfg(test)]
mod tests;
mod watch;
mod watch_set;

pub use cluster_state::{ClusterState, ReplicaState};
pub use grant_index::GrantIndex;
pub use watch::Event;
pub use watch_set::{Change, WatchId, WatchSet};
