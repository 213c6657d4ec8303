//! `custody store`

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use custody_review::Source;
use custody_store::upkeep::{self, Budgets};
use custody_store::{Database, Location, Store};

use super::log::LogPlace;
use super::place::{self, PlaceArgs};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Move a store or a log to Postgres while it serves
    Migrate(Migrate),
    /// Let a store that is behind its log serve again
    Recover(Recover),
}

#[derive(clap::Args)]
pub struct Migrate {
    /// The variable with the URL of the Postgres database to move to
    #[arg(long, value_name = "VARIABLE")]
    to_db_env: String,
    /// The store's schema there [default: the policy's, or custody]
    #[arg(long, value_name = "NAME")]
    to_schema: Option<String>,
    /// How long the calls in flight may take to end
    #[arg(long, default_value_t = 120)]
    wait_seconds: u64,
    #[command(flatten)]
    place: PlaceArgs,
    #[command(flatten)]
    log: LogPlace,
}

#[derive(clap::Args)]
pub struct Recover {
    /// A receipts directory or an export from which to take back what was lost [default: receiptsDir]
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Go on with today's budgets as the store remembers them, instead of treating them as used up
    #[arg(long)]
    keep_budgets: bool,
    #[command(flatten)]
    place: PlaceArgs,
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
            return self.log.admin("migrate", "--to-db-env", self.to_db_env).await;
        }
        let place = self.place.find().await?;
        let schema = self.to_schema.as_deref().or(place.schema.as_deref());
        let to = place::postgres(&self.to_db_env, schema.unwrap_or(Location::DEFAULT_SCHEMA))?;
        let patience = Duration::from_secs(self.wait_seconds);
        let entries = upkeep::migrate(place.location()?, &to, patience).await?;
        let next = "The old store now refuses every call: point the gateway at the new one";
        Ok(writeln!(io::stdout(), "moved {entries} entries to {to}. {next}")?)
    }
}

impl Recover {
    async fn run(self) -> Result<()> {
        let (place, mut out) = (self.place.find().await?, io::stdout());
        let store = place.open().await?;
        if let Some(dir) = self.from.as_ref().or(place.receipts_dir.as_ref()) {
            writeln!(
                out,
                "took back {} entries from {}",
                take_back(&store, dir).await?,
                dir.display()
            )?;
        }
        store.recover(if self.keep_budgets { Budgets::Keep } else { Budgets::Close }).await?;
        store.close().await;
        writeln!(out, "recovered. Approvals that were signed before now are refused")?;
        if !self.keep_budgets {
            writeln!(
                out,
                "Budgets count as used up until midnight UTC; to reopen them, run this with --keep-budgets"
            )?;
        }
        Ok(())
    }
}

async fn take_back(store: &Database, dir: &Path) -> Result<usize> {
    let (source, mut adopted) = (Source::directory(dir).await?, 0);
    let mut next = store.known_log_size().await?;
    loop {
        let entries = source.calls().leaves(next, 500).await?;
        let Some(last) = entries.last().and_then(|entry| entry.proof.as_ref()) else {
            return Ok(adopted);
        };
        next = last.inclusion.leaf_index + 1;
        adopted += store.adopt(entries).await?;
    }
}
