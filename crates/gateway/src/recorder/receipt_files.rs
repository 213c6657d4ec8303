//! Writes each logged receipt as a file too, if the gateway has a receipts directory.
//!
//! A file is listed in a [`Journal`] before it is written, and is synced later with many others.

use std::sync::Arc;
use std::time::Duration;

use custody_evidence::Envelope;
use custody_evidence::head::Proof;
use custody_evidence::receipt::Bundle;
use custody_plumbing::files::FileError;
use custody_store::{
    CallFile, Error, Filter, Journal, Kind, Order, Part, Query, ReceiptsDir, Seq, Store,
};
use tokio::sync::{Mutex, Notify, OwnedRwLockReadGuard, RwLock};
use tokio::time::timeout;
use uuid::Uuid;

/// A larger entry is not copied for its file, but read back from the store.
const MAX_COPIED_BYTES: usize = 64 << 10;
/// Linux writes data back after about this long anyway, so a sync of a shared disk adds little.
const SYNC_INTERVAL: Duration = Duration::from_secs(30);
/// This many files are synced early. A start after a crash reads each file that was not synced.
const MAX_UNSYNCED_FILES: usize = 50_000;

/// A gateway's receipts directory.
pub struct ReceiptFiles {
    dir: ReceiptsDir,
    /// Whoever has listed files holds the read lock until they are written.
    journal: Mutex<Option<Arc<RwLock<Journal>>>>,
    journal_is_full: Notify,
}

/// Allows writing the files that were listed. Their journal is not finished while this lives.
#[derive(Clone)]
pub struct Listed {
    dir: ReceiptsDir,
    journal: Arc<OwnedRwLockReadGuard<Journal>>,
}

/// A bundle's file, but for the proof.
pub struct BundleFile {
    pub name: CallFile,
    /// `None` if it is large.
    envelope: Option<Envelope>,
}

impl ReceiptFiles {
    pub fn new(dir: ReceiptsDir) -> Self {
        Self { dir, journal: Mutex::default(), journal_is_full: Notify::new() }
    }

    /// Durably lists `files` as about to be written.
    pub async fn list(&self, files: Vec<CallFile>) -> Result<Listed, FileError> {
        let listed = Listed { dir: self.dir.clone(), journal: Arc::new(self.journal().await?) };
        if listed.run(move |it| it.journal.add(&files)).await? >= MAX_UNSYNCED_FILES {
            self.journal_is_full.notify_waiters();
        }
        Ok(listed)
    }

    async fn journal(&self) -> Result<OwnedRwLockReadGuard<Journal>, FileError> {
        let (mut current, dir) = (self.journal.lock().await, self.dir.clone());
        let journal = match &*current {
            Some(journal) => journal,
            None => current.insert(Arc::new(blocking(move || Journal::create(&dir)).await?.into())),
        };
        Ok(journal.clone().read_owned().await)
    }

    pub async fn write_salts(&self, id: Uuid, salts: String) -> Result<(), FileError> {
        let listed = self.list(vec![Part::Salts.of(id)]).await?;
        listed.run(move |it| it.dir.write_salts(id, &salts)).await
    }

    /// Never returns.
    pub async fn sync_periodically(&self) {
        loop {
            timeout(SYNC_INTERVAL, self.journal_is_full.notified()).await.ok();
            self.sync().await;
        }
    }

    /// Makes durable the files that have been listed so far. Later ones go into a new journal.
    pub async fn sync(&self) {
        let Some(journal) = self.journal.lock().await.take() else { return };
        let journal = journal.write_owned().await;
        if let Err(error) = blocking(move || journal.finish()).await {
            tracing::error!("the next start will check the newest receipts' files: {error}");
        }
    }
}

impl Listed {
    /// Writes the files that are not large.
    pub async fn write(&self, bundles: Vec<(BundleFile, Proof)>) -> Result<(), FileError> {
        let bundle = |(file, proof): (BundleFile, _)| {
            Some((file.name, Bundle { envelope: file.envelope?, proof }))
        };
        self.run(move |it| it.dir.write_bundles(bundles.into_iter().filter_map(bundle))).await
    }

    /// Writes the file of a large entry, which is number `seq` in `store`.
    pub async fn write_from(
        &self,
        store: &dyn Store,
        seq: Seq,
        (file, proof): (BundleFile, Proof),
    ) -> Result<(), Error> {
        let filter = Filter { id: Some(file.name.id), ..Filter::default() };
        let query = Query { filter, order: Order::NewestFirst, cursor: Some(seq + 1), limit: 1 };
        let entry = store.page(&query).await?.entries.pop().filter(|entry| entry.seq == seq);
        let lost = || Error::Damaged(format!("entry {seq} of call {} is missing", file.name.id));
        let envelope = Some(entry.ok_or_else(lost)?.envelope);
        Ok(self.write(vec![(BundleFile { envelope, ..file }, proof)]).await?)
    }

    /// The work keeps the journal open until it ends, even if its caller is cancelled.
    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let listed = self.clone();
        blocking(move || work(&listed)).await
    }
}

impl BundleFile {
    /// The file of an entry, for the kinds that have one.
    pub fn new(kind: Kind, id: Uuid, envelope: &Envelope) -> Option<Self> {
        let name = Part::for_kind(kind)?.of(id);
        let envelope = (envelope.payload().len() <= MAX_COPIED_BYTES).then(|| envelope.clone());
        Some(Self { name, envelope })
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.envelope.as_ref().map_or(0, |envelope| envelope.payload().len())
    }

    pub fn is_large(&self) -> bool {
        self.envelope.is_none()
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("writing a file does not panic")
}
