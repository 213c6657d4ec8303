//! Finding, explaining and exporting evidence.

mod filters;
mod receipts;
pub mod source;

use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List calls, and fetch their receipts
    #[command(subcommand)]
    Receipts(Box<receipts::Command>),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Receipts(command) => command.run().await,
        }
    }
}
