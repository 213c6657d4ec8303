//! The commands for run receipts, TRACE records and the stateless verifier.

mod attest;
pub mod run_receipt;
mod serve;
mod trace;
mod verdict;

use crate::help::exits_1_if;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run the stateless verifier, which has MCP tools and a web form
    Verifier(serve::Args),
    /// Check a verdict that a verifier signed
    #[command(after_help = exits_1_if("the verdict is forged, about another receipt or not `valid`"))]
    Verdict(verdict::Args),
    /// Record Claude Code and Codex sessions as signed run receipts
    #[command(subcommand)]
    Attest(Box<attest::Command>),
    /// Create and check TRACE Trust Records
    #[command(subcommand)]
    Trace(Box<trace::Command>),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Verifier(args) => args.run().await,
            Self::Verdict(args) => args.run(),
            Self::Attest(command) => command.run().await,
            Self::Trace(command) => command.run().await,
        }
    }
}
