//! The sequencer of a tree. It serves all waiting requests in one round, with one write and one
//! signed head.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use custody_evidence::head::TreeHead;
use custody_evidence::merkle::Nodes;
use custody_evidence::{Digest, Time};
use custody_log_client::{Leaf, SignedHead, multiproof};
use custody_plumbing::metrics::{counter, durations, gauge};
use prometheus::{GaugeVec, HistogramVec, IntCounterVec};
use tokio::sync::mpsc;

use super::edge::Edge;
use super::meter::UsageMeter;
use super::retry_search::RetrySearch;
use super::{Appended, Job, Request, TreeOptions};
use crate::storage::Storage;
use crate::{LogError, Result};

/// A round takes no further request once it has this many leaves.
const MAX_ROUND_LEAVES: usize = 8192;

static SIZE: LazyLock<GaugeVec> =
    LazyLock::new(|| gauge("custody_log_tree_size", "Leaves under the newest head.", &["tenant"]));
static FROZEN: LazyLock<GaugeVec> = LazyLock::new(|| {
    gauge("custody_log_frozen", "1 while storage lacks a tree that was signed.", &["tenant"])
});
static LEAVES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("custody_log_leaves_total", "Leaves appended by this process.", &["tenant"])
});
static ROUNDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    durations("custody_log_batch_seconds", "Time to store and sign one batch.", &[])
});

/// Where a leaf is, or will be.
#[derive(Clone, Copy)]
enum Slot {
    Stored(u64),
    /// Its place among the round's new leaves.
    New(usize),
}

impl Slot {
    fn index(self, first_new: u64) -> u64 {
        match self {
            Self::Stored(index) => index,
            Self::New(offset) => first_new + offset as u64,
        }
    }
}

/// The positions of a request's leaves, or the error for that request alone.
type Placement = Result<Vec<Slot>>;

pub struct Sequencer {
    options: TreeOptions,
    storage: Arc<dyn Storage>,
    meter: UsageMeter,
    /// This only grows, so every head that this process signs extends the earlier ones.
    edge: Edge,
    retries: RetrySearch,
    /// Whether storage is known to hold the edge.
    is_checked: bool,
    frozen: Arc<AtomicBool>,
    /// A signed tree that storage lacks, kept here until storage has recorded the freeze.
    missing: Option<(u64, Digest)>,
}

impl Sequencer {
    pub fn new(mut options: TreeOptions, frozen: Arc<AtomicBool>) -> Self {
        let (meter, storage) = (UsageMeter::new(options.ledger.take()), options.storage.clone());
        let (edge, retries) = Default::default();
        Self { options, storage, meter, edge, retries, is_checked: false, frozen, missing: None }
    }

    pub async fn run(mut self, mut queue: mpsc::Receiver<Job>) {
        let (size, rounds) =
            (SIZE.with_label_values(&[&self.options.name]), ROUNDS.with_label_values(&[""; 0]));
        self.report_frozen(false);
        while let Some(job) = queue.recv().await {
            let started = Instant::now();
            let (mut count, mut jobs) = (job.request.leaves.len(), vec![job]);
            while count < MAX_ROUND_LEAVES
                && let Ok(job) = queue.try_recv()
            {
                count += job.request.leaves.len();
                jobs.push(job);
            }
            self.answer(jobs).await;
            self.edge.evict_old();
            self.retries.evict_old();
            size.set(self.edge.size() as f64);
            if count > 0 {
                rounds.observe(started.elapsed().as_secs_f64());
            }
        }
    }

    async fn answer(&mut self, jobs: Vec<Job>) {
        let (mut requests, answers): (Vec<_>, Vec<_>) =
            jobs.into_iter().map(|job| (job.request, job.answer)).unzip();
        match self.round(&mut requests).await {
            Ok((placements, first_new, head)) => {
                for ((request, placement), answer) in requests.iter().zip(placements).zip(answers) {
                    answer.send(self.prove(request, placement, first_new, &head).await).ok();
                }
            }
            Err(error) => {
                answers.into_iter().for_each(|answer| drop(answer.send(Err(error.clone()))))
            }
        }
    }

    async fn round(
        &mut self,
        requests: &mut [Request],
    ) -> Result<(Vec<Placement>, u64, SignedHead)> {
        let is_first_of_month = self.meter.is_out_of_date()
            && requests.iter().any(|request| !request.leaves.is_empty());
        if !self.is_checked || is_first_of_month || requests.iter().any(|r| self.needs_refresh(r)) {
            self.refresh().await?;
        }
        if is_first_of_month {
            self.meter.begin_month(self.edge.size()).await?;
        }

        // Nothing is written until every known head has been compared with the tree.
        let (mut placements, mut new) = (Vec::with_capacity(requests.len()), Vec::new());
        for request in requests {
            placements.push(self.place(request, &mut new).await?);
        }
        let first_new = self.store(new).await?;

        // The leaves are durable. If signing fails now, a retry finds them.
        let (tree_size, root_hash) = self.edge.tree();
        let head = TreeHead {
            tree_size,
            root_hash,
            timestamp: Time::now(),
            log: self.options.log_id.clone(),
        };
        let envelope = Arc::new(self.options.signer.sign_head(&head).await?);
        Ok((placements, first_new, SignedHead { head, envelope }))
    }

    /// Whether the request depends on what other writers may have added. A plain append does not:
    /// storage says where its leaves went.
    fn needs_refresh(&self, request: &Request) -> bool {
        request.leaves.is_empty()
            || request.retry_from.is_some()
            || request.known.as_ref().is_some_and(|known| known.head.tree_size > self.edge.size())
    }

