//! `custody store`

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use custody_evidence::head::{Proof, TreeHead};
use custody_evidence::statement::{Event, Statement};
use custody_evidence::{Digest, PrivateKey, PublicKey};
use custody_review::Source;
use custody_store::upkeep::{self, Budgets};
use custody_store::{Database, Entry, Filter, Kind, Location, Order, Query, Records, Store};

use super::log::LogPlace;
use super::place::PlaceArgs;
use crate::commands::log::admin;
use crate::{inputs, printing};

const PAGE: usize = 500;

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
    /// The store's schema there [default: the policy's, or custody_store]
    #[arg(long, value_name = "NAME")]
    to_schema: Option<String>,
    /// How long the calls in flight may take to end
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u64,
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
    /// Another public key with which this gateway has signed; may be repeated
    #[arg(long, value_name = "FILE")]
    issuer_key: Vec<PathBuf>,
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
            return self.log.admin(admin::Command::Migrate { to_db_env: self.to_db_env }).await;
        }
        let place = self.place.find().await?;
        let schema = self.to_schema.as_deref().or(place.schema.as_deref());
        let to =
            inputs::postgres_store(&self.to_db_env, schema.unwrap_or(Location::DEFAULT_SCHEMA))?;
        let patience = Duration::from_secs(self.timeout);
        let entries = upkeep::migrate(place.location()?, &to, patience).await?;
        let next = "The old store now refuses every call: point the gateway at the new one";
        Ok(printing::line(format_args!("moved {entries} entries to {to}. {next}"))?)
    }
}

impl Recover {
    async fn run(self) -> Result<()> {
        let (place, mut out) = (self.place.find().await?, printing::stdout());
        let store = place.open().await?;
        if let Some(dir) = self.from.as_ref().or(place.receipts_dir.as_ref()) {
            let mut keys = inputs::public_keys(&self.issuer_key)?;
            keys.extend(place.key.as_ref().map(PrivateKey::public));
            writeln!(out, "{}", take_back(&store, dir, &keys).await?)?;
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

/// Adopts the entries in `dir` that the store has lost, and says what came of it.
async fn take_back(store: &Database, dir: &Path, keys: &[PublicKey]) -> Result<String> {
    let source = Source::directory(dir).await?;
    let log =
        store.newest_head().await?.and_then(|head| TreeHead::read(&head).ok()).map(|head| head.log);
    let is_ours = |entry: &Entry| {
        let is_proven = |proof: &Proof| {
            TreeHead::read(&proof.tree_head).is_ok_and(|head| {
                log.as_ref().is_none_or(|log| *log == head.log)
                    && head.includes(&entry.envelope.leaf_hash(), &proof.inclusion)
            })
        };
        entry.envelope.signer(keys).is_some() && entry.proof.as_ref().is_some_and(is_proven)
    };
    let mut pruned = HashSet::new();
    for records in [store as &dyn Records, source.calls()] {
        add_pruned(records, &mut pruned).await?;
    }
    let (mut next, mut adopted, mut foreign) = (0, 0, 0);
    loop {
        let entries = source.calls().leaves(next, PAGE).await?;
        let Some(last) = entries.last().and_then(|entry| entry.proof.as_ref()) else { break };
        next = last.inclusion.leaf_index + 1;
        let (mut ours, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_ours);
        ours.retain(|entry| !pruned.contains(&entry.envelope.leaf_hash()));
        adopted += store.adopt(ours).await?;
        foreign += others.len();
    }
    let done = format!("took back {adopted} entries from {}", dir.display());
    Ok(match foreign {
        0 => done,
        _ => format!(
            "{done}, and left {foreign} of another key or log; name earlier keys with --issuer-key"
        ),
    })
}

/// What was removed on purpose must stay removed.
async fn add_pruned(records: &dyn Records, pruned: &mut HashSet<Digest>) -> Result<()> {
    let filter = Filter { kind: Some(Kind::Pruning), ..Filter::default() };
    let mut query = Query { filter, order: Order::OldestFirst, cursor: None, limit: PAGE };
    loop {
        let page = records.page(&query).await?;
        for entry in &page.entries {
            if let Event::Pruning { leaves, .. } = Statement::read(&entry.envelope)?.event {
                pruned.extend(leaves.iter().map(|leaf| leaf.hash));
            }
        }
        query.cursor = Some(page.cursor);
        if !page.more {
            return Ok(());
        }
    }
}
