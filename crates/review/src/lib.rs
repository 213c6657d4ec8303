//! The auditor's side: find calls, explain them, and prove that none is missing.
//!
//! Everything here reads a [`Source`]: a receipts directory, a store, an export or a gateway in a
//! cluster. [`search`] finds calls in one, [`explain`] answers ten questions about a call, and
//! [`simulate`] replays them all under another policy. An [`export`] takes a period offline, where
//! an [`audit`] accounts for every leaf of the log. The [`console`] shows it all as pages.

pub mod audit;
pub mod console;
pub mod explain;
pub mod export;
pub mod ledger;
pub mod listing;
pub mod period;
pub mod search;
pub mod simulate;
pub mod standalone;

mod error;
mod file_pool;
mod logs;
mod replay;
mod source;
#[cfg(test)]
mod tests;

pub use error::{Error, Result};
pub use logs::Logs;
pub use source::{Source, Unreadable};
