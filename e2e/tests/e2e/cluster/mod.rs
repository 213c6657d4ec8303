//! Tests of Custody on a real cluster, where Helm has installed the operator.

mod main_job;
mod operator;
mod shop;
mod upgrade;
