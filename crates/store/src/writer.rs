//! The one thread that writes. It takes whatever is waiting and commits it together, so a lone call
//! waits for no timer and many calls share a sync.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use custody_evidence::head::Proof;
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use crate::batch::{Batch, Job, Reply};
use crate::in_flight::Held;
use crate::room::Room;
use crate::sql::{Access, Mode, Session, Tx};
use crate::tables::marks;
use crate::tables::owners::{self, Owner};
use crate::{Error, Location, Options, Result, Seq};

/// Nobody waits for a proof to be stored, so those of several batches are written together.
const PROOF_DELAY: Duration = Duration::from_millis(2);

/// A larger batch saves little more, and leaves the runtime idle while it is synced.
const FULL_ENOUGH: usize = 32;

/// A write that is rare enough to have a transaction of its own.
type Task = Box<dyn FnOnce(&mut Worker) + Send>;

#[derive(Default)]
struct Waiting {
    batch: Batch,
    tasks: Vec<Task>,
    proofs: Vec<(Seq, Proof)>,
    /// When the oldest of those must be written.
    proofs_due: Option<Instant>,
    /// Whether the thread should take this as soon as it is free.
    is_due: bool,
    /// Whether a [`Leader`] is going to make it due.
    has_leader: bool,
    is_closed: bool,
    /// Dropped when the thread has ended.
    watchers: Vec<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Queue {
    waiting: Mutex<Waiting>,
    arrived: Condvar,
}

/// The way to the thread. Dropping it lets the thread finish and end.
pub(crate) struct Writer(Arc<Queue>);

impl Writer {
    pub async fn start(location: &Location, options: Options, held: Held) -> Result<Self> {
        let writer = Self(Arc::default());
        let (queue, location) = (writer.0.clone(), location.clone());
        let (started, is_started) = oneshot::channel();
        let run = move || match Worker::new(&location, options, held) {
            Ok(worker) => {
                started.send(Ok(())).ok();
                worker.run(&queue);
            }
            Err(error) => drop(started.send(Err(error))),
        };
        let spawned = thread::Builder::new().name("store".into()).spawn(run);
        spawned.map_err(|error| Error::Unavailable(error.to_string()))?;
        is_started.await.map_err(|_| Error::closed())??;
        Ok(writer)
    }

    /// Adds a job to the next batch's `list`, and waits until that is committed.
    pub async fn submit<Request, Outcome: Default>(
        &self,
        list: impl FnOnce(&mut Batch) -> &mut Vec<Job<Request, Outcome>>,
        request: Request,
    ) -> Result<(Request, Outcome)> {
        let (reply, answer) = oneshot::channel();
        if let Some(_leader) = self.join(|batch| list(batch).push(Job::new(request, reply))) {
            self.let_others_join().await;
        }
        answer.await.map_err(|_| Error::closed())?
    }

    /// Gives way to the runnable tasks for as long as they add to the batch.
    async fn let_others_join(&self) {
        let mut size = 1;
        while size < FULL_ENOUGH {
            tokio::task::yield_now().await;
            let before = std::mem::replace(&mut size, self.0.waiting.lock().batch.synced_writes());
            if size <= before {
                break;
            }
        }
    }

    /// Has `proofs` written in a moment, and before any later [`Writer::transact`].
    pub fn leave(&self, proofs: Vec<(Seq, Proof)>) {
        let mut waiting = self.0.waiting.lock();
        waiting.proofs.extend(proofs);
        if waiting.proofs_due.is_none() {
            waiting.proofs_due = Some(Instant::now() + PROOF_DELAY);
            drop(waiting);
            self.0.arrived.notify_one();
        }
    }

    fn join(&self, add: impl FnOnce(&mut Batch)) -> Option<Leader<'_>> {
        let mut waiting = self.0.waiting.lock();
        if !waiting.is_closed {
            add(&mut waiting.batch);
        }
        (!std::mem::replace(&mut waiting.has_leader, true)).then(|| Leader(self))
    }

