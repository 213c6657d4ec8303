//! The list of commands. Each one's flags and work live in `commands`.

use clap::{Parser, Subcommand};

use crate::commands;
use crate::outcome::Outcome;

/// A chain of custody for AI agents' tool calls.
#[derive(Parser)]
#[command(name = "custody", version, arg_required_else_help = true)]
#[command(after_help = "Exit status: 0 done or verified, 1 not verified, 2 could not run.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a shell's completion script
    Completions(commands::completions::Args),
}

impl Cli {
    /// Runs the chosen command to its end.
    #[tokio::main]
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self.command {
            Command::Completions(args) => args.run(),
        }
    }
}
