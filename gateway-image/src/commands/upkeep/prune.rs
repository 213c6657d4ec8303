//! `custody prune`

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use custody_evidence::receipt::{Predicate, Summary};
use custody_evidence::{Envelope, Time};

use custody_review::search::Identifiers;
use custody_review::{Source, period};
use custody_store::upkeep::{Pruned, Pruner};
use custody_store::{Filter, ReceiptsDir, Store};
use uuid::Uuid;

use super::place::{Place, PlaceArgs};
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Args {
    /// The calls from before this time, UTC day or age
    #[arg(long, value_name = "TIME", value_parser = period::start, group = "which")]
    before: Option<Time>,
    /// The call with this receipt id; may be repeated
    #[arg(long, value_name = "ID", group = "which")]
    receipt: Vec<Uuid>,
    /// The calls whose receipts show this customer id
    #[arg(long, value_name = "ID", group = "which")]
    customer: Option<String>,
    /// What the tombstone says. It is kept for ever, so it must name nobody
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only list the receipts that would go
    #[arg(long)]
    dry_run: bool,
    /// The log file whose leaves lose their text [default: the config's logFile]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The receipts directory, with the store beneath it [default: the config's receiptsDir]
    #[arg(long, value_name = "DIR")]
    receipts: Option<PathBuf>,
    #[command(flatten)]
    place: PlaceArgs,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let (place, mut out) = (self.place().await?, printing::stdout());
        // By date the store finds its own, which may be more than would fit in memory here.
        let is_searched = self.before.is_none() || self.dry_run;
        let mut ids = HashSet::new();
        if let Some(location) = place.store.as_ref().filter(|_| is_searched) {
            self.search(Source::store(location).await?, &mut ids).await?;
        }
        if let Some(dir) = &place.receipts_dir {
            self.search(Source::directory(dir).await?, &mut ids).await?;
        }
        if self.dry_run {
            ids.iter().try_for_each(|id| writeln!(out, "{id}"))?;
            return Ok(Outcome::Success);
        }
        let unknown: Vec<_> = self.receipt.iter().filter(|id| !ids.contains(id)).collect();
        let mut pruned = Pruned::default();
        if place.store.is_some() {
            pruned = self.prune_store(&place, &mut ids).await?;
            writeln!(
                out,
                "removed {} entries from the store, under a signed tombstone",
                pruned.leaves
            )?;
        }
        ids.retain(|id| !pruned.kept.contains(id));
        self.prune_files(&place, &ids, &pruned.kept)?;

        unknown
            .iter()
            .try_for_each(|id| printing::warning(format_args!("no receipt {id} was found")))?;
        for id in &pruned.kept {
            printing::note(format_args!(
                "kept {id}: it is in flight, waits for the log, or is an open operation"
            ))?;
        }
        // An erasure that is not whole has failed; what is old can go the next time.
        Ok((self.before.is_some() || (unknown.is_empty() && pruned.kept.is_empty())).into())
    }

    async fn place(&self) -> Result<Place> {
        let mut place = self.place.find().await?;
        place.log_file = self.log.clone().or(place.log_file);
        place.receipts_dir =
            self.receipts.clone().or(place.receipts_dir.filter(|dir| dir.exists()));
        place.store = place.store.or_else(|| ReceiptsDir(place.receipts_dir.clone()?).store());
        let is_named =
            place.store.is_some() || place.receipts_dir.is_some() || place.log_file.is_some();
        ensure!(
            is_named,
            "name the evidence with --config, --policy, --store, --db-env, --receipts or --log"
        );
        Ok(place)
    }

    /// The id of the call that `envelope` is about, and whether the flags select it.
    fn judge(&self, envelope: &Envelope) -> Option<(Uuid, bool)> {
        let statement = envelope.payload_json().ok()?;
        let predicate = Predicate::of(&statement);
        let Summary { id, time, .. } = predicate.summary()?;
        let names = |customer: &String| Identifiers::of(predicate).customers.contains(customer);
        let is_selected = self.before.is_some_and(|before| time < before)
            || self.receipt.contains(&id)
            || self.customer.as_ref().is_some_and(names);
        Some((id, is_selected))
    }

    async fn search(&self, source: Source, ids: &mut HashSet<Uuid>) -> Result<()> {
        let filters = match self.receipt.as_slice() {
            [] => vec![Filter { to: self.before, ..Filter::default() }],
            some => some.iter().map(|id| Filter { id: Some(*id), ..Filter::default() }).collect(),
        };
        for filter in filters {
            let searching = source.each_page(filter, |entries| {
                let judged = entries.iter().filter_map(|entry| self.judge(&entry.envelope));
                ids.extend(judged.filter(|(_, is_selected)| *is_selected).map(|(id, _)| id));
                Ok(())
            });
            searching.await?;
        }
        Ok(())
    }

    async fn prune_store(&self, place: &Place, ids: &mut HashSet<Uuid>) -> Result<Pruned> {
        let (key, store) = (place.key()?, place.open().await?);
        let default =
            self.before.map_or("erased on request".into(), |time| format!("from before {time}"));
        let pruner =
            Pruner { store: &store, key, reason: self.reason.as_ref().unwrap_or(&default) };
        let pruned = match self.before {
            Some(time) => pruner.before(time).await,
            None => pruner.calls(ids).await,
        };
        store.close().await;
        Ok(pruned?)
    }

    fn prune_files(&self, place: &Place, ids: &HashSet<Uuid>, kept: &HashSet<Uuid>) -> Result<()> {
        let mut removed = 0;
        if let Some(dir) = place.receipts_dir.clone().map(ReceiptsDir) {
            removed = ids.iter().map(|id| dir.remove(*id)).sum::<Result<_, _>>()?;
        }
        let is_doomed = |leaf: &str| {
            let judged = Envelope::parse(leaf).ok().and_then(|envelope| self.judge(&envelope));
            judged.is_some_and(|(id, is_selected)| {
                (is_selected || ids.contains(&id)) && !kept.contains(&id)
            })
        };
        let log =
            place.log_file.as_ref().map(|path| custody_log::prune(path, is_doomed)).transpose()?;
        if log.is_some() || place.receipts_dir.is_some() {
            let custody_log::Pruned { pruned, kept } = log.unwrap_or_default();
            printing::line(format_args!(
                "pruned {pruned} leaf(s), kept {kept}, removed {removed} bundle file(s)"
            ))?;
        }
        Ok(())
    }
}
