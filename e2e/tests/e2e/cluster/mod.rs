//! Tests of Custody on a real cluster, where Helm has installed the operator.

mod approvals;
mod helm_release;
mod holders;
mod local;
mod main_job;
mod operator;
mod plugin;
mod refunds_example;
mod restore;
mod without_operator;
mod witnesses;
