//! The `custody` program. It parses the command line and wires libraries together.

mod cli;
mod commands;
mod inputs;
mod outcome;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    custody_plumbing::logging::init();
    outcome::exit_code(cli::Cli::parse().run())
}
