//! The loop of the writer's thread, and the transactions that it runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use custody_sql::{Mode, Tx};

use super::batch::Batch;
use super::loss_detection::{LossDetector, WriterStatus};
use super::queue::{Queue, Round};
use crate::connect::Access;
use crate::disk_space::{self, DiskSpace};
use crate::in_flight::ActiveCalls;
use crate::session::Session;
use crate::tables::Tail;
use crate::tables::owners::{self, Owner};
use crate::{Error, Location, Options, Result};

/// The state that a write transaction works with, besides its tables.
pub(crate) struct WriteContext<'a> {
    pub owner: &'a mut Owner,
    pub detector: &'a mut LossDetector,
    pub tail: Tail,
}

pub(super) struct Worker {
    session: Session,
    owner: Owner,
    detector: LossDetector,
    disk: DiskSpace,
    active: ActiveCalls,
    status: Arc<WriterStatus>,
}

impl Worker {
    pub fn new(
        location: &Location,
        options: Options,
        active: ActiveCalls,
        status: Arc<WriterStatus>,
    ) -> Result<Self> {
        let mut session = Session::new(location, Access::Write);
        let (owner, tail) = session.transact(Mode::Unsynced, |tx| {
            let mut owner = Owner::new(location, options.lease)?;
            owner.join(tx)?;
            Tail::read(tx, owner.id).map(|tail| (owner, tail))
        })?;
        let mut disk = DiskSpace::new(location, options.reserve);
        disk.measure();
        let detector = LossDetector::new(tail, status.clone());
        Ok(Self { session, owner, detector, disk, active, status })
    }

    pub fn run(mut self, queue: &Queue) {
        let interval = self.owner.renewal_interval().unwrap_or(Duration::from_secs(15));
        let mut next_renewal = Instant::now() + interval;
        let mut round = Round::default();
        while !round.is_last {
            queue.take(&mut round, next_renewal);
            if next_renewal <= Instant::now() {
                self.renew();
                next_renewal = Instant::now() + interval;
            }
            self.commit(&mut round.batch);
            if let Some(mut batch) = round.overflow.take() {
                self.commit(&mut batch);
            }
            if let Some(task) = round.task.take() {
                (task.run)(&mut self);
            }
        }
        // If this fails, the owner still expires, only later.
        self.session.transact(Mode::Unsynced, |tx| owners::remove(tx, self.owner.id)).ok();
        drop(self);
    }

    /// Runs `work` in a transaction, unless the store takes no writes.
    pub fn write<T>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx, &mut WriteContext<'_>) -> custody_sql::Result<T>,
    ) -> Result<T> {
        self.transact(mode, |tx, context| {
            context.tail.state.check_writable()?;
            work(tx, context).map_err(Error::from)
        })
    }

    /// Like [`Worker::write`], but runs `work` again if it is not known whether it was committed.
    pub fn write_idempotent<T>(
        &mut self,
        mode: Mode,
        work: impl Fn(&mut Tx, &mut Tail) -> custody_sql::Result<T>,
    ) -> Result<T> {
        let mut reached_commit = false;
        let outcome = self.write(mode, |tx, context| {
            work(tx, &mut context.tail).inspect(|_| reached_commit = true)
        });
        match outcome {
            Err(_) if reached_commit => self.write(mode, |tx, context| work(tx, &mut context.tail)),
            outcome => outcome,
        }
    }

    /// Every transaction starts by checking that the store still has what the earlier ones saw.
    fn transact<T, E: Into<Error>>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx, &mut WriteContext<'_>) -> Result<T, E>,
    ) -> Result<T> {
        let Self { session, owner, detector, .. } = self;
        let (outcome, tail) =
            session.transact_noting_reconnection(mode, |tx, has_reconnected| {
                let tail = detector.check(tx, mode, owner)?;
                if has_reconnected {
                    detector.note_reconnection(tx, owner)?;
                }
                let mut context = WriteContext { owner, detector, tail };
                Ok((work(tx, &mut context).map_err(E::into)?, context.tail))
            })?;
        detector.note_commit(tail);
        Ok(outcome)
    }

    fn renew(&mut self) {
        self.disk.measure();
        if self.owner.renewal_interval().is_some()
            && let Err(error) = self.transact(Mode::Unsynced, |tx, context| context.owner.renew(tx))
        {
            tracing::warn!(%error, "cannot renew this gateway's lease on its calls");
        }
    }

    fn commit(&mut self, batch: &mut Batch) {
        let spare = || self.session.transact(Mode::Snapshot, disk_space::spare_bytes);
        if let Err(full) = self.disk.check(self.active.count(), spare) {
            batch.refuse_new_calls(&full);
        }
        *self.status.volume.lock() = self.disk.volume();
        let committed = batch.mode().map_or(Ok(()), |mode| self.write_batch(mode, batch));
        if let Err(error) = &committed {
            tracing::error!(%error, "cannot write evidence");
        }
        batch.reply_all(committed.as_ref().copied());
    }

    fn write_batch(&mut self, mode: Mode, batch: &mut Batch) -> Result<()> {
        let mut reached_commit = false;
        let written = self.write(mode, |tx, context| {
            batch.write(tx, context).inspect(|()| reached_commit = true)
        });
        // The commit may have been made, and only its reply lost. A write transaction starts after
        // that one has ended, by commit or rollback, so what it finds is final.
        written.or_else(|error| {
            let check =
                |tx: &mut Tx, context: &mut WriteContext<'_>| batch.is_stored(tx, context.owner.id);
            let is_stored = reached_commit && matches!(self.transact(mode, check), Ok(true));
            if is_stored { Ok(()) } else { Err(error) }
        })
    }
}
