//! A stored entry on its way to the log. It holds no large part of the entry, which stays in the store.

use std::collections::HashSet;
use std::sync::Arc;

use custody_evidence::Digest;
use custody_evidence::head::Proof;
use custody_log_client::{AppendError, Leaf};
use custody_store::Seq;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::files::BundleFile;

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

/// What the shipper needs of an entry. Make it before the entry is stored.
pub struct Prepared {
    pub leaf: Leaf,
    pub file: Option<BundleFile>,
    pub _claim: Claim,
}

pub struct Parcel {
    pub seq: Seq,
    pub entry: Prepared,
    /// From where the log may have it already.
    pub retry_from: Option<u64>,
    pub waiter: oneshot::Sender<Result<Proof, NotLogged>>,
}

impl Parcel {
    pub fn size(&self) -> usize {
        let Prepared { leaf, file, .. } = &self.entry;
        leaf.text.as_ref().map_or(0, String::len) + file.as_ref().map_or(0, BundleFile::size)
    }

    pub fn settle(self, outcome: Result<Proof, NotLogged>) {
        drop(self.entry);
        self.waiter.send(outcome).ok();
    }
}

/// The leaves that somebody is going to hand to the shipper, or has. The outbox lists them too.
#[derive(Default)]
pub struct Claims(Mutex<Claimed>);

#[derive(Default)]
struct Claimed {
    now: HashSet<Digest>,
    /// While the outbox is being read, the claims that have ended since that began.
    ended: Option<HashSet<Digest>>,
}

impl Claims {
    pub fn take(self: &Arc<Self>, hash: Digest) -> Claim {
        self.0.lock().now.insert(hash);
        Claim { hash, claims: self.clone() }
    }

    /// From now until [`Claims::end_reading`], a claim counts even after it has ended. The outbox
    /// may list an entry that is logged while the list is being read.
    pub fn begin_reading(&self) {
        self.0.lock().ended = Some(HashSet::new());
    }

    pub fn end_reading(&self) {
        self.0.lock().ended = None;
    }

    pub fn contains(&self, hash: &Digest) -> bool {
        let Claimed { now, ended } = &*self.0.lock();
        now.contains(hash) || ended.as_ref().is_some_and(|ended| ended.contains(hash))
    }
}

/// Keeps a leaf from the passes over the outbox for as long as it lives.
pub struct Claim {
    hash: Digest,
    claims: Arc<Claims>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Claimed { now, ended } = &mut *self.claims.0.lock();
        now.remove(&self.hash);
        ended.iter_mut().for_each(|ended| _ = ended.insert(self.hash));
    }
}
