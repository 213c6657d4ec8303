//! The commands that run, witness and administer a log.

pub mod admin;
mod check;
mod export;
mod flags;
mod serve;
mod signer;
mod witness;

use crate::help::exits_1_if;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a Merkle log
    Log(Box<serve::Args>),
    /// Hold a log's private key, and sign its tree heads
    Signer(signer::Args),
    /// Countersign a log's checkpoints, and raise the alarm if its history changes
    #[command(after_help = exits_1_if("--once refuses a tree"))]
    Witness(Box<witness::Args>),
    /// Manage a log's tenants and tokens; import, back up, restore or migrate it
    LogAdmin(admin::Args),
    /// Check from outside that a log and its witnesses agree and keep up
    #[command(after_help = exits_1_if("a check fails"))]
    LogCheck(Box<check::Args>),
    /// Export a tenant's leaves, tree heads and keys from a log, and check that they agree
    #[command(after_help = exits_1_if("the export does not add up"))]
    LogExport(export::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Log(args) => args.run().await,
            Self::Signer(args) => args.run().await,
            Self::Witness(args) => args.run().await,
            Self::LogAdmin(args) => args.run().await,
            Self::LogCheck(args) => args.run().await,
            Self::LogExport(args) => args.run().await,
        }
    }
}
