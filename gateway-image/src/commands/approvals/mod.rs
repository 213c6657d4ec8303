//! The commands for human approvals and financial operations.

pub mod reconcile;
pub mod requests;
mod sign;
mod target;
