//! The commands that work with Custody's resources, in a cluster or on disk.

mod dev;
mod keys;
mod status;
mod trust;

pub mod manifests;
pub mod pod;
pub mod stop;

use custody_cluster::Action;

use crate::gateway_program;
use crate::help::exits_1_if;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Serve a directory of manifests on this machine, with no cluster
    Dev(dev::Args),
    /// Show Custody's resources in a cluster, with their problems and the remedies
    #[command(after_help = exits_1_if("something needs attention"))]
    Status(status::Args),
    /// Stop grants, an agent or whole policies until they are resumed
    #[command(after_help = exits_1_if("a change failed or a replica has not confirmed it"))]
    Suspend(stop::Suspend),
    /// End a suspension
    #[command(after_help = exits_1_if("a change failed or a replica has not confirmed it"))]
    Resume(stop::Resume),
    /// Get the public keys that verify a cluster's receipts
    #[command(subcommand)]
    Trust(trust::Command),
    /// Rotate the keys that the operator holds
    #[command(subcommand)]
    Keys(keys::Command),
    /// Run the gateway of a CustodyPolicy, as the operator's pods do
    Pod(pod::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Dev(args) => args.run().await,
            Self::Status(args) => args.run().await,
            Self::Suspend(args) => args.target.run(Action::Suspend, Some(&args.reason)).await,
            Self::Resume(args) => args.target.run(Action::Resume, args.reason.as_deref()).await,
            Self::Trust(command) => command.run().await,
            Self::Keys(command) => command.run().await,
            Self::Pod(args) => {
                gateway_program::switch_if_installed()?;
                args.run().await
            }
        }
    }
}
