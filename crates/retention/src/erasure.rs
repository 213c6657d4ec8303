//! Removes selected calls from a store, a receipts directory and a log file.

use std::collections::HashSet;

use custody_evidence::receipt::Identifiers;
use custody_evidence::receipt::{Predicate, Summary, field};
use custody_evidence::{Envelope, Time};
use custody_review::Source;
use custody_store::maintenance::Pruner;
use custody_store::{Filter, ReceiptsDir, Store};
use uuid::Uuid;

use crate::{Error, Result, Storage};

/// Which calls to remove.
pub enum Selection {
    /// The calls from before this time.
    Before(Time),
    /// The calls with these receipt ids.
    Receipts(Vec<Uuid>),
    /// The calls whose receipts show this customer id.
    Customer(String),
}

#[derive(PartialEq)]
enum Match {
    Yes,
    No,
    Unknown,
}

/// The removal of some calls. The store is pruned first, because it decides which calls must stay.
pub struct Erasure<'a> {
    storage: &'a Storage,
    selection: &'a Selection,
    /// The selected calls that the search found.
    pub found: HashSet<Uuid>,
    /// The calls that the store kept, because they are not finished.
    pub kept: HashSet<Uuid>,
    /// The calls whose encrypted values the search for a customer could not read.
    pub unsearched: HashSet<Uuid>,
}

impl<'a> Erasure<'a> {
    /// Searches `storage` for the selected calls, and removes nothing. A store can select by date
    /// itself, and those calls may not fit in memory, so they are listed only for a `dry_run`.
    pub async fn search(
        storage: &'a Storage,
        selection: &'a Selection,
        dry_run: bool,
    ) -> Result<Self> {
        let (found, kept, unsearched) = Default::default();
        let mut erasure = Self { storage, selection, found, kept, unsearched };
        let searches_store = dry_run || !matches!(selection, Selection::Before(_));
        if let Some(location) = storage.store.as_ref().filter(|_| searches_store) {
            erasure.search_in(Source::store(location).await?).await?;
        }
        if let Some(dir) = &storage.receipts_dir {
            erasure.search_in(Source::directory(dir).await?).await?;
        }
        Ok(erasure)
    }

    async fn search_in(&mut self, source: Source) -> Result<()> {
        let all = Filter::default;
        let filters = match self.selection {
            Selection::Before(time) => vec![Filter { to: Some(*time), ..all() }],
            Selection::Receipts(ids) => {
                ids.iter().map(|id| Filter { id: Some(*id), ..all() }).collect()
            }
            Selection::Customer(_) => vec![all()],
        };
        for filter in filters {
            let searching = source.each_page(filter, |entries| {
                for (id, outcome) in
                    entries.iter().filter_map(|it| self.selection.test(&it.envelope))
                {
                    match outcome {
                        Match::Yes => self.found.insert(id),
                        Match::Unknown => self.unsearched.insert(id),
                        Match::No => false,
                    };
                }
                Ok(())
            });
            searching.await?;
        }
        Ok(())
    }

    /// Removes the calls from the store under a signed tombstone. Returns how many entries that was.
    pub async fn prune_store(&mut self, reason: Option<&str>) -> Result<u64> {
        let (key, store) = (self.storage.key()?, self.storage.open().await?);
        let default_reason = match self.selection {
            Selection::Before(time) => format!("from before {time}"),
            _ => "erased on request".into(),
        };
        let pruner = Pruner { store: &store, key, reason: reason.unwrap_or(&default_reason) };
        let pruned = match self.selection {
            Selection::Before(time) => pruner.before(*time).await,
            _ => pruner.calls(&mut self.found).await,
        };
        store.close().await;
        let pruned = pruned?;
        self.kept = pruned.kept;
        Ok(pruned.leaves)
    }

    /// Removes the calls' files from the receipts directory. Returns how many were bundles.
    pub fn prune_receipts_dir(&self) -> Result<usize> {
        let Some(dir) = self.storage.receipts_dir.clone().map(ReceiptsDir) else { return Ok(0) };
        dir.remove(&(&self.found - &self.kept)).map_err(Error::io)
    }

    /// Replaces the calls' leaves in the log file by their hashes.
    pub fn prune_log_file(&self) -> Result<custody_log::Pruned> {
        let Some(path) = &self.storage.log_file else { return Ok(Default::default()) };
        let is_erased = |leaf: &str| {
            let call = Envelope::parse(leaf).ok().and_then(|it| self.selection.test(&it));
            call.is_some_and(|(id, outcome)| {
                (outcome == Match::Yes || self.found.contains(&id)) && !self.kept.contains(&id)
            })
        };
        custody_log::prune(path, is_erased).map_err(Error::io)
    }
}

impl Selection {
    /// The id of the call that `envelope` is about, and whether that call is selected.
    fn test(&self, envelope: &Envelope) -> Option<(Uuid, Match)> {
        let statement = envelope.payload_json().ok()?;
        let predicate = Predicate::of(&statement);
        let Summary { id, time, .. } = predicate.summary()?;
        let is_selected = match self {
            Self::Before(before) => time < *before,
            Self::Receipts(ids) => ids.contains(&id),
            Self::Customer(customer) => Identifiers::of(predicate).customers.contains(customer),
        };
        let is_encrypted = predicate.get(field::CAPTURE_MODE) == Some("encrypted");
        Some(match self {
            _ if is_selected => (id, Match::Yes),
            Self::Customer(_) if is_encrypted => (id, Match::Unknown),
            _ => (id, Match::No),
        })
    }
}
