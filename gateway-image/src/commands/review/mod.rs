//! The commands that find, explain and export evidence.

mod blast;
mod console;
mod explain;
mod export;
pub mod filters;
mod inventory;
mod pages;
mod receipts;
pub mod simulate;
pub mod source;

use crate::help::exits_1_if;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List calls, and fetch their receipts
    #[command(subcommand)]
    Receipts(Box<receipts::Command>),
    /// Answer ten questions about one call
    #[command(after_help = exits_1_if("the evidence does not verify or a cited receipt is missing"))]
    Explain(Box<explain::Args>),
    /// Find the calls and beliefs that may depend on one fact
    #[command(after_help = exits_1_if("the ledger has no such fact or the answer is incomplete"))]
    Blast(Box<blast::Args>),
    /// Browse calls in a web page, and create or check case files
    #[command(after_help = exits_1_if("a case does not verify"))]
    Review(Box<pages::Args>),
    /// Browse a standalone gateway's calls, edit its policy and revoke its grants
    Console(Box<console::Args>),
    /// Write a period's evidence, with the proof that it is complete
    #[command(after_help = exits_1_if("a leaf is unaccounted for"))]
    Export(Box<export::Args>),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Receipts(command) => command.run().await,
            Self::Explain(args) => args.run().await,
            Self::Blast(args) => args.run().await,
            Self::Review(args) => args.run().await,
            Self::Console(args) => args.run().await,
            Self::Export(args) => args.run().await,
        }
    }
}
