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
use crate::tables::owners::{self, Owner};
use crate::tables::quotas::Refusing;
use crate::tables::{Appender, fences};
use crate::{Error, Location, Options, Result};

/// A conflict means that another process has made progress, so this many in a row are very unlikely.
const MAX_ATTEMPTS: usize = 32;

/// The state that a write transaction works with, besides its tables.
pub(crate) struct WriteContext {
    pub owner: Owner,
    pub detector: LossDetector,
    pub appender: Appender,
    pub refusing: Refusing,
    pub attempt: Attempt,
}

/// What came before an attempt at a transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attempt {
    /// Nothing did, so it may take the usual case for granted.
    First,
    /// An earlier one failed because something was not as it expected.
    AfterConflict,
    /// An earlier one may have been committed.
    AfterLostReply,
}

pub(super) struct Worker {
    session: Session,
    is_remote: bool,
    /// The connection on which the store was last checked.
    checked_connection: u64,
    /// Whether the last transaction got as far as its own work.
    has_begun: bool,
    context: WriteContext,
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
        let checked_connection = session.connect()?;
        let mut owner = Owner::new(location, options.lease)?;
        session.transact_connected(Mode::Unsynced, |tx| owner.join(tx))?;
        let context = WriteContext {
            appender: Appender { owner: owner.id, ..Appender::default() },
            detector: LossDetector::new(status.clone()),
            refusing: Refusing::default(),
            attempt: Attempt::First,
            owner,
        };
        let mut disk = DiskSpace::new(location, options.reserve);
        disk.measure();
        let (is_remote, has_begun) = (matches!(location, Location::Postgres { .. }), false);
        let mut worker = Self {
            session,
            is_remote,
            checked_connection,
            has_begun,
            context,
            disk,
            active,
            status,
        };
        worker.check_store().map(|()| worker)
    }

    pub fn owner(&self) -> i64 {
        self.context.owner.id
    }

    pub fn run(mut self, queue: &Queue) {
        let interval = self.context.owner.renewal_interval().unwrap_or(Duration::from_secs(15));
        let mut next_renewal = Instant::now() + interval;
        let mut round = Round::default();
        while !round.is_last {
            queue.take(&mut round, next_renewal);
            if next_renewal <= Instant::now() {
                self.renew();
                next_renewal = Instant::now() + interval;
            }
            let (started, is_synced) = (Instant::now(), round.batch.synced_writes() > 0);
            self.commit(&mut round.batch);
            if is_synced && self.is_remote {
                round.commit_time = started.elapsed();
            }
            if let Some(mut batch) = round.overflow.take() {
                self.commit(&mut batch);
            }
            if let Some(task) = round.task.take() {
                (task.run)(&mut self);
            }
        }
        // If this fails, the owner still expires, only later.
        let owner = self.owner();
        self.session.transact(Mode::Unsynced, |tx| owners::remove(tx, owner)).ok();
        drop(self);
    }

    /// Has the next transaction begin with a full check of the store.
    pub fn doubt(&mut self) {
        self.context.detector.doubt();
    }

    /// Runs `work` in a transaction, and again after each conflict, unless the store takes no writes.
    pub fn write<T>(
        &mut self,
        mode: Mode,
        work: impl FnMut(&mut Tx, &mut WriteContext) -> custody_sql::Result<T>,
    ) -> Result<T> {
        self.write_from(Attempt::First, mode, work)
    }

    /// Like [`Worker::write`], but runs `work` again if it is not known whether it was committed.
    pub fn write_idempotent<T>(
        &mut self,
        mode: Mode,
        mut work: impl FnMut(&mut Tx, &mut WriteContext) -> custody_sql::Result<T>,
    ) -> Result<T> {
        match self.write(mode, &mut work) {
            Err(Error::Unavailable(_)) if self.has_begun => {
                self.write_from(Attempt::AfterLostReply, mode, work)
            }
            outcome => outcome,
        }
    }

    fn write_from<T>(
        &mut self,
        attempt: Attempt,
        mode: Mode,
        mut work: impl FnMut(&mut Tx, &mut WriteContext) -> custody_sql::Result<T>,
    ) -> Result<T> {
        self.context.attempt = attempt;
        for _ in 0..MAX_ATTEMPTS {
            self.has_begun = false;
            self.check_store()?;
            self.context.detector.state().check_writable()?;
            match self.transact(mode, &mut work) {
                Err(Error::Conflict) if attempt == Attempt::First => {
                    self.context.attempt = Attempt::AfterConflict;
                }
                Err(Error::Conflict) => {}
                outcome => return outcome,
            }
        }
        Err(Error::Unavailable(Error::Conflict.to_string()))
    }

    /// Connects if need be, and checks the store if there is any reason to doubt it.
    fn check_store(&mut self) -> Result<()> {
        let connection = self.session.connect()?;
        let WriteContext { owner, detector, appender, .. } = &mut self.context;
        if connection != self.checked_connection {
            let fence = |tx: &mut Tx| fences::put_up(tx, owner.id, connection - 1);
            self.session.transact_connected(Mode::Unsynced, fence)?;
            detector.note_reconnection();
            self.checked_connection = connection;
        }
        if let Some(log_size) = detector.check(&mut self.session, owner)? {
            appender.log_size = log_size;
        }
        Ok(())
    }

    /// Every transaction requires that the store still has what the earlier ones saw.
    fn transact<T>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx, &mut WriteContext) -> custody_sql::Result<T>,
    ) -> Result<T> {
        let Self { session, context, checked_connection, has_begun, .. } = self;
        let outcome = session.transact_connected(mode, |tx| {
            context.detector.require_unchanged(tx, (context.owner.id, *checked_connection))?;
            *has_begun = true;
            let outcome = work(tx, context)?;
            context.commit(tx).map(|()| outcome)
        });
        if outcome.is_err() {
            context.appender.last_entry = None;
            context.appender.packer.forget();
        }
        // Only an exclusive transaction changes what the detector compares.
        if outcome.is_err() || mode == Mode::Exclusive {
            context.detector.doubt();
        }
        outcome
    }

    fn renew(&mut self) {
        self.disk.measure();
        if self.context.owner.renewal_interval().is_none() {
            return;
        }
        // The lease is renewed in every state of the store, and tells the others that it was checked.
        self.doubt();
        let renew = |tx: &mut Tx, context: &mut WriteContext| context.owner.renew(tx);
        if let Err(error) = self.check_store().and_then(|()| self.transact(Mode::Unsynced, renew)) {
            tracing::warn!(%error, "cannot renew this gateway's lease on its calls");
        }
    }

    fn commit(&mut self, batch: &mut Batch) {
        let spare = || self.session.transact(Mode::Snapshot, disk_space::spare_bytes);
        if let Err(full) = self.disk.check(self.active.count(), spare) {
            batch.refuse_new_calls(&full);
        }
        *self.status.volume.lock() = self.disk.volume();
        // The counts go first and by themselves, so that their rows are not locked during a sync.
        if !batch.counts.is_empty() || !batch.histories.is_empty() {
            let counted = self.write(Mode::Unsynced, |tx, context| batch.count(tx, context));
            batch.reply_to_counts(counted.as_ref().copied());
        }
        let committed = batch.mode().map_or(Ok(()), |mode| {
            self.write_idempotent(mode, |tx, context| batch.write(tx, context))
        });
        if let Err(error) = &committed {
            tracing::error!(%error, "cannot write evidence");
        }
        batch.reply_all(committed.as_ref().copied());
    }
}

impl WriteContext {
    /// Commits the open transaction. Work calls this itself if it needs the replies of its writes.
    pub fn commit(&mut self, tx: &mut Tx) -> custody_sql::Result<()> {
        self.appender.packer.store_texts(tx)?;
        tx.commit()?;
        if let Some((numbers, id, time)) = self.appender.last_entry.take()
            && let Some(seq) = numbers.last()?
        {
            self.detector.note_entry((seq, id, time));
        }
        Ok(())
    }
}
