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
    let cli = cli::Cli::parse();
    outcome::exit_code(runtime().and_then(|runtime| runtime.block_on(cli.run())))
}

/// Half the cores run tasks. The store's thread and the kernel's I/O keep the others busy, and
/// workers that compete with them only pass calls from cache to cache.
fn runtime() -> anyhow::Result<tokio::runtime::Runtime> {
    let workers = std::thread::available_parallelism()?.get().div_ceil(2);
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?)
}
