//! Tests of Custody on a real cluster, where Helm has installed the operator.

mod approvals;
mod holders;
mod local;
mod main_job;
mod operator;
mod plugin;
mod shop;
mod upgrade;
mod upkeep;
mod without_operator;
mod witnesses;
