//! What waits for the writer.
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

/// Nobody waits for a proof to be stored, so those of several batches are written together.
const PROOF_DELAY: Duration = Duration::from_millis(2);

/// A write of at most this size always joins the main batch.
const SMALL_WRITE_BYTES: usize = 16 << 10;
/// A larger write joins a batch only if that then stays within this size.
const BATCH_BYTES: usize = 1 << 20;

/// A write that is rare enough to have a transaction of its own.
pub(super) struct Task {
    pub run: Box<dyn FnOnce(&mut Worker) + Send>,
    /// Alive for as long as somebody waits for the outcome.
    caller: Weak<()>,
}

impl Task {
    /// The task, and its outcome.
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
    /// Dropped when the thread has ended.
    watchers: Vec<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Waiting {
    batch: Batch,
    overflow: VecDeque<Batch>,
    tasks: VecDeque<Task>,
    proofs: Vec<(Seq, Proof)>,
    /// When the oldest of those must be written.
    proofs_due: Option<Instant>,
    /// Whether the thread should take a round as soon as it is free.
    is_due: bool,
    /// Whether a [`Leader`] is going to make it due.
    has_leader: bool,
    is_closed: bool,
    watchers: Vec<oneshot::Sender<()>>,
}

impl Waiting {
    /// The batch that takes a write of `bytes`.
    fn batch_for(&mut self, bytes: usize) -> &mut Batch {
        let has_room = |batch: &Batch| batch.bytes + bytes <= BATCH_BYTES;
        if bytes <= SMALL_WRITE_BYTES || has_room(&self.batch) {
            return &mut self.batch;
        }
        if !self.overflow.back().is_some_and(has_room) {
            self.overflow.push_back(Batch::default());
        }
        self.overflow.back_mut().expect("the overflow has a batch with room")
    }
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: Mutex<Waiting>,
    arrived: Condvar,
}

impl Queue {
    /// Lets `add` put a write of `bytes` into a batch.
    pub fn join(&self, bytes: usize, add: impl FnOnce(&mut Batch)) -> Option<Leader<'_>> {
        let mut waiting = self.waiting.lock();
        if !waiting.is_closed {
            let batch = waiting.batch_for(bytes);
            batch.bytes += bytes;
            add(batch);
        }
        (!std::mem::replace(&mut waiting.has_leader, true)).then(|| Leader(self))
    }

    /// How many writes of the main batch need a sync.
    pub fn synced_writes(&self) -> usize {
        self.waiting.lock().batch.synced_writes()
    }

    pub fn add_proofs(&self, proofs: Vec<(Seq, Proof)>) {
        let mut waiting = self.waiting.lock();
        waiting.proofs.extend(proofs);
        if waiting.proofs_due.is_none() {
            waiting.proofs_due = Some(Instant::now() + PROOF_DELAY);
            drop(waiting);
            self.arrived.notify_one();
        }
    }

    pub fn add_task(&self, task: Task) {
        self.send(|waiting| waiting.tasks.push_back(task));
    }

    /// Forgets the writes that nobody waits for any more.
    pub fn discard_abandoned(&self) {
        let waiting = &mut *self.waiting.lock();
        waiting.batch.discard_abandoned();
        waiting.overflow.iter_mut().for_each(Batch::discard_abandoned);
        waiting.overflow.retain(|batch| batch.mode().is_some());
        waiting.tasks.retain(|task| task.caller.strong_count() > 0);
    }

    /// Takes no more writes. The receiver wakes when the thread has ended.
    pub fn close(&self) -> oneshot::Receiver<()> {
        let (watcher, has_ended) = oneshot::channel();
        self.send(|waiting| {
            waiting.is_closed = true;
            waiting.watchers.push(watcher);
        });
        has_ended
    }

    fn send(&self, add: impl FnOnce(&mut Waiting)) {
        let mut waiting = self.waiting.lock();
        if !waiting.is_closed {
            add(&mut waiting);
        }
        waiting.is_due = true;
        drop(waiting);
        self.arrived.notify_one();
    }

    /// Waits until there is work or `deadline` has come, and fills the empty `round`.
    pub fn take(&self, round: &mut Round, deadline: Instant) {
        let mut waiting = self.waiting.lock();
        while !waiting.is_due {
            let until = waiting.proofs_due.map_or(deadline, |due| due.min(deadline));
            if self.arrived.wait_until(&mut waiting, until).timed_out() {
                break;
            }
        }
        std::mem::swap(&mut waiting.batch, &mut round.batch);
        (round.overflow, round.task) = (waiting.overflow.pop_front(), waiting.tasks.pop_front());
        let must_follow_proofs = waiting.is_closed || round.task.is_some();
        if must_follow_proofs || waiting.proofs_due.is_some_and(|due| due <= Instant::now()) {
            round.batch.proofs.append(&mut waiting.proofs);
            waiting.proofs_due = None;
        }
        let has_more = !waiting.overflow.is_empty() || !waiting.tasks.is_empty();
        round.watchers.append(&mut waiting.watchers);
        round.is_last = waiting.is_closed && !has_more;
        (waiting.is_due, waiting.has_leader) = (has_more, false);
    }
}

/// The first to join a batch. It lets the tasks that are already runnable add their writes before
/// it wakes the thread, because a sync costs as much CPU as a whole call. With none, that takes no time.
pub(super) struct Leader<'a>(&'a Queue);

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.0.send(|_| ());
    }
}
