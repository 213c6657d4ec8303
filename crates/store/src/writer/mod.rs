//! The single thread that writes to a store, with group commit. It takes whatever is waiting and
//! commits it together, so a lone call waits for no timer and many calls share a sync.

mod batch;
mod loss_detection;
mod observation;
mod queue;
mod worker;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use custody_evidence::head::Proof;
use custody_sql::{Mode, Tx};
use tokio::sync::oneshot;
use tokio::time::timeout;

use batch::{Batch, Job};
pub(crate) use batch::{Begin, Finish};
pub(crate) use loss_detection::WriterStatus;
use queue::{Queue, Task};
pub(crate) use worker::WriteContext;
use worker::{Attempt, Worker};

use crate::in_flight::ActiveCalls;
use crate::{Error, Location, LogUse, Options, Result, Seq};

/// A larger batch would save little more, and would leave the runtime idle while it is synced.
const TARGET_BATCH_WRITES: usize = 32;

/// How long a write that a call may be waiting for can take, its time in the queue included.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long other work can take, such as pruning a page of entries.
const TASK_TIMEOUT: Duration = Duration::from_secs(120);
/// How long closing waits for what is queued. If it gives up, the owner expires by itself.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// The handle to the thread. When it is dropped, the thread finishes its work and ends.
pub(crate) struct Writer {
    queue: Arc<Queue>,
    pub status: Arc<WriterStatus>,
    /// The id under which this process owns its work.
    pub owner: i64,
}

impl Writer {
    pub async fn start(location: &Location, options: Options, active: ActiveCalls) -> Result<Self> {
        let mut writer = Self { queue: Arc::default(), status: Arc::default(), owner: 0 };
        let (queue, status) = (writer.queue.clone(), writer.status.clone());
        let (location, (started, is_started)) = (location.clone(), oneshot::channel());
        let run = move || match Worker::new(&location, options, active, status) {
            Ok(worker) => {
                started.send(Ok(worker.owner())).ok();
                worker.run(&queue);
            }
            Err(error) => drop(started.send(Err(error))),
        };
        let spawned = thread::Builder::new().name("store".into()).spawn(run);
        spawned.map_err(|error| Error::Unavailable(error.to_string()))?;
        writer.owner = is_started.await.map_err(|_| Error::closed())??;
        Ok(writer)
    }

    /// Adds a job of `bytes` to a batch's `list`, and waits until that is committed.
    pub async fn submit<Request, Outcome: Default>(
        &self,
        list: impl FnOnce(&mut Batch) -> &mut Vec<Job<Request, Outcome>>,
        request: Request,
        bytes: usize,
    ) -> Result<(Request, Outcome)> {
        let (reply, answer) = oneshot::channel();
        let add = |batch: &mut Batch| list(batch).push(Job::new(request, reply));
        if let Some(_leader) = self.queue.join(bytes, add) {
            self.let_others_join().await;
        }
        self.wait(WRITE_TIMEOUT, async { answer.await.map_err(|_| Error::closed())? }).await
    }

    /// Yields to the runnable tasks for as long as they add to the batch.
    async fn let_others_join(&self) {
        let mut size = 1;
        while size < TARGET_BATCH_WRITES {
            tokio::task::yield_now().await;
            let before = std::mem::replace(&mut size, self.queue.synced_writes());
            if size <= before {
                break;
            }
        }
    }

    /// Queues `proofs`. They are written soon, and before any later [`Writer::transact`].
    pub fn queue_proofs(&self, proofs: Vec<(Seq, Proof)>) {
        self.queue.add_proofs(proofs);
    }

    /// Runs `work` in a transaction of its own, and again after each conflict.
    pub async fn transact<T: Send + 'static>(
        &self,
        mode: Mode,
        work: impl FnMut(&mut Tx, &mut WriteContext) -> custody_sql::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(TASK_TIMEOUT, move |worker| worker.write(mode, work)).await
    }

    /// Like [`Writer::transact`], but if the reply to the commit is lost, `work` runs once more. It
    /// must then recognize its own earlier write, and give the same outcome.
    pub async fn transact_idempotent<T: Send + 'static>(
        &self,
        mode: Mode,
        work: impl FnMut(&mut Tx, &mut WriteContext) -> custody_sql::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(WRITE_TIMEOUT, move |worker| worker.write_idempotent(mode, work)).await
    }

    /// See [`crate::Store::check_against_log`].
    pub async fn check_against_log(&self, log: Option<(u64, LogUse)>) -> Result<()> {
        let check = move |tx: &mut Tx, context: &mut WriteContext| {
            context.detector.check_against_log(tx, context.owner.id, log)
        };
        let checking = self.run(TASK_TIMEOUT, move |worker| {
            worker.doubt();
            worker.write(Mode::Synced, check)
        });
        checking.await?
    }

    async fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce(&mut Worker) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (task, outcome) = Task::new(work);
        self.queue.add_task(task);
        self.wait(limit, outcome).await
    }

    async fn wait<T>(&self, limit: Duration, reply: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = timeout(limit, reply).await;
        outcome.unwrap_or_else(|_| {
            // Otherwise the queue would grow for as long as the database hangs.
            self.queue.discard_abandoned();
            Err(Error::timed_out(limit))
        })
    }

    pub async fn close(&self) {
        timeout(CLOSE_TIMEOUT, self.queue.close()).await.ok();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        drop(self.queue.close());
    }
}
