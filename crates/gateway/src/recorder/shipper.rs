//! The one task that talks to the log. It appends whatever is waiting as one batch.
//!
//! A parcel is queued only while somebody waits for it. Otherwise its entry is left to the outbox, so
//! a slow log cannot make the queue grow.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use custody_evidence::Envelope;
use custody_evidence::head::Proof;
use custody_log_client::wire::MAX_APPEND_BYTES;
use custody_log_client::{AppendError, Leaf, Log, MAX_BATCH};
use custody_store::{Kind, ReceiptsDir, Seq, Store};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::files::{self, BundleFile};
use super::outbox;
use super::parcel::{Claims, NotLogged, Parcel, Prepared};
use crate::vetting::Vetter;

/// A batch takes no further parcel once it holds this many bytes.
const BATCH_BYTES: usize = 4 << 20;
/// How long a gateway that is stopping goes on with its outbox.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// A logged entry whose file is too large to be written between two appends.
type LargeFile = (BundleFile, Parcel, Proof);

pub struct Shipper {
    pub vetter: Vetter,
    pub receipts_dir: Option<ReceiptsDir>,
    pub claims: Arc<Claims>,
    /// Asks for a pass over the outbox.
    pub wake: Notify,
    /// Whether the last append has failed or is overdue.
    is_down: AtomicBool,
    parcels: mpsc::UnboundedSender<Parcel>,
    large_files: mpsc::Sender<LargeFile>,
}

impl Shipper {
    /// The shipper, and the task that must run beside it. After `stop` that tries to empty the outbox.
    pub fn new(
        vetter: Vetter,
        receipts_dir: Option<ReceiptsDir>,
        stop: impl Future<Output = ()>,
    ) -> (Arc<Self>, impl Future<Output = ()>) {
        let (parcels, queue) = mpsc::unbounded_channel();
        let (large_files, unwritten) = mpsc::channel(MAX_BATCH);
        let shipper = Arc::new(Self {
            vetter,
            receipts_dir,
            claims: Arc::default(),
            wake: Notify::new(),
            is_down: AtomicBool::new(false),
            parcels,
            large_files,
        });
        (shipper.clone(), async move {
            tokio::select! {
                () = shipper.ship_parcels(queue) => {}
                () = shipper.write_large_files(unwritten) => {}
                () = outbox::keep_empty(&shipper, stop, STOP_TIMEOUT) => {}
            }
        })
    }

    pub fn store(&self) -> &dyn Store {
        &*self.vetter.store
    }

    fn log(&self) -> &dyn Log {
        &*self.vetter.log
    }

    pub fn is_down(&self) -> bool {
        self.is_down.load(Ordering::Relaxed)
    }

    /// The leaf of `envelope`, in the form that the log takes. No log gets the text of a large one.
    pub fn leaf(&self, envelope: &Envelope) -> Leaf {
        if self.log().wants_text() && envelope.payload().len() <= MAX_APPEND_BYTES {
            return Leaf::with_text(envelope.leaf());
        }
        envelope.leaf_hash().into()
    }

    pub fn prepare(&self, leaf: Leaf, kind: Kind, id: Uuid, envelope: &Envelope) -> Prepared {
        let file =
            self.receipts_dir.as_ref().and_then(|dir| BundleFile::new(dir, kind, id, envelope));
        Prepared { _claim: self.claims.take(leaf.hash), leaf, file }
    }

    /// Has a stored entry logged, and waits for that no longer than the log's timeout.
    pub async fn ship(&self, seq: Seq, entry: Prepared) -> Result<Proof, NotLogged> {
        let outcome = timeout(self.log().timeout(), self.send(seq, entry, None)).await;
        outcome.unwrap_or(Err(NotLogged::TimedOut))
    }

    /// Queues a stored entry at once.
    pub fn send(
        &self,
        seq: Seq,
        entry: Prepared,
        retry_from: Option<u64>,
    ) -> impl Future<Output = Result<Proof, NotLogged>> + use<> {
        let (waiter, outcome) = oneshot::channel();
        self.parcels.send(Parcel { seq, entry, retry_from, waiter }).ok();
        async { outcome.await.unwrap_or(Err(NotLogged::Stopping)) }
    }

