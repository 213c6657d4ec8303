//! One tenant's tree. Appends are queued for its sequencer, and reads go straight to storage.

mod edge;
mod memory;
mod meter;
mod retry_search;
mod sequencer;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use custody_evidence::Digest;
use custody_evidence::head::Proof;
use custody_evidence::merkle::{Inclusion, Nodes};
use custody_log_client::{Leaf, SignedHead, multiproof};
use tokio::sync::{mpsc, oneshot};

pub use self::memory::{Reservation, TenantMemory, TotalMemory};
use self::sequencer::Sequencer;
use self::view::Recent;
use crate::registry::UsageLedger;
use crate::signer::Signer;
use crate::storage::Storage;
use crate::{LogError, Result};

/// How many requests may be queued for a sequencer. Later ones wait until the queue has space.
const QUEUE_CAPACITY: usize = 1024;

/// One caller's request to the sequencer. Without leaves, it asks only for a tree head.
#[derive(Default)]
pub struct Request {
    pub leaves: Vec<Leaf>,
    /// A head that the tree must extend.
    pub known: Option<SignedHead>,
    /// The index from which to look for leaves that an earlier attempt appended.
    pub retry_from: Option<u64>,
    /// The most leaves that the tree may take this month.
    pub quota: Option<u64>,
    /// The memory reserved for its leaves. It is held here because a request stays queued if its
    /// caller leaves.
    pub _reservation: Option<Reservation>,
}

/// The result of one request.
pub struct Appended {
    pub indices: Vec<u64>,
    /// The [`multiproof`] for the leaves.
    pub hashes: Vec<Digest>,
    /// The consistency proof from the known head to the new one.
    pub consistency: Vec<Digest>,
    pub head: SignedHead,
}

impl Appended {
    /// The ordinary proofs of `leaves`, which are those of the request.
    pub fn proofs(&self, leaves: impl IntoIterator<Item = Digest>) -> Result<Vec<Proof>> {
        let placed = self.indices.iter().copied().zip(leaves);
        let inclusions = multiproof::verify(placed, &self.hashes, self.head.head.tree())
            .ok_or_else(|| LogError::storage("the stored hashes do not lead to the tree's root"))?;
        let proof = |inclusion| Proof { inclusion, tree_head: self.head.envelope.clone() };
        Ok(inclusions.into_iter().map(proof).collect())
    }
}

struct Job {
    request: Request,
    answer: oneshot::Sender<Result<Appended>>,
}

/// The options and dependencies of a tree.
pub struct TreeOptions {
    /// The tenant, for metrics and log lines.
    pub name: String,
    pub log_id: Option<String>,
    pub storage: Arc<dyn Storage>,
    pub signer: Arc<Signer>,
    pub ledger: Option<UsageLedger>,
    /// The size and root of its newest checkpoint. Nothing is signed unless storage holds that tree.
    pub published: Option<(u64, Digest)>,
}

/// A running tree. Its sequencer ends when this is dropped.
pub struct Tree {
    jobs: mpsc::Sender<Job>,
    storage: Arc<dyn Storage>,
    frozen: Arc<AtomicBool>,
}

impl Tree {
    pub fn start(options: TreeOptions) -> Self {
        let (jobs, queue) = mpsc::channel(QUEUE_CAPACITY);
        let tree = Self { jobs, storage: options.storage.clone(), frozen: Arc::default() };
        tokio::spawn(Sequencer::new(options, tree.frozen.clone()).run(queue));
        tree
    }

    pub async fn append(&self, request: Request) -> Result<Appended> {
        let (answer, answered) = oneshot::channel();
        // If the job cannot be queued it is dropped, which the wait below notices.
        self.jobs.send(Job { request, answer }).await.ok();
        answered.await.map_err(|_| LogError::storage("the sequencer has stopped"))?
    }

    /// A fresh head, which extends `known`.
    pub async fn head(&self, known: Option<SignedHead>) -> Result<SignedHead> {
        Ok(self.append(Request { known, ..Request::default() }).await?.head)
    }

    /// Whether the last round found the tree frozen.
    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Ordering::Relaxed)
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::of(self.storage.clone()).await
    }
}

/// A stored tree at one size.
pub struct Snapshot {
    storage: Arc<dyn Storage>,
    size: u64,
}

impl Snapshot {
    pub async fn of(storage: Arc<dyn Storage>) -> Result<Self> {
        Ok(Self { size: storage.size().await?, storage })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The tree as it was at `size`, if one is given.
    pub fn at(self, size: Option<u64>) -> Result<Self> {
        match size.unwrap_or(self.size) {
            size if size <= self.size => Ok(Self { size, ..self }),
            size => Err(self.out_of_range("size", size)),
        }
    }

    pub async fn root(&self) -> Result<Digest> {
        self.read(|view| view.root(self.size)).await
    }

    pub async fn consistency(&self, old: u64) -> Result<Vec<Digest>> {
        if old > self.size {
            return Err(self.out_of_range("old size", old));
        }
        self.read(|view| view.consistency(old, self.size)).await
    }

    pub async fn inclusion(&self, index: u64) -> Result<Inclusion> {
        if index >= self.size {
            return Err(self.out_of_range("index", index));
        }
        self.read(|view| view.inclusion(index, self.size)).await
    }

    /// Up to `limit` hashes of `tier`, from position `since`.
    pub async fn hashes(&self, tier: u32, since: u64, limit: u64) -> Result<Vec<Digest>> {
        let len = crate::storage::tier_len(self.size, tier);
        if since > len {
            return Err(self.out_of_range("position", since));
        }
        self.storage.hashes(tier, since..len.min(since + limit)).await
    }

    async fn read<T>(
        &self,
        compute: impl Fn(&view::View) -> Result<T, std::convert::Infallible>,
    ) -> Result<T> {
        view::read(&*self.storage, self.size, &Recent::default(), compute).await
    }

    fn out_of_range(&self, what: &str, value: u64) -> LogError {
        LogError::Invalid(format!("{what} {value} is beyond a tree of {} leaves", self.size))
    }
}
