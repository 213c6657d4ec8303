//! Finding, explaining and exporting evidence.

mod blast;
mod console;
mod explain;
mod export;
pub mod filters;
mod pages;
mod receipts;
pub mod simulate;
pub mod source;

use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List calls, and fetch their receipts
    #[command(subcommand)]
    Receipts(Box<receipts::Command>),
    /// Answer ten questions about one call
    Explain(Box<explain::Args>),
    /// Find the calls and beliefs that may rest on one fact
    Blast(Box<blast::Args>),
    /// Browse calls as pages, and make or check case files
    Review(Box<pages::Args>),
    /// The same pages for a standalone gateway, with policy editing and revocation
    Console(Box<console::Args>),
    /// Write a period's evidence, with the proof that it is complete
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
