//! The one task that appends to the log. It sends whatever is waiting as one batch.
//!
//! An entry is queued only while somebody waits for it. Otherwise it is left in the store's outbox,
//! so a slow log cannot make the queue grow.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use custody_evidence::Envelope;
use custody_evidence::head::Proof;
use custody_log_client::wire::MAX_APPEND_BYTES;
use custody_log_client::{AppendError, Leaf, Log, MAX_BATCH};
use custody_plumbing::files::FileError;
use custody_store::{Kind, ReceiptsDir, Seq, Store};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::outbox;
use super::pending_append::{InProgress, NotLogged, PendingAppend, PreparedEntry};
use super::receipt_files::{BundleFile, Listed, ReceiptFiles};
use crate::rollback::RollbackCheck;

/// A batch takes no further entry once it holds this many bytes.
const BATCH_BYTES: usize = 4 << 20;
/// How long a gateway that is stopping goes on with its outbox, and then with syncing its files.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// A logged entry whose file is too large to be written with the rest of its batch.
type LargeFile = (Listed, BundleFile, PendingAppend, Proof);
/// Entries that the log has taken, with their proofs.
type Logged = Vec<(PendingAppend, Proof)>;

pub struct LogWriter {
    pub rollback_check: RollbackCheck,
    pub files: Option<ReceiptFiles>,
    pub in_progress: Arc<InProgress>,
    /// Asks for a pass over the outbox.
    pub wake: Notify,
    /// Whether the last append has failed or is overdue.
    is_down: AtomicBool,
    appends: mpsc::UnboundedSender<PendingAppend>,
    /// The files of one batch are written while the next is appended.
    batches: mpsc::Sender<(Listed, Logged)>,
    large_files: mpsc::Sender<LargeFile>,
}

impl LogWriter {
    /// Returns the writer, and the task that must run beside it. After `stop` the task tries to empty the outbox.
    pub fn new(
        rollback_check: RollbackCheck,
        receipts_dir: Option<ReceiptsDir>,
        stop: impl Future<Output = ()>,
    ) -> (Arc<Self>, impl Future<Output = ()>) {
        let (appends, queue) = mpsc::unbounded_channel();
        let (batches, unwritten_batches) = mpsc::channel(1);
        let (large_files, unwritten) = mpsc::channel(MAX_BATCH);
        let log_writer = Arc::new(Self {
            rollback_check,
            files: receipts_dir.map(ReceiptFiles::new),
            in_progress: Arc::default(),
            wake: Notify::new(),
            is_down: AtomicBool::new(false),
            appends,
            batches,
            large_files,
        });
        (log_writer.clone(), async move {
            tokio::select! {
                () = log_writer.append_queued(queue) => {}
                () = log_writer.write_batches(unwritten_batches) => {}
                () = log_writer.sync_files_periodically() => {}
                () = log_writer.write_large_files(unwritten) => {}
                () = outbox::drain_until(&log_writer, stop, STOP_TIMEOUT) => {}
            }
            if let Some(files) = &log_writer.files {
                timeout(STOP_TIMEOUT, files.sync()).await.ok();
            }
        })
    }

    pub fn store(&self) -> &dyn Store {
        &*self.rollback_check.store
    }

