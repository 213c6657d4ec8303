//! The `custody-operator` program.

use std::process::ExitCode;

use clap::Parser;
use custody_operator::Options;

#[tokio::main]
async fn main() -> ExitCode {
    custody_plumbing::logging::init();
    let options = Options::parse();
    if let Some(warning) = custody_operator::PANIC_WARNING {
        tracing::error!("{warning}");
    }
    match custody_operator::run(options).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{}", custody_plumbing::http::describe(&error));
            ExitCode::from(2)
        }
    }
}
