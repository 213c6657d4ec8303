//! Tests of the store, approvals and budgets.

mod plumbing;
