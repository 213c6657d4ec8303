//! Appends to a log and verifies its answers; witnesses, monitors and exports it.
//!
//! A gateway appends through the [`Log`] trait.

mod append;

pub use append::{AppendError, Leaf, Log, MAX_BATCH, SignedHead};
