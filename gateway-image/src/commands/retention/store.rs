//! `custody store`

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use custody_evidence::PrivateKey;
use custody_retention::{Reimported, reimport};
use custody_store::maintenance::{self, Budgets};
use custody_store::{Location, Store};

use super::log_location::LogLocationArgs;
use super::storage::StorageArgs;
use crate::commands::log::admin;
use crate::{inputs, printing};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Move a store or a log to Postgres while it serves
    Migrate(Migrate),
    /// Let a store that is behind its log serve again
    Recover(Recover),
}

#[derive(clap::Args)]
pub struct Migrate {
    /// The variable that holds the URL of the Postgres database to move to
    #[arg(long, value_name = "VARIABLE")]
    to_db_env: String,
    /// The store's schema in that database [default: the policy's, or custody_store]
    #[arg(long, value_name = "NAME")]
    to_schema: Option<String>,
    /// How long to wait for the calls in flight to finish
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u64,
    #[command(flatten)]
    storage: StorageArgs,
    #[command(flatten)]
    log: LogLocationArgs,
}

#[derive(clap::Args)]
pub struct Recover {
    /// A receipts directory or an export from which to restore the lost entries [default: receiptsDir]
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Another public key with which this gateway has signed; may be repeated
    #[arg(long, value_name = "FILE")]
    issuer_key: Vec<PathBuf>,
    /// Keep today's budgets as the store has them, instead of treating them as used up
    #[arg(long)]
    keep_budgets: bool,
    #[command(flatten)]
    storage: StorageArgs,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Migrate(args) => args.run().await,
            Self::Recover(args) => args.run().await,
        }
    }
}

impl Migrate {
    async fn run(self) -> Result<()> {
        if self.log.is_named() {
            return self.log.admin(admin::Command::Migrate { to_db_env: self.to_db_env }).await;
        }
        let storage = self.storage.find().await?;
        let schema = self.to_schema.as_deref().or(storage.schema.as_deref());
        let to =
            inputs::postgres_store(&self.to_db_env, schema.unwrap_or(Location::DEFAULT_SCHEMA))?;
        let timeout = Duration::from_secs(self.timeout);
        let entries = maintenance::migrate(storage.location()?, &to, timeout).await?;
        let next = "The old store now refuses every call: point the gateway at the new one";
        Ok(outln!("moved {entries} entries to {to}. {next}")?)
    }
}

impl Recover {
    async fn run(self) -> Result<()> {
        let (storage, mut out) = (self.storage.find().await?, printing::stdout());
        let store = storage.open().await?;
        if let Some(dir) = self.from.as_ref().or(storage.receipts_dir.as_ref()) {
            let mut keys = inputs::public_keys(&self.issuer_key)?;
            keys.extend(storage.key.as_ref().map(PrivateKey::public));
            let Reimported { adopted, foreign } = reimport(&store, dir, &keys).await?;
            write!(out, "took back {adopted} entries from {}", dir.display())?;
            if foreign > 0 {
                let remedy = "name earlier keys with --issuer-key";
                write!(out, ", and left {foreign} of another key or log; {remedy}")?;
            }
            writeln!(out)?;
        }
        store.recover(if self.keep_budgets { Budgets::Keep } else { Budgets::Close }).await?;
        store.close().await;
        writeln!(out, "recovered. Approvals that were signed before now are refused")?;
        writeln!(out, "Grants' call counts continue from what the store remembers")?;
        writeln!(out, "Calls that were pruned since then are back, so repeat those erasures")?;
        if !self.keep_budgets {
            writeln!(
                out,
                "Budgets count as used up until midnight UTC; to reopen them, run this with --keep-budgets"
            )?;
        }
        Ok(())
    }
}
