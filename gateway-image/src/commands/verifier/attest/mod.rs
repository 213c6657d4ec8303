//! `custody attest`

mod hook;
mod install;
mod sessions;

use std::path::PathBuf;

use super::run_receipt;
use crate::commands::evidence::trust::TrustArgs;
use crate::help::exits_1_if;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register the hooks, and generate a signing key
    Init(install::Init),
    /// Record one event from standard input. The agent runs this command
    #[command(after_help = "Exit status: 0 always, since an agent takes any other as an order.")]
    Hook(hook::Args),
    /// Write the latest session's receipt now, and send waiting seals to the log
    Seal(sessions::SessionArgs),
    /// Show the hooks, the key and the latest sessions
    Status,
    /// Print where the latest receipt can be checked, and a line for a pull request
    Link(sessions::Link),
    /// Check a run receipt: its signer with --issuer-key, and its place in a log with --log-key
    #[command(after_help = exits_1_if("the receipt does not verify"))]
    Verify {
        /// The receipt's file
        file: PathBuf,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        trust: Box<TrustArgs>,
    },
    /// Remove the hooks. The key and the receipts are kept
    Uninstall(install::SettingsArgs),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Init(args) => args.run(),
            Self::Hook(args) => Ok(args.run().await),
            Self::Seal(session) => session.seal().await,
            Self::Status => sessions::status(),
            Self::Link(args) => args.run(),
            Self::Verify { file, json, trust } => run_receipt::verify(&file, &trust, json),
            Self::Uninstall(scope) => scope.uninstall(),
        }
    }
}
