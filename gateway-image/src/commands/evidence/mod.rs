//! The commands that create keys and grants, and that verify evidence.

mod audit;
pub mod bulk;
mod delegate;
mod grant;
mod keygen;
pub mod logs;
mod reveal;
pub mod trust;
mod verify;

use crate::help::exits_1_if;
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Generate an Ed25519 key pair
    Keygen(keygen::Args),
    /// Sign a grant, which says which tools an agent may use and for how long
    Grant(grant::Args),
    /// Sign a narrower grant for a sub-agent
    Delegate(delegate::Args),
    /// Check a receipt, a directory of receipts, or an export
    #[command(after_help = exits_1_if("the evidence does not verify"))]
    Verify(Box<verify::Args>),
    /// Check that a log only grew between two receipts or checkpoints
    #[command(after_help = exits_1_if("the newer head does not extend the older"))]
    Audit(Box<audit::Args>),
    /// Write a disclosure, which holds the values that a private receipt withholds
    #[command(after_help = exits_1_if("the receipt does not verify"))]
    Reveal(Box<reveal::Args>),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Keygen(args) => args.run(),
            Self::Grant(args) => args.run().await,
            Self::Delegate(args) => args.run(),
            Self::Verify(args) => args.run().await,
            Self::Audit(args) => args.run().await,
            Self::Reveal(args) => args.run().await,
        }
    }
}