    fn log(&self) -> &dyn Log {
        &*self.rollback_check.log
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

    pub fn prepare(&self, leaf: Leaf, kind: Kind, id: Uuid, envelope: &Envelope) -> PreparedEntry {
        let file = self.files.as_ref().and_then(|_| BundleFile::new(kind, id, envelope));
        PreparedEntry { _guard: self.in_progress.insert(leaf.hash), leaf, file }
    }

    /// Has a stored entry logged, and waits for that no longer than the log's timeout.
    pub async fn append_and_wait(
        &self,
        seq: Seq,
        entry: PreparedEntry,
    ) -> Result<Proof, NotLogged> {
        let outcome = timeout(self.log().timeout(), self.send(seq, entry, None)).await;
        outcome.unwrap_or(Err(NotLogged::TimedOut))
    }

    /// Queues a stored entry at once.
    pub fn send(
        &self,
        seq: Seq,
        entry: PreparedEntry,
        retry_from: Option<u64>,
    ) -> impl Future<Output = Result<Proof, NotLogged>> + use<> {
        let (waiter, outcome) = oneshot::channel();
        self.appends.send(PendingAppend { seq, entry, retry_from, waiter }).ok();
        async { outcome.await.unwrap_or(Err(NotLogged::Stopping)) }
    }

    async fn append_queued(&self, mut queue: mpsc::UnboundedReceiver<PendingAppend>) {
        while let Some(first) = queue.recv().await {
            // The calls that one commit has released are all runnable, and can share an append.
            tokio::task::yield_now().await;
            let mut appending = pin!(self.append(take_batch(first, &mut queue)));
            let refuse_when_overdue = async {
                sleep(self.log().timeout()).await;
                self.note_failure(&NotLogged::TimedOut);
                while let Some(append) = queue.recv().await {
                    append.resolve(Err(NotLogged::TimedOut));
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

    /// Appends a batch, and tells each waiter the outcome.
    async fn append(&self, mut appends: Vec<PendingAppend>) {
        let size_before = self.log().newest_head().map_or(0, |signed| signed.head.tree_size);
        let mut retry_from = appends.iter().filter_map(|append| append.retry_from).min();
        while !appends.is_empty() {
            let leaves: Vec<_> = appends.iter().map(|append| append.entry.leaf.clone()).collect();
            let appended = async {
                self.rollback_check.before_append().await?;
                self.log().append(&leaves, retry_from).await
            };
            let error = match tokio::join!(self.list_files(&appends), appended) {
                (listed, Ok(proofs)) => return self.deliver(appends, proofs, listed).await,
                (_, Err(error)) => error,
            };
            let refused = match error {
                AppendError::Leaf { position, .. } if position < appends.len() => {
                    tracing::warn!("a receipt waits in the outbox: {error}");
                    position..position + 1
                }
                _ => {
                    self.note_failure(&error);
                    0..appends.len()
                }
            };
            appends.drain(refused).for_each(|append| append.resolve(Err(error.clone().into())));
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

    /// `None` if none of the entries has a file.
    async fn list_files(&self, appends: &[PendingAppend]) -> Option<Result<Listed, FileError>> {
        let files = appends.iter().filter_map(|append| append.entry.file.as_ref());
        let names: Vec<_> = files.map(|file| file.name).collect();
        Some(self.files.as_ref().filter(|_| !names.is_empty())?.list(names).await)
    }

    async fn deliver(
        &self,
        appends: Vec<PendingAppend>,
        proofs: Vec<Proof>,
        listed: Option<Result<Listed, FileError>>,
    ) {
        self.note_success();
        let logged = appends.into_iter().zip(proofs).collect();
        match listed {
            None => self.finish(logged, Ok(())),
            Some(Err(error)) => self.finish(logged, Err(error.to_string())),
            Some(Ok(listed)) => _ = self.batches.send((listed, logged)).await,
        }
    }

    async fn write_batches(&self, mut unwritten: mpsc::Receiver<(Listed, Logged)>) {
        while let Some((listed, batch)) = unwritten.recv().await {
            let (mut logged, mut bundles) = (Vec::with_capacity(batch.len()), Vec::new());
            for (mut append, proof) in batch {
                match append.entry.file.take() {
                    Some(file) if file.is_large() => {
                        self.queue_large_file((listed.clone(), file, append, proof));
                    }
                    file => {
                        bundles.extend(file.map(|file| (file, proof.clone())));
                        logged.push((append, proof));
                    }
                }
            }
            self.finish(logged, listed.write(bundles).await.map_err(|error| error.to_string()));
        }
    }

    fn queue_large_file(&self, file: LargeFile) {
        if let Err(refused) = self.large_files.try_send(file) {
            let (_, _, append, _) = refused.into_inner();
            append.resolve(Err(NotLogged::File("too many files wait to be written".into())));
        }
    }

    /// Reads each entry back from the store, so that only one is in memory at a time.
    async fn write_large_files(&self, mut unwritten: mpsc::Receiver<LargeFile>) {
        while let Some((listed, file, append, proof)) = unwritten.recv().await {
            let written = listed.write_from(self.store(), append.seq, (file, proof.clone())).await;
            self.finish(vec![(append, proof)], written.map_err(|error| error.to_string()));
        }
    }

    async fn sync_files_periodically(&self) {
        match &self.files {
            Some(files) => files.sync_periodically().await,
            None => std::future::pending().await,
        }
    }

    /// An entry whose file cannot be written stays in the outbox, so that a later pass writes it.
    fn finish(&self, logged: Logged, written: Result<(), String>) {
        match &written {
            Ok(()) => self.store().record_proofs(
                logged.iter().map(|(append, proof)| (append.seq, proof.clone())).collect(),
            ),
            Err(error) => tracing::error!("{error}"),
        }
        for (append, proof) in logged {
            append.resolve(written.clone().map(|()| proof).map_err(NotLogged::File));
        }
    }
}

fn take_batch(
    first: PendingAppend,
    queue: &mut mpsc::UnboundedReceiver<PendingAppend>,
) -> Vec<PendingAppend> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let waiting = std::iter::once(first).chain(std::iter::from_fn(|| queue.try_recv().ok()));
    for append in waiting.filter(|append| !append.waiter.is_closed()) {
        bytes += append.size();
        batch.push(append);
        if bytes >= BATCH_BYTES || batch.len() == MAX_BATCH {
            break;
        }
    }
    batch
}
