//! A stored entry that waits to be appended to the log. Its large parts stay in the store.

use std::collections::HashSet;
use std::sync::Arc;

use custody_evidence::Digest;
use custody_evidence::head::Proof;
use custody_log_client::{AppendError, Leaf};
use custody_store::Seq;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::receipt_files::BundleFile;

/// Why an entry is still in the outbox.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NotLogged {
    #[error(transparent)]
    Log(#[from] AppendError),
    #[error("the log did not answer in time")]
    TimedOut,
    #[error("{0}")]
    File(String),
    #[error("the gateway is stopping")]
    Stopping,
}

/// What the log writer needs of an entry. Make it before the entry is stored.
pub struct PreparedEntry {
    pub leaf: Leaf,
    pub file: Option<BundleFile>,
    pub _guard: InProgressGuard,
}

pub struct PendingAppend {
    pub seq: Seq,
    pub entry: PreparedEntry,
    /// For a retry, the index from which the log may have the leaf already.
    pub retry_from: Option<u64>,
    pub waiter: oneshot::Sender<Result<Proof, NotLogged>>,
}

impl PendingAppend {
    pub fn size(&self) -> usize {
        let PreparedEntry { leaf, file, .. } = &self.entry;
        leaf.text.as_ref().map_or(0, String::len) + file.as_ref().map_or(0, BundleFile::size)
    }

    pub fn resolve(self, outcome: Result<Proof, NotLogged>) {
        drop(self.entry);
        self.waiter.send(outcome).ok();
    }
}

/// The leaves that a call is about to append or is appending. The outbox lists them too, and a
/// pass over it must leave them out.
#[derive(Default)]
pub struct InProgress(Mutex<Leaves>);

#[derive(Default)]
struct Leaves {
    now: HashSet<Digest>,
    /// While the outbox is being read, the leaves that have been released since that began.
    ended: Option<HashSet<Digest>>,
}

impl InProgress {
    pub fn insert(self: &Arc<Self>, hash: Digest) -> InProgressGuard {
        self.0.lock().now.insert(hash);
        InProgressGuard { hash, in_progress: self.clone() }
    }

    /// From now until [`InProgress::end_reading`], a leaf counts even after its release. The outbox
    /// may list an entry that is logged while the list is being read.
    pub fn begin_reading(&self) {
        self.0.lock().ended = Some(HashSet::new());
    }

    pub fn end_reading(&self) {
        self.0.lock().ended = None;
    }

    pub fn contains(&self, hash: &Digest) -> bool {
        let Leaves { now, ended } = &*self.0.lock();
        now.contains(hash) || ended.as_ref().is_some_and(|ended| ended.contains(hash))
    }
}

/// Keeps a leaf from the passes over the outbox for as long as it lives.
pub struct InProgressGuard {
    hash: Digest,
    in_progress: Arc<InProgress>,
}

impl Drop for InProgressGuard {
    fn drop(&mut self) {
        let Leaves { now, ended } = &mut *self.in_progress.0.lock();
        now.remove(&self.hash);
        ended.iter_mut().for_each(|ended| _ = ended.insert(self.hash));
    }
}
