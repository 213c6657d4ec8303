//! `custody prune`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use custody_evidence::Time;
use custody_retention::{Erasure, Selection, Storage};
use custody_review::period;
use custody_store::ReceiptsDir;
use uuid::Uuid;

use super::storage::StorageArgs;
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Args {
    /// Remove the calls from before this time, UTC day or age
    #[arg(long, value_name = "TIME", value_parser = period::start, group = "which")]
    before: Option<Time>,
    /// Remove the call with this receipt id; may be repeated
    #[arg(long, value_name = "ID", group = "which")]
    receipt: Vec<Uuid>,
    /// Remove the calls whose receipts show this customer id
    #[arg(long, value_name = "ID", group = "which")]
    customer: Option<String>,
    /// The reason in the tombstone. It is kept permanently, so it must not name a person
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// List the receipts that would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// The log file in which the calls' leaves are replaced by hashes [default: the config's logFile]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The receipts directory, which may also contain the store [default: the config's receiptsDir]
    #[arg(long, value_name = "DIR")]
    receipts: Option<PathBuf>,
    #[command(flatten)]
    storage: StorageArgs,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let (storage, mut out) = (self.storage().await?, printing::stdout());
        let selection = match (self.before, self.customer) {
            (Some(time), _) => Selection::Before(time),
            (_, Some(customer)) => Selection::Customer(customer),
            _ => Selection::Receipts(self.receipt.clone()),
        };
        let mut erasure = Erasure::search(&storage, &selection, self.dry_run).await?;
        let unsearched = erasure.unsearched.difference(&erasure.found).count();
        if unsearched > 0 {
            printing::warning(format_args!(
                "{unsearched} receipt(s) have encrypted values, which were not searched; read them \
                 with `custody reveal`, and name those of this customer with --receipt"
            ))?;
        }
        if self.dry_run {
            erasure.found.iter().try_for_each(|id| writeln!(out, "{id}"))?;
            return Ok(Outcome::Success);
        }
        let unknown: Vec<_> =
            self.receipt.iter().filter(|id| !erasure.found.contains(id)).collect();
        if storage.store.is_some() {
            let entries = erasure.prune_store(self.reason.as_deref()).await?;
            let how = if entries > 0 { ", under a signed tombstone" } else { "" };
            writeln!(out, "removed {entries} entries from the store{how}")?;
        }
        if storage.receipts_dir.is_some() || storage.log_file.is_some() {
            let removed = erasure.prune_receipts_dir()?;
            let custody_log::Pruned { pruned, kept } = erasure.prune_log_file()?;
            writeln!(
                out,
                "pruned {pruned} leaf(s), kept {kept}, removed {removed} bundle file(s)"
            )?;
        }

        for id in &unknown {
            printing::warning(format_args!("no receipt {id} was found"))?;
        }
        for id in &erasure.kept {
            printing::note(format_args!(
                "kept {id}: it is in flight, waits for the log, or is an open operation"
            ))?;
        }
        // An incomplete erasure has failed. Old calls that were kept can be pruned the next time.
        let is_complete = unknown.is_empty() && erasure.kept.is_empty() && unsearched == 0;
        Ok((self.before.is_some() || is_complete).into())
    }

    async fn storage(&self) -> Result<Storage> {
        let mut storage = self.storage.find().await?;
        storage.log_file = self.log.clone().or(storage.log_file);
        storage.receipts_dir =
            self.receipts.clone().or(storage.receipts_dir.filter(|dir| dir.exists()));
        storage.store =
            storage.store.or_else(|| ReceiptsDir(storage.receipts_dir.clone()?).store());
        let is_named =
            storage.store.is_some() || storage.receipts_dir.is_some() || storage.log_file.is_some();
        ensure!(
            is_named,
            "name the evidence with --config, --policy, --store, --db-env, --receipts or --log"
        );
        Ok(storage)
    }
}
