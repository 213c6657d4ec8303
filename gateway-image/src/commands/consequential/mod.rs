//! Human approvals and financial operations.

use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {}
    }
}
