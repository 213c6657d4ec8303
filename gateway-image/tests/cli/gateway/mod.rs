//! A standalone gateway, with a real shop behind it and a real log beside it.

mod attestations;
mod calls;
mod config;
mod cookbook;
mod crashes;
mod credentials;
mod defaults;
mod delegation;
mod demo;
mod facts;
mod grants;
mod guards;
mod leaks;
mod legacy;
mod library;
mod log_failures;
mod mock;
mod openapi;
mod origins;
mod pod_program;
mod policy;
mod questions;
mod receipt_files;
mod recorder;
mod redaction;
mod replicas;
mod rules;
mod sessions;
mod slow_start;
mod sources;
mod stdio;
mod tasks;
mod tool_names;

use serde_json::{Value, json};

const REFUND: &str = "stripe.refund";

fn refund(amount: i64) -> Value {
    json!({"customer_id": "cust_123", "amount": amount})
}
