//! The commands for human approvals, histories and financial operations.

pub mod history;
pub mod reconcile;
pub mod requests;
mod sign;
mod target;
