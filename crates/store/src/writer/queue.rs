//! The queue of writes for the writer's thread.
//!
//! In each round the writer commits the main batch, one overflow batch and one task. Writes that
//! would make the main batch large go to the overflow, so a small write waits for one of them at most.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use custody_evidence::head::Proof;
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::batch::Batch;
use super::worker::Worker;
use crate::{Error, Result, Seq};

/// Nobody waits for a proof to be stored, so it waits for a commit that it can join. One of its own
/// would hold up the next call for a round trip, so it waits longer where those are slow.
const MIN_PROOF_DELAY: Duration = Duration::from_millis(2);
const MAX_PROOF_DELAY: Duration = Duration::from_millis(25);

/// A write of at most this size always joins the main batch.
const SMALL_WRITE_BYTES: usize = 16 << 10;
/// A larger write joins a batch only if that then stays within this size.
const BATCH_BYTES: usize = 1 << 20;

/// A write that is rare enough to have a transaction of its own.
pub(super) struct Task {
    pub run: Box<dyn FnOnce(&mut Worker) + Send>,
    /// This is alive for as long as somebody waits for the outcome.
    caller: Weak<()>,
}

impl Task {
    /// Returns the task, and the future of its outcome.
    pub fn new<T: Send + 'static>(
        work: impl FnOnce(&mut Worker) -> Result<T> + Send + 'static,
    ) -> (Self, impl Future<Output = Result<T>>) {
        let ((reply, answer), caller) = (oneshot::channel(), Arc::new(()));
        let run = Box::new(move |worker: &mut Worker| drop(reply.send(work(worker))));
        (Self { run, caller: Arc::downgrade(&caller) }, async move {
            let _caller = caller;
            answer.await.map_err(|_| Error::closed())?
        })
    }
}

/// What the writer does in one round.
#[derive(Default)]
pub(super) struct Round {
    pub batch: Batch,
    pub overflow: Option<Batch>,
    pub task: Option<Task>,
    pub is_last: bool,
    /// How long the last synced batch took, if it went to a server.
    pub commit_time: Duration,
    /// These are dropped when the thread has ended, which wakes whoever closed the store.
    watchers: Vec<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Pending {
    batch: Batch,
    overflow: VecDeque<Batch>,
    tasks: VecDeque<Task>,
    proofs: Vec<(Seq, Proof)>,
    /// When the oldest of those must be written.
    proofs_due: Option<Instant>,
    /// How long the last synced batch took, if it went to a server.
    commit_time: Duration,
    /// Whether the thread should take a round as soon as it is free.
    is_due: bool,
    /// Whether a [`Leader`] is going to make it due.
    has_leader: bool,
    is_closed: bool,
    watchers: Vec<oneshot::Sender<()>>,
}

impl Pending {
    /// The batch that takes a write of `bytes`.
    fn batch_for(&mut self, bytes: usize) -> &mut Batch {
        let fits = |batch: &Batch| batch.bytes + bytes <= BATCH_BYTES;
        if bytes <= SMALL_WRITE_BYTES || fits(&self.batch) {
            return &mut self.batch;
        }
        if !self.overflow.back().is_some_and(fits) {
            self.overflow.push_back(Batch::default());
        }
        self.overflow.back_mut().expect("the overflow has a batch with space")
    }
}

#[derive(Default)]
pub(super) struct Queue {
    pending: Mutex<Pending>,
    arrived: Condvar,
}

impl Queue {
    /// Lets `add` put a write of `bytes` into a batch.
    pub fn join(&self, bytes: usize, add: impl FnOnce(&mut Batch)) -> Option<Leader<'_>> {
        let mut pending = self.pending.lock();
        if !pending.is_closed {
            let batch = pending.batch_for(bytes);
            batch.bytes += bytes;
            add(batch);
        }
        (!std::mem::replace(&mut pending.has_leader, true)).then(|| Leader(self))
    }

    /// How many writes of the main batch need a sync.
    pub fn synced_writes(&self) -> usize {
        self.pending.lock().batch.synced_writes()
    }

    pub fn add_proofs(&self, proofs: Vec<(Seq, Proof)>) {
        let mut pending = self.pending.lock();
        pending.proofs.extend(proofs);
        if pending.proofs_due.is_none() {
            let delay = (2 * pending.commit_time).clamp(MIN_PROOF_DELAY, MAX_PROOF_DELAY);
            pending.proofs_due = Some(Instant::now() + delay);
            drop(pending);
            self.arrived.notify_one();
        }
    }

    pub fn add_task(&self, task: Task) {
        self.send(|pending| pending.tasks.push_back(task));
    }

    /// Drops the writes that nobody waits for any more.
    pub fn discard_abandoned(&self) {
        let pending = &mut *self.pending.lock();
        pending.batch.discard_abandoned();
        pending.overflow.iter_mut().for_each(Batch::discard_abandoned);
        pending.overflow.retain(|batch| batch.synced_writes() > 0);
        pending.tasks.retain(|task| task.caller.strong_count() > 0);
    }

    /// Takes no more writes. The receiver wakes when the thread has ended.
    pub fn close(&self) -> oneshot::Receiver<()> {
        let (watcher, has_ended) = oneshot::channel();
        self.send(|pending| {
            pending.is_closed = true;
            pending.watchers.push(watcher);
        });
        has_ended
    }

    fn send(&self, add: impl FnOnce(&mut Pending)) {
        let mut pending = self.pending.lock();
        if !pending.is_closed {
            add(&mut pending);
        }
        pending.is_due = true;
        drop(pending);
        self.arrived.notify_one();
    }

    /// Waits until there is work or `deadline` has come, and fills the empty `round`.
    pub fn take(&self, round: &mut Round, deadline: Instant) {
        let mut pending = self.pending.lock();
        pending.commit_time = round.commit_time;
        while !pending.is_due {
            let until = pending.proofs_due.map_or(deadline, |due| due.min(deadline));
            if self.arrived.wait_until(&mut pending, until).timed_out() {
                break;
            }
        }
        std::mem::swap(&mut pending.batch, &mut round.batch);
        (round.overflow, round.task) = (pending.overflow.pop_front(), pending.tasks.pop_front());
        let must_follow_proofs = pending.is_closed || round.task.is_some();
        let has_commit = round.batch.synced_writes() > 0;
        if must_follow_proofs
            || has_commit
            || pending.proofs_due.is_some_and(|due| due <= Instant::now())
        {
            round.batch.proofs.append(&mut pending.proofs);
            pending.proofs_due = None;
        }
        let has_more = !pending.overflow.is_empty() || !pending.tasks.is_empty();
        round.watchers.append(&mut pending.watchers);
        round.is_last = pending.is_closed && !has_more;
        (pending.is_due, pending.has_leader) = (has_more, false);
    }
}

/// The first task to join a batch. It lets other runnable tasks add their writes before it wakes
/// the thread, because a sync costs as much CPU as a whole call. If there are none, it does not
/// wait.
pub(super) struct Leader<'a>(&'a Queue);

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.0.send(|_| ());
    }
}
