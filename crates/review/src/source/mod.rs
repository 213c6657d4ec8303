//! One interface for reading evidence from a store, a receipts directory or an export.

mod directory;
mod entries;
pub(crate) mod files;
pub(crate) mod store_index;

use std::path::Path;
use std::sync::Arc;

use custody_evidence::Digest;
use custody_evidence::receipt::{Bundle, Predicate, Summary, field};
use custody_evidence::statement::Event;
use custody_evidence::trust::Role;
use custody_evidence::verify::{Report, Verifier};
use custody_store::{Entry, Filter, Kind, Location, Order, Reader, ReceiptsDir, Records};

use self::directory::Directory;
pub(crate) use self::entries::{PAGE, Pages, event_of, leaf_of};
pub use self::files::Unreadable;
use crate::Result;

/// A gateway's evidence, wherever it is kept.
#[derive(Clone)]
pub struct Source {
    name: String,
    store: Arc<dyn Records>,
    /// The files, if the source is a directory. A store inside it still has the entries that have no
    /// file.
    files: Option<Arc<Directory>>,
    has_store: bool,
}

impl Source {
    /// The evidence in a store, here or behind a gateway.
    pub fn new(name: impl Into<String>, store: Arc<dyn Records>) -> Self {
        Self { name: name.into(), store, files: None, has_store: true }
    }

    /// Opens the store at `location`.
    pub async fn store(location: &Location) -> Result<Self> {
        Ok(Self::new(location.to_string(), Arc::new(Reader::open(location).await?)))
    }

    /// Opens a receipts directory, a store's directory or an export.
    pub async fn directory(path: &Path) -> Result<Self> {
        if Location::is_store(path) {
            return Self::store(&Location::Dir(path.into())).await;
        }
        let (files, location) =
            (Arc::new(Directory::open(path)?), ReceiptsDir(path.into()).store());
        let has_store = location.is_some();
        let store: Arc<dyn Records> = match location {
            Some(location) => Arc::new(Reader::open(&location).await?),
            None => files.clone(),
        };
        Ok(Self { name: path.display().to_string(), store, files: Some(files), has_store })
    }

    /// The name of this source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where receipts and authorizations are read.
    pub fn calls(&self) -> &dyn Records {
        self.files.as_deref().map_or(&*self.store, |files| files)
    }

    /// Where everything else is: statements, calls in flight, the outbox.
    pub fn records(&self) -> &dyn Records {
        &*self.store
    }

    /// The directory of the export that this is, if it is one.
    pub(crate) fn export(&self) -> Option<&Path> {
        self.files.as_ref()?.export.as_deref()
    }

    /// Whether this is a receipts directory alone. Gateways keep their statements only in the store.
    pub(crate) fn lacks_statements(&self) -> bool {
        !self.has_store && self.export().is_none()
    }

    /// The files that hold no evidence.
    pub fn unreadable(&self) -> Vec<Unreadable> {
        self.files.as_ref().map(|files| files.unreadable()).unwrap_or_default()
    }

    /// The receipt with this id, logged or not.
    pub async fn receipt(&self, id: uuid::Uuid) -> Result<Option<Entry>> {
        match self.calls().get(id).await? {
            None if self.files.is_some() => {
                Ok(self.store.get(id).await?.filter(|entry| entry.proof.is_none()))
            }
            found => Ok(found),
        }
    }

    /// The calls that [`Source::calls`] does not have yet: those in flight, which have no status, and
    /// those whose file waits for the log.
    pub async fn open_calls(&self) -> Result<Vec<Summary>> {
        let mut open = self.store.in_flight().await?;
        if self.files.is_some() && self.store.counts().await?.unlogged > 0 {
            let mut pages = Pages::of_kind(self.records(), Kind::Receipt, Order::NewestFirst);
            let recent = pages.next().await?.into_iter().flatten();
            let waiting = recent.filter(|entry| entry.proof.is_none());
            open.extend(waiting.map(|entry| entry.summary));
        }
        Ok(open)
    }

    /// Verifies a receipt of this source. It is `None` if the receipt waits for the log and its
    /// signature is valid.
    pub fn verify(&self, verifier: &Verifier, entry: &Entry) -> Option<Report> {
        let Some(proof) = entry.proof.clone() else {
            return Some(check_unlogged(verifier, entry)).filter(|report| !report.ok());
        };
        let bundle = Bundle { envelope: entry.envelope.clone(), proof };
        let mut report = verifier.receipt(&bundle);
        self.check_index_and_name(entry, &mut report);
        Some(report)
    }

    /// Fails the `report` on a receipt that this source has under another name or other values.
    pub(crate) fn check_index_and_name(&self, entry: &Entry, report: &mut Report) {
        store_index::check(entry, report);
        if let Some(path) = self.files.as_ref().and_then(|files| files.path_of(entry.seq)) {
            files::check_name(&path, report);
        }
    }

    /// The text of the policy with this digest, if the gateway has stated it.
    pub async fn policy_text(&self, digest: Digest) -> Result<Option<String>> {
        let mut pages = Pages::of_kind(self.records(), Kind::Policy, Order::NewestFirst);
        while let Some(entries) = pages.next().await? {
            let policy = entries.iter().filter_map(event_of).find(|it| it.subject() == digest);
            if let Some(Event::Policy { text }) = policy {
                return Ok(Some(text));
            }
        }
        Ok(None)
    }

    /// Gives `each` every page of receipts that match `filter`, oldest first.
    pub async fn each_page(
        &self,
        filter: Filter,
        mut each: impl FnMut(Vec<Entry>) -> Result<()>,
    ) -> Result<()> {
        let mut pages = Pages::new(self.calls(), filter, Order::OldestFirst);
        while let Some(entries) = pages.next().await? {
            each(entries)?;
        }
        Ok(())
    }
}

/// Checks as much as can be checked of an entry that has no proof yet.
pub(crate) fn check_unlogged(verifier: &Verifier, entry: &Entry) -> Report {
    let mut report = Report::default();
    report.statement = entry.envelope.payload_json().unwrap_or_default();
    let time = Predicate::of(&report.statement).get(field::TIMESTAMP);
    let signer = entry.envelope.signer(&verifier.trust().keys_at(Role::Issuer, time));
    report.require("receipt signature (issuer key)", signer.is_some(), "no trusted key signed it");
    store_index::check(entry, &mut report);
    report
}
