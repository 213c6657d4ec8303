//! The `custody-operator` program.

use std::process::ExitCode;

use clap::Parser;
use custody_operator::Options;

#[tokio::main]
async fn main() -> ExitCode {
    custody_plumbing::logging::init();
    match custody_operator::run(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{}", custody_plumbing::http::describe(&error));
            ExitCode::from(2)
        }
    }
}
