//! The commands for human approvals and financial operations.

mod reconcile;
mod requests;
mod sign;
mod target;

use crate::help::exits_1_if;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List, approve and deny the calls that wait for a person's approval
    #[command(subcommand)]
    Approvals(requests::Command),
    /// Ask the provider for the outcome of a financial operation, and record it
    #[command(after_help = exits_1_if("the operation stays open"))]
    Reconcile(reconcile::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Approvals(command) => command.run().await,
            Self::Reconcile(args) => args.run().await,
        }
    }
}
