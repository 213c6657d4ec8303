//! Lists the commands, and parses the command line. The flags and the code of each are in `commands`.

#[cfg(test)]
mod tests;

use std::env;
use std::path::Path;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::outcome::Outcome;
use crate::{commands, help};

pub const NAME: &str = "custody";

/// A chain of custody for AI agents' tool calls.
#[derive(Parser)]
#[command(name = NAME, version, arg_required_else_help = true)]
#[command(after_help = "Exit status: 0 done or verified, 1 not verified, 2 could not run.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    #[command(flatten)]
    Gateway(commands::gateway::Command),
    #[command(flatten)]
    Evidence(commands::evidence::Command),
    /// Serve a stdio MCP server over HTTP, to a gateway that holds the token
    Bridge(commands::relay::bridge::Args),
    /// Connect a host that only starts stdio MCP servers to a remote gateway
    Connect(commands::relay::connect::Args),
    /// List, approve and deny the calls that wait for a person's approval
    #[command(subcommand)]
    Approvals(commands::approvals::requests::Command),
    /// Show or reset what the rules remember of a caller's earlier calls
    #[command(subcommand)]
    History(commands::approvals::history::Command),
    /// Ask the provider for the outcome of a financial operation, and record it
    #[command(after_help = help::exits_1_if("the operation stays open"))]
    Reconcile(commands::approvals::reconcile::Args),
    #[command(flatten)]
    Cluster(commands::cluster::Command),
    #[command(flatten)]
    Review(commands::review::Command),
    #[command(flatten)]
    Retention(commands::retention::Command),
    #[command(flatten)]
    Log(commands::log::Command),
    /// Run the portal in which a log's tenants manage their keys, members and plan
    Portal(Box<commands::portal::serve::Args>),
    #[command(flatten)]
    Verifier(commands::verifier::Command),
    /// Print a shell's completion script
    Completions(commands::completions::Args),
}

/// Every command and flag, with its help.
pub fn definition(name: &'static str) -> clap::Command {
    let outline = Cli::command().bin_name(name);
    let mut root = outline.clone();
    root.build();
    help::finish(root.mut_subcommands(|command| help::restore_description(&outline, command)))
}

/// Whether the program was started under this name.
pub fn is_linked_as(name: &str) -> bool {
    env::args_os().next().is_some_and(|path| Path::new(&path).ends_with(name))
}

impl Cli {
    /// Parses the command line. For `--help` or a mistake, it prints a message and exits.
    pub fn read() -> Self {
        let name = if is_linked_as("kubectl-custody") { "kubectl custody" } else { NAME };
        // The complete definition costs time and memory, and is needed only for help and error
        // messages.
        let matches =
            Self::command().try_get_matches().unwrap_or_else(|_| definition(name).get_matches());
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    /// Runs the chosen command.
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self.command {
            Command::Gateway(command) => command.run().await,
            Command::Evidence(command) => command.run().await,
            Command::Bridge(args) => args.run().await,
            Command::Connect(args) => args.run().await,
            Command::Approvals(command) => command.run().await,
            Command::History(command) => command.run().await,
            Command::Reconcile(args) => args.run().await,
            Command::Cluster(command) => command.run().await,
            Command::Review(command) => command.run().await,
            Command::Retention(command) => command.run().await,
            Command::Log(command) => command.run().await,
            Command::Portal(args) => args.run().await,
            Command::Verifier(command) => command.run().await,
            Command::Completions(args) => args.run(),
        }
    }
}
