//! Signed run receipts of a coding agent's sessions.
//!
//! ```text
//! agent -> hook -> Session (rows) -> journal on disk -> seal -> receipt -> outbox -> log
//! ```
//!
//! The agent starts one process for each event, and several at once. [`Session`] decides what an
//! event adds and does no I/O; a [`Recorder`] holds the session's lock and its files. [`settings`]
//! registers the hooks.

pub mod outbox;
pub mod settings;

mod agent;
mod config;
mod error;
mod home;
mod indent;
mod link;
mod outcome;
mod recorder;
mod seal;
mod session;
#[cfg(test)]
mod tests;
mod tool_call;

pub use agent::Agent;
pub use config::{Config, LogConfig};
pub use error::Error;
pub use home::Home;
pub use link::Link;
pub use recorder::{HookEnv, HookOutcome, Recorder, hook};
pub use seal::{Producer, Sealed};
pub use session::Session;
