//! Appends to a log and verifies its answers; witnesses, monitors and exports it.
//!
//! A gateway appends through the [`Log`] trait, which [`RemoteLog`] implements. Auditors read with
//! a [`LogReader`]. The [`witness`], the [`monitor`] and the [`export`] are built on that. What a
//! log and its clients must agree on is in [`wire`], [`multiproof`] and [`logfile`].

pub mod export;
pub mod logfile;
pub mod monitor;
pub mod multiproof;
pub mod wire;
pub mod witness;

mod append;
mod endpoint;
mod reader;
mod remote;

pub use append::{AppendError, Leaf, Log, MAX_BATCH, NewestHead, SignedHead};
pub use endpoint::{Endpoint, FetchError};
pub use reader::{CheckpointReader, HistoryError, LogReader, WitnessReader};
pub use remote::{RemoteLog, RemoteOptions};
