//! Writes each logged receipt as a file too, if the gateway has a receipts directory.

use std::path::PathBuf;

use custody_evidence::Envelope;
use custody_evidence::head::Proof;
use custody_evidence::receipt::Bundle;

use custody_plumbing::files::FileError;
use custody_store::{Error, Filter, Kind, Order, Query, ReceiptsDir, Seq, Store};
use uuid::Uuid;

/// A larger entry is not copied for its file, but read back from the store.
const MAX_COPIED_BYTES: usize = 64 << 10;

/// A bundle's file, but for the proof.
pub struct BundleFile {
    path: PathBuf,
    id: Uuid,
    /// `None` if it is large.
    envelope: Option<Envelope>,
}

pub async fn write_salts(dir: &ReceiptsDir, id: Uuid, salts: &str) -> Result<(), FileError> {
    let (dir, salts) = (dir.clone(), salts.to_owned());
    blocking(move || dir.write_salts(id, &salts)).await
}

impl BundleFile {
    /// The file of an entry, for the kinds that have one.
    pub fn new(dir: &ReceiptsDir, kind: Kind, id: Uuid, envelope: &Envelope) -> Option<Self> {
        let path = dir.path(kind, id)?;
        let envelope = (envelope.payload().len() <= MAX_COPIED_BYTES).then(|| envelope.clone());
        Some(Self { path, id, envelope })
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.envelope.as_ref().map_or(0, |envelope| envelope.payload().len())
    }

    pub fn is_large(&self) -> bool {
        self.envelope.is_none()
    }

    /// Writes the file of a large entry, which is number `seq` in `store`.
    pub async fn write_from(self, store: &dyn Store, seq: Seq, proof: Proof) -> Result<(), Error> {
        let filter = Filter { id: Some(self.id), ..Filter::default() };
        let query = Query { filter, order: Order::NewestFirst, cursor: Some(seq + 1), limit: 1 };
        let entry = store.page(&query).await?.entries.pop().filter(|entry| entry.seq == seq);
        let lost = || Error::Damaged(format!("entry {seq} of call {} is missing", self.id));
        let envelope = Some(entry.ok_or_else(lost)?.envelope);
        Ok(write_bundles(vec![(Self { envelope, ..self }, proof)]).await?)
    }
}

/// Writes the files that are not large.
pub async fn write_bundles(bundles: Vec<(BundleFile, Proof)>) -> Result<(), FileError> {
    if bundles.is_empty() {
        return Ok(());
    }
    let write = |(BundleFile { path, envelope, .. }, proof)| match envelope {
        Some(envelope) => ReceiptsDir::write_bundle(&path, Bundle { envelope, proof }),
        None => Ok(()),
    };
    blocking(move || bundles.into_iter().try_for_each(write)).await
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("writing a file does not panic")
}
