//! What the end-to-end tests and the benchmarks share: finding programs, running them and waiting.
//!
//! A helper that cannot do its job panics with the reason, which fails the test that called it.

pub mod cluster;
pub mod flood;
pub mod manual;

mod agent;
mod oracle;
mod pgbouncer;
mod postgres;
mod programs;
mod run;
mod s3;
mod server;
mod site;
mod traces;
mod wait;

pub use agent::{Agent, Answer, REVISION, fetch, message};
pub use oracle::{Report, assert_python_verifies, python_reports};
pub use pgbouncer::PgBouncer;
pub use postgres::{Postgres, psql};
pub use programs::{binary, custody, installed, node, python, repository, vectors};
pub use run::{Finished, Run, after_shell, launched_by};
pub use s3::S3;
pub use server::{Server, free_port, megabytes};
pub use site::{LOG_TOKEN, SHOP_TOKEN, Site};
pub use traces::{files_holding, files_matching};
pub use wait::{WAIT_TIMEOUT, eventually, wait_until};
