//! The one task that talks to the log. It appends whatever is waiting as one batch, and between
//! batches works through the store's outbox.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use custody_evidence::head::Proof;
use custody_evidence::{Digest, Envelope};
use custody_log_client::{AppendError, Leaf, Log, MAX_BATCH};
use custody_store::{Seq, Store, Unlogged};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::Instant;

use super::files::{BundleFile, ReceiptsDir};

const OUTBOX_PAGE: usize = 512;
/// The pause between passes over the outbox. It doubles, up to the longest, while they fail.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Why an entry is still in the outbox.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NotLogged {
    #[error(transparent)]
    Log(#[from] AppendError),
    #[error("{0}")]
    File(String),
    #[error("the gateway is stopping")]
    Stopping,
}

/// What the shipper and its callers both see.
#[derive(Default)]
pub struct Shared {
    /// Leaves that a call will hand in itself. The outbox lists them too, and must leave them alone.
    live: Mutex<HashSet<Digest>>,
    /// Whether the last append failed.
    pub failing: AtomicBool,
    /// Asks for a pass over the outbox now.
    pub wake: Notify,
}

/// A leaf that is kept from the outbox pass for as long as this lives. Take it before storing the entry.
pub struct Claim {
    hash: Digest,
    shared: Arc<Shared>,
}

impl Claim {
    pub fn new(hash: Digest, shared: &Arc<Shared>) -> Self {
        shared.live.lock().insert(hash);
        Self { hash, shared: shared.clone() }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.shared.live.lock().remove(&self.hash);
    }
}

/// A stored entry on its way to the log.
pub struct Parcel {
    pub seq: Seq,
    pub leaf: Leaf,
    pub file: Option<BundleFile>,
    pub waiter: Option<(Claim, oneshot::Sender<Result<Proof, NotLogged>>)>,
}

impl Parcel {
    fn settle(self, outcome: Result<Proof, NotLogged>) {
        if let Some((_claim, waiter)) = self.waiter {
            waiter.send(outcome).ok();
        }
    }
}

pub struct Shipper {
    pub store: Arc<dyn Store>,
    pub log: Arc<dyn Log>,
    pub receipts_dir: Option<ReceiptsDir>,
    pub shared: Arc<Shared>,
}

/// The leaf of `envelope`, in the form that `log` takes.
pub fn leaf_for(log: &dyn Log, envelope: &Envelope) -> Leaf {
    if log.wants_text() { Leaf::with_text(envelope.leaf()) } else { envelope.leaf_hash().into() }
}

/// How far a pass over the outbox has come.
enum Pass {
    At(Seq),
    Done,
    Failed,
}

impl Shipper {
    /// Runs until `stop`, and then tries once to empty the outbox.
    pub async fn run(
        self,
        mut parcels: mpsc::UnboundedReceiver<Parcel>,
        stop: impl Future<Output = ()>,
    ) {
        let (mut cursor, mut pause, mut batch) = (0, SHORTEST_PAUSE, Vec::new());
        let next_page = tokio::time::sleep(Duration::ZERO);
        tokio::pin!(next_page, stop);
        loop {
            tokio::select! {
                1.. = parcels.recv_many(&mut batch, MAX_BATCH) => {
                    // The calls that one commit has released are all runnable, and can share an append.
                    tokio::task::yield_now().await;
                    let room = MAX_BATCH - batch.len();
                    batch.extend(std::iter::from_fn(|| parcels.try_recv().ok()).take(room));
                    let was_failing = self.shared.failing.load(Ordering::Relaxed);
                    if self.ship(std::mem::take(&mut batch), None).await && was_failing {
                        self.shared.wake.notify_one();
                    }
                }
                () = self.shared.wake.notified() => next_page.as_mut().reset(Instant::now()),
                () = &mut next_page => {
                    let wait;
                    (cursor, wait, pause) = match self.ship_outbox_page(cursor).await {
                        Pass::At(seq) => (seq, Duration::ZERO, pause),
                        Pass::Done => (0, SHORTEST_PAUSE, SHORTEST_PAUSE),
                        Pass::Failed => (0, pause, LONGEST_PAUSE.min(pause * 2)),
                    };
                    next_page.as_mut().reset(Instant::now() + wait);
                }
                () = &mut stop => break,
            }
        }
        drop(parcels);
        self.empty_outbox().await;
    }