    /// Brings the edge up to the stored size, and freezes or unfreezes the tree accordingly.
    async fn refresh(&mut self) -> Result<()> {
        if let Some(missing) = self.missing {
            self.storage.set_frozen(Some(missing)).await?;
            self.missing = None;
        }
        let (frozen, size) = tokio::try_join!(self.storage.frozen(), self.storage.size())?;
        if let Some(missing) = frozen {
            let stored = Edge::load(&*self.storage, size).await?;
            if !stored.begins_with(&*self.storage, missing).await? {
                self.is_checked = false;
                self.report_frozen(true);
                return Err(LogError::Frozen(missing.0));
            }
            self.storage.set_frozen(None).await?;
            tracing::info!(
                tenant = self.options.name,
                "the lost leaves are back, and the tree thaws"
            );
        }
        let continues = if self.is_checked {
            self.edge.advance(&*self.storage, size).await?
        } else {
            self.edge.reload(&*self.storage, size).await?
        };
        if !continues {
            return Err(self.freeze(self.edge.tree()).await);
        }
        if let Some(published) = self.options.published
            && !self.edge.begins_with(&*self.storage, published).await?
        {
            return Err(self.freeze(published).await);
        }
        self.options.published = None;
        self.is_checked = true;
        self.report_frozen(false);
        Ok(())
    }

    async fn freeze(&mut self, missing: (u64, Digest)) -> LogError {
        let error = LogError::Frozen(missing.0);
        tracing::error!(tenant = self.options.name, "{error}");
        self.is_checked = false;
        self.report_frozen(true);
        self.missing = self.storage.set_frozen(Some(missing)).await.is_err().then_some(missing);
        error
    }

    fn report_frozen(&self, frozen: bool) {
        self.frozen.store(frozen, Ordering::Relaxed);
        FROZEN.with_label_values(&[&self.options.name]).set(f64::from(u8::from(frozen)));
    }

    /// Moves those of the request's leaves that the tree lacks to `new`. An error ends the round.
    async fn place(&mut self, request: &mut Request, new: &mut Vec<Leaf>) -> Result<Placement> {
        if let Some(known) = &request.known
            && !self.edge.begins_with(&*self.storage, known.head.tree()).await?
        {
            // Anybody can make up a head. Only our own signature shows that leaves were lost.
            let keys = self.options.signer.keys().await?.public_keys();
            if known.head.log == self.options.log_id && known.is_signed_by(&keys) {
                return Err(self.freeze(known.head.tree()).await);
            }
            let reason = "`knownHead` is not a head of this log; check the client's URL and keys";
            return Ok(Err(LogError::Conflict(reason.to_owned())));
        }
        let found = match request.retry_from {
            Some(from) => self.find(&request.leaves, from, new).await?,
            None => HashMap::new(),
        };
        let earlier = |leaf: &Leaf| found.get(&leaf.hash).copied();
        let more = request.leaves.iter().filter(|leaf| earlier(leaf).is_none()).count();
        let size = self.edge.size() + new.len() as u64;
        let place = |leaf| {
            earlier(&leaf).unwrap_or_else(|| {
                new.push(leaf);
                Slot::New(new.len() - 1)
            })
        };
        let admitted = self.meter.admit(size, more as u64, request.quota);
        Ok(admitted.map(|()| mem::take(&mut request.leaves).into_iter().map(place).collect()))
    }

    /// The first place of each of `leaves` from position `from` on, this round's `new` ones included.
    async fn find(
        &mut self,
        leaves: &[Leaf],
        from: u64,
        new: &[Leaf],
    ) -> Result<HashMap<Digest, Slot>> {
        let wanted: HashSet<_> = leaves.iter().map(|leaf| leaf.hash).collect();
        let stored = self.retries.find(&*self.storage, &wanted, from, self.edge.size()).await?;
        let mut found: HashMap<_, _> =
            stored.into_iter().map(|(hash, index)| (hash, Slot::Stored(index))).collect();
        for (offset, leaf) in new.iter().enumerate().filter(|(_, it)| wanted.contains(&it.hash)) {
            found.entry(leaf.hash).or_insert(Slot::New(offset));
        }
        Ok(found)
    }

    /// Makes `leaves` durable and part of the edge. Returns the first one's position.
    async fn store(&mut self, leaves: Vec<Leaf>) -> Result<u64> {
        if leaves.is_empty() {
            return Ok(self.edge.size());
        }
        let leaves: Arc<[Leaf]> = leaves.into();
        // A failed write may have left leaves behind. They are treated like another writer's.
        let mut first = self.storage.append(self.edge.end(), leaves.clone()).await?;
        if first.is_none() {
            self.is_checked = false;
            self.refresh().await?;
            first = self.storage.append(self.edge.end(), leaves.clone()).await?;
        }
        let first = first.ok_or_else(|| LogError::storage("the tree changed during an append"))?;
        if !self.edge.advance(&*self.storage, first).await? {
            return Err(self.freeze(self.edge.tree()).await);
        }
        LEAVES.with_label_values(&[&self.options.name]).inc_by(leaves.len() as u64);
        leaves.iter().for_each(|leaf| self.edge.push(leaf.hash));
        Ok(first)
    }

    async fn prove(
        &self,
        request: &Request,
        placement: Placement,
        first_new: u64,
        head: &SignedHead,
    ) -> Result<Appended> {
        let indices: Vec<_> = placement?.into_iter().map(|slot| slot.index(first_new)).collect();
        let (old, size) =
            (request.known.as_ref().map_or(0, |k| k.head.tree_size), self.edge.size());
        let (hashes, consistency) = self
            .edge
            .read(&*self.storage, |view| {
                Ok((multiproof::prove(view, &indices, size)?, view.consistency(old, size)?))
            })
            .await?;
        Ok(Appended { indices, hashes, consistency, head: head.clone() })
    }
}
