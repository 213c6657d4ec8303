//! The commands that archive, prune, back up and migrate evidence.

mod backup;
mod log_location;
mod prune;
mod store;

pub mod archive;
pub mod storage;

use crate::help::exits_1_if;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Copy new evidence to a bucket, and prune old calls once they have been read back from it
    Archive(archive::Args),
    /// Extract an archive's evidence into a receipts directory
    #[command(after_help = exits_1_if("an object cannot be read"))]
    Unarchive(archive::Extract),
    /// Remove calls by date, receipt or customer, and leave a signed tombstone
    #[command(after_help = exits_1_if("a call that was named is not found or has to stay"))]
    Prune(prune::Args),
    /// Back up a store or a log while it serves
    Backup(backup::Backup),
    /// Fill an empty store or log from a backup
    Restore(backup::Restore),
    /// Move a store to Postgres, or recover one that is behind its log
    #[command(subcommand)]
    Store(store::Command),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Archive(args) => args.run().await?,
            Self::Unarchive(args) => return args.run().await,
            Self::Prune(args) => return args.run().await,
            Self::Backup(args) => args.run().await?,
            Self::Restore(args) => args.run().await?,
            Self::Store(command) => command.run().await?,
        }
        Ok(Outcome::Success)
    }
}