    async fn empty_outbox(&self) {
        let mut cursor = 0;
        while let Pass::At(seq) = self.ship_outbox_page(cursor).await {
            cursor = seq;
        }
    }

    async fn ship_outbox_page(&self, after: Seq) -> Pass {
        let page = match self.store.outbox(after, OUTBOX_PAGE).await {
            Ok(page) => page,
            Err(error) => {
                tracing::warn!("cannot read the outbox: {error}");
                return Pass::Failed;
            }
        };
        let is_last = page.len() < OUTBOX_PAGE;
        let cursor = page.last().map_or(after, |unlogged| unlogged.entry.seq);
        let retry_from = page.iter().map(|unlogged| unlogged.log_size).min();
        let mut parcels: Vec<_> = page.into_iter().map(|unlogged| self.parcel(unlogged)).collect();
        parcels.retain(|parcel| !self.shared.live.lock().contains(&parcel.leaf.hash));
        let all_logged = self.ship(parcels, retry_from).await;
        match (all_logged, is_last) {
            (true, true) => Pass::Done,
            // One leaf that the log refuses must not keep those behind it waiting.
            (_, false) if !self.shared.failing.load(Ordering::Relaxed) => Pass::At(cursor),
            _ => Pass::Failed,
        }
    }

    fn parcel(&self, Unlogged { entry, .. }: Unlogged) -> Parcel {
        let leaf = leaf_for(&*self.log, &entry.envelope);
        let file = self
            .receipts_dir
            .as_ref()
            .and_then(|dir| dir.file(entry.kind, entry.summary.id, &entry.envelope));
        Parcel { seq: entry.seq, leaf, file, waiter: None }
    }

    /// Appends `parcels` and tells their waiters. True if all are now logged.
    async fn ship(&self, mut parcels: Vec<Parcel>, mut retry_from: Option<u64>) -> bool {
        let size_before = self.log.newest_head().map_or(0, |signed| signed.head.tree_size);
        let mut all_logged = true;
        while !parcels.is_empty() {
            let leaves: Vec<_> = parcels.iter().map(|parcel| parcel.leaf.clone()).collect();
            let error = match self.log.append(&leaves, retry_from).await {
                Ok(proofs) => return self.deliver(parcels, proofs).await && all_logged,
                Err(error) => error,
            };
            tracing::warn!("receipts wait in the outbox: {error}");
            let refused = match error {
                AppendError::Leaf { position, .. } if position < parcels.len() => {
                    position..position + 1
                }
                _ => {
                    self.shared.failing.store(true, Ordering::Relaxed);
                    0..parcels.len()
                }
            };
            parcels.drain(refused).for_each(|parcel| parcel.settle(Err(error.clone().into())));
            (all_logged, retry_from) = (false, retry_from.or(Some(size_before)));
        }
        all_logged
    }

    /// An entry whose file cannot be written stays in the outbox, so that a later pass writes it.
    async fn deliver(&self, mut parcels: Vec<Parcel>, proofs: Vec<Proof>) -> bool {
        self.shared.failing.store(false, Ordering::Relaxed);
        let files = parcels
            .iter_mut()
            .zip(&proofs)
            .filter_map(|(parcel, proof)| Some((parcel.file.take()?, proof.clone())));
        let written = super::files::write_bundles(files.collect()).await;
        if let Err(error) = written {
            tracing::error!("{error}");
            parcels
                .into_iter()
                .for_each(|parcel| parcel.settle(Err(NotLogged::File(error.to_string()))));
            return false;
        }
        self.store.record_proofs(
            parcels.iter().map(|parcel| parcel.seq).zip(proofs.iter().cloned()).collect(),
        );
        parcels.into_iter().zip(proofs).for_each(|(parcel, proof)| parcel.settle(Ok(proof)));
        true
    }
}
