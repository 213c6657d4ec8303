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
    #[command(flatten)]
    Gateway(commands::gateway::Command),
    #[command(flatten)]
    Evidence(commands::evidence::Command),
    #[command(flatten)]
    Relay(commands::relay::Command),
    #[command(flatten)]
    Consequential(commands::consequential::Command),
    #[command(flatten)]
    Cluster(commands::cluster::Command),
    #[command(flatten)]
    Review(commands::review::Command),
    #[command(flatten)]
    Upkeep(commands::upkeep::Command),
    #[command(flatten)]
    Log(commands::log::Command),
    /// Run the portal in which a log's tenants manage their keys, members and plan
    Portal(Box<commands::portal::serve::Args>),
    #[command(flatten)]
    Verifier(commands::verifier::Command),
    /// Print a shell's completion script
    Completions(commands::completions::Args),
}

impl Cli {
    /// Runs the chosen command to its end.
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self.command {
            Command::Gateway(command) => command.run().await,
            Command::Evidence(command) => command.run().await,
            Command::Relay(command) => command.run().await,
            Command::Consequential(command) => command.run().await,
            Command::Cluster(command) => command.run().await,
            Command::Review(command) => command.run().await,
            Command::Upkeep(command) => command.run().await,
            Command::Log(command) => command.run().await,
            Command::Portal(args) => args.run().await,
            Command::Verifier(command) => command.run().await,
            Command::Completions(args) => args.run(),
        }
    }
}
