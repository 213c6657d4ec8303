//! Working with Custody's resources, in a cluster or on disk.

use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {}
    }
}
