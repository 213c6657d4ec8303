//! The programs `custody` and `custody-gateway`. They parse the command line and wire libraries
//! together.

#[macro_use]
mod printing;

mod cli;
mod commands;
mod gateway_program;
mod help;
mod inputs;
mod listening;
mod outcome;

use std::convert::Infallible;
use std::env;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use crate::outcome::Outcome;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long the allocator keeps freed memory before it gives that back to the kernel.
const PURGE_DELAY_MILLIS: std::ffi::c_long = 10;

/// The `main` of `custody`.
pub fn run_any_command() -> ExitCode {
    if cli::is_linked_as("kubectl_complete-custody") {
        let words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        return outcome::exit_code(commands::completions::for_kubectl(&Vec::from_iter(words)));
    }
    run(cli::Cli::read().run())
}

/// The `main` of `custody-gateway`.
pub fn run_gateway_command() -> ExitCode {
    run(gateway_program::Cli::parse().run())
}

fn run(command: impl Future<Output = anyhow::Result<Outcome>>) -> ExitCode {
    // With the default of a second, the peak includes much that was freed long before. With none,
    // every large buffer is faulted in afresh, which nearly doubles the CPU of a large call.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLIS);
    custody_plumbing::logging::init();
    custody_plumbing::host::raise_file_limit();
    let run = async {
        // Each thread has a heap of its own. This one accepts the connections.
        tokio::spawn(release_free_memory());
        tokio::select! {
            outcome = command => outcome,
            never = release_free_memory() => match never {},
        }
    };
    outcome::exit_code(runtime().and_then(|runtime| runtime.block_on(run)))
}

/// Tasks run on half of the cores. The store's thread and the kernel's I/O keep the others busy,
/// and more workers would only move calls between the cores' caches.
fn runtime() -> anyhow::Result<tokio::runtime::Runtime> {
    let workers = std::thread::available_parallelism()?.get().div_ceil(2);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // A task that yields is resumed after this many others have run. A call is polled several
    // times, so Tokio's default would make the store's batches smaller.
    Ok(builder.worker_threads(workers).event_interval(300).enable_all().build()?)
}

/// The allocator gives memory back to the kernel only while it is in use, so a server would
/// otherwise stay at its peak once a burst of large calls has ended.
async fn release_free_memory() -> Infallible {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        mimalloc::collect(true);
    }
}
