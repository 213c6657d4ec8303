//! A gateway's snapshot, kept current from the API server.
//!
//! ```text
//! watch (one for each kind of object) -> Feed -> Change -> View (with its Roster) -> Snapshot
//! ```
//!
//! Only [`watch`] and [`Feed`] do I/O. `custody_api::contract` says what is watched, and why.

mod feed;
mod roster;
#[cfg(test)]
mod tests;
mod view;
mod watch;

pub use feed::{Change, Feed, Watched};
pub use roster::Roster;
pub use view::{Standing, View};
pub use watch::Event;