    async fn ship_parcels(&self, mut queue: mpsc::UnboundedReceiver<Parcel>) {
        while let Some(first) = queue.recv().await {
            // The calls that one commit has released are all runnable, and can share an append.
            tokio::task::yield_now().await;
            let mut appending = pin!(self.append(take_batch(first, &mut queue)));
            let refuse_when_overdue = async {
                sleep(self.log().timeout()).await;
                self.note_failure(&NotLogged::TimedOut);
                while let Some(parcel) = queue.recv().await {
                    parcel.settle(Err(NotLogged::TimedOut));
                }
            };
            // An overdue append goes on, since a log without batches may need long for many leaves.
            tokio::select! {
                biased;
                () = &mut appending => {}
                () = refuse_when_overdue => {}
            }
        }
    }

    /// Appends `parcels` and tells their waiters.
    async fn append(&self, mut parcels: Vec<Parcel>) {
        let size_before = self.log().newest_head().map_or(0, |signed| signed.head.tree_size);
        let mut retry_from = parcels.iter().filter_map(|parcel| parcel.retry_from).min();
        while !parcels.is_empty() {
            let leaves: Vec<_> = parcels.iter().map(|parcel| parcel.entry.leaf.clone()).collect();
            let appended = async {
                self.vetter.before_append().await?;
                self.log().append(&leaves, retry_from).await
            };
            let error = match appended.await {
                Ok(proofs) => return self.deliver(parcels, proofs).await,
                Err(error) => error,
            };
            let refused = match error {
                AppendError::Leaf { position, .. } if position < parcels.len() => {
                    tracing::warn!("a receipt waits in the outbox: {error}");
                    position..position + 1
                }
                _ => {
                    self.note_failure(&error);
                    0..parcels.len()
                }
            };
            parcels.drain(refused).for_each(|parcel| parcel.settle(Err(error.clone().into())));
            retry_from = retry_from.or(Some(size_before));
        }
    }

    pub fn note_failure(&self, cause: &impl std::fmt::Display) {
        tracing::warn!("receipts wait in the outbox: {cause}");
        self.is_down.store(true, Ordering::Relaxed);
    }

    pub fn note_success(&self) {
        if self.is_down.swap(false, Ordering::Relaxed) {
            self.wake.notify_one();
        }
    }

    /// An entry whose file cannot be written stays in the outbox, so that a later pass writes it.
    async fn deliver(&self, parcels: Vec<Parcel>, proofs: Vec<Proof>) {
        self.note_success();
        let (mut logged, mut bundles) = (Vec::with_capacity(parcels.len()), Vec::new());
        for (mut parcel, proof) in parcels.into_iter().zip(proofs) {
            match parcel.entry.file.take() {
                Some(file) if file.is_large() => self.queue_large_file((file, parcel, proof)),
                file => {
                    bundles.extend(file.map(|file| (file, proof.clone())));
                    logged.push((parcel, proof));
                }
            }
        }
        let written = files::write_bundles(bundles).await;
        self.conclude(logged, written.map_err(|error| error.to_string()));
    }

    fn queue_large_file(&self, file: LargeFile) {
        if let Err(refused) = self.large_files.try_send(file) {
            let (_, parcel, _) = refused.into_inner();
            parcel.settle(Err(NotLogged::File("too many files wait to be written".into())));
        }
    }

    /// Reads each entry back from the store, so that only one is in memory at a time.
    async fn write_large_files(&self, mut unwritten: mpsc::Receiver<LargeFile>) {
        while let Some((file, parcel, proof)) = unwritten.recv().await {
            let written = file.write_from(self.store(), parcel.seq, proof.clone()).await;
            self.conclude(vec![(parcel, proof)], written.map_err(|error| error.to_string()));
        }
    }

    fn conclude(&self, logged: Vec<(Parcel, Proof)>, written: Result<(), String>) {
        match &written {
            Ok(()) => self.store().record_proofs(
                logged.iter().map(|(parcel, proof)| (parcel.seq, proof.clone())).collect(),
            ),
            Err(error) => tracing::error!("{error}"),
        }
        for (parcel, proof) in logged {
            parcel.settle(written.clone().map(|()| proof).map_err(NotLogged::File));
        }
    }
}

fn take_batch(first: Parcel, queue: &mut mpsc::UnboundedReceiver<Parcel>) -> Vec<Parcel> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let waiting = std::iter::once(first).chain(std::iter::from_fn(|| queue.try_recv().ok()));
    for parcel in waiting.filter(|parcel| !parcel.waiter.is_closed()) {
        bytes += parcel.size();
        batch.push(parcel);
        if bytes >= BATCH_BYTES || batch.len() == MAX_BATCH {
            break;
        }
    }
    batch
}