    /// Runs `work` in a transaction of its own, after everything that was asked before.
    pub async fn transact<T: Send + 'static>(
        &self,
        mode: Mode,
        work: impl FnOnce(&mut Tx, &Owner) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let task = |reply: Reply<T>| -> Task {
            Box::new(move |Worker { session, owner, .. }| {
                let outcome = session.transact(mode, |tx| {
                    marks::standing(tx)?.is_writable()?;
                    work(tx, owner)
                });
                reply.send(outcome).ok();
            })
        };
        let (reply, answer) = oneshot::channel();
        self.send(|waiting| waiting.tasks.push(task(reply)));
        answer.await.map_err(|_| Error::closed())?
    }

    pub async fn close(&self) {
        let (watcher, has_ended) = oneshot::channel();
        self.send(|waiting| {
            waiting.is_closed = true;
            waiting.watchers.push(watcher);
        });
        has_ended.await.ok();
    }

    fn send(&self, add: impl FnOnce(&mut Waiting)) {
        let mut waiting = self.0.waiting.lock();
        if !waiting.is_closed {
            add(&mut waiting);
        }
        waiting.is_due = true;
        drop(waiting);
        self.0.arrived.notify_one();
    }
}

/// The first to join a batch. It lets the tasks that are already runnable add their writes before
/// it wakes the thread, because a sync costs as much CPU as a whole call. With none, that takes no time.
struct Leader<'a>(&'a Writer);

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.0.send(|_| ());
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.send(|waiting| waiting.is_closed = true);
    }
}

impl Queue {
    /// Waits until there is work or `deadline` has come, and trades it for the empty `spare`.
    fn take(&self, spare: &mut Waiting, deadline: Instant) {
        let mut waiting = self.waiting.lock();
        while !waiting.is_due {
            let until = waiting.proofs_due.map_or(deadline, |due| due.min(deadline));
            if self.arrived.wait_until(&mut waiting, until).timed_out() {
                break;
            }
        }
        let must_follow_proofs = waiting.is_closed || !waiting.tasks.is_empty();
        std::mem::swap(&mut waiting.batch, &mut spare.batch);
        if must_follow_proofs || waiting.proofs_due.is_some_and(|due| due <= Instant::now()) {
            spare.batch.proofs.append(&mut waiting.proofs);
            waiting.proofs_due = None;
        }
        spare.tasks.append(&mut waiting.tasks);
        spare.watchers.append(&mut waiting.watchers);
        spare.is_closed = waiting.is_closed;
        (waiting.is_due, waiting.has_leader) = (false, false);
    }
}

struct Worker {
    session: Session,
    owner: Owner,
    room: Room,
    held: Held,
}

impl Worker {
    fn new(location: &Location, options: Options, held: Held) -> Result<Self> {
        let mut session = Session::new(location, Access::Write);
        let owner = session.transact(Mode::Unsynced, |tx| {
            let mut owner = Owner::new(location, options.lease)?;
            owner.renew(tx)?;
            Ok(owner)
        })?;
        let mut room = Room::new(location, options.reserve);
        room.measure();
        Ok(Self { session, owner, room, held })
    }

    fn run(mut self, queue: &Queue) {
        let interval = self.owner.renewal_interval().unwrap_or(Duration::from_secs(15));
        let mut next_round = Instant::now() + interval;
        let mut work = Waiting::default();
        while !work.is_closed {
            queue.take(&mut work, next_round);
            if next_round <= Instant::now() {
                self.do_rounds();
                next_round = Instant::now() + interval;
            }
            self.commit(&mut work.batch);
            work.tasks.drain(..).for_each(|task| task(&mut self));
        }
        // If this fails, the owner still lapses, only later.
        self.session.transact(Mode::Unsynced, |tx| owners::remove(tx, self.owner.id)).ok();
        drop(self);
    }

    fn do_rounds(&mut self) {
        self.room.measure();
        if self.owner.renewal_interval().is_some()
            && let Err(error) = self.session.transact(Mode::Unsynced, |tx| self.owner.renew(tx))
        {
            tracing::warn!(%error, "cannot renew this gateway's lease on its calls");
        }
    }

    fn commit(&mut self, batch: &mut Batch) {
        let spare = || self.session.transact(Mode::Snapshot, |tx| tx.spare_bytes());
        if let Err(full) = self.room.check(self.held.count(), spare) {
            batch.refuse_new_calls(&full);
        }
        let Some(mode) = batch.mode() else { return };
        let committed = self.session.transact(mode, |tx| batch.write(tx, self.owner.id));
        if let Err(error) = &committed {
            tracing::error!(%error, "cannot write evidence");
        }
        batch.answer(committed.as_ref().copied());
    }
}
