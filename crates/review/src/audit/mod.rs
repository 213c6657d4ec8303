//! Checking evidence in bulk, offline and on every core.
//!
//! [`directory`] and [`store`] check each receipt that is there. [`export`] also proves that none is missing.
//! An [`Inventory`] looks for missing leaves in any source.

mod completeness;
mod findings;
mod inventory;
mod leaves;
mod plain;
mod ranges;
mod statements;

pub use completeness::export;
pub use findings::{Audit, Finding, Problem};
pub use inventory::Inventory;
pub use plain::{directory, store};

/// Is told now and then how much is done, and of how much.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// How many files are checked side by side between two reports of progress.
const BATCH: usize = 2048;
