//! The auditor's side: find calls, explain them, and prove that none is missing.
//!
//! Everything here reads a [`Source`]: a receipts directory, a store, an export or a gateway in a
//! cluster. [`search`] finds calls in one, and [`listing`] prints them.

pub mod export;
pub mod listing;
pub mod period;
pub mod search;

mod error;
mod source;

pub use error::{Error, Result};
pub use source::{Source, Unreadable};
