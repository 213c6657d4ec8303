//! Checking evidence in bulk, offline and on every core.
//!
//! [`directory`] and [`store`] check each receipt that is there. [`export`] also proves that none is missing.
//! An [`Inventory`] looks for missing leaves in any source.

mod completeness;
mod findings;
mod inventory;
mod leaves;
mod ranges;
mod receipts;
mod statements;

pub use completeness::export;
pub use findings::{Audit, Finding, Problem};
pub use inventory::Inventory;
pub use receipts::{directory, store};

/// A callback that is given the number of finished items and the total.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// How many files are checked in parallel between two reports of progress.
const BATCH_SIZE: usize = 2048;
