//! The command line of `custody-gateway`, and the switch from `custody` to that program.

use std::env;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;

use crate::commands::cluster::pod;
use crate::commands::gateway::run;
use crate::outcome::Outcome;

const NAME: &str = "custody-gateway";

/// Runs a gateway as `custody` does, in less memory.
#[derive(clap::Parser)]
#[command(name = NAME, version, defer = true)]
pub enum Cli {
    /// Run a gateway from a gateway.json, over stdio or HTTP
    Gateway(run::Args),
    /// Run the gateway of a CustodyPolicy, as the operator's pods do
    Pod(pod::Args),
}

impl Cli {
    /// Runs the chosen command.
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Gateway(args) => args.run().await,
            Self::Pod(args) => args.run().await,
        }
    }
}

/// Replaces this process with the `custody-gateway` beside it, and passes on its arguments. Returns
/// if there is none.
///
/// The image makes this choice and not the operator, which cannot know what a pinned image holds.
pub fn switch_if_installed() -> anyhow::Result<()> {
    let Ok(own_path) = env::current_exe() else { return Ok(()) };
    let program = own_path.with_file_name(NAME);
    match Command::new(&program).args(env::args_os().skip(1)).exec() {
        error if error.kind() == ErrorKind::NotFound => Ok(()),
        error => Err(error).with_context(|| format!("cannot run {}", program.display())),
    }
}
