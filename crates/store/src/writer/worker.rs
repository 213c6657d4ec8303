//! The writer's thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use custody_sql::{Mode, Tx};

use super::batch::Batch;
use super::continuity::{Continuity, Findings};
use super::queue::{Queue, Round};
use crate::connect::Access;
use crate::in_flight::Held;
use crate::room::{self, Room};
use crate::session::Session;
use crate::tables::Tip;
use crate::tables::owners::{self, Owner};
use crate::{Error, Location, Options, Result};

/// What a write transaction knows besides its tables.
pub(crate) struct Turn<'a> {
    pub owner: &'a mut Owner,
    pub continuity: &'a mut Continuity,
    pub tip: Tip,
}

pub(super) struct Worker {
    session: Session,
    owner: Owner,
    continuity: Continuity,
    room: Room,
    held: Held,
    findings: Arc<Findings>,
}

impl Worker {
    pub fn new(
        location: &Location,
        options: Options,
        held: Held,
        findings: Arc<Findings>,
    ) -> Result<Self> {
        let mut session = Session::new(location, Access::Write);
        let (owner, tip) = session.transact(Mode::Unsynced, |tx| {
            let mut owner = Owner::new(location, options.lease)?;
            owner.join(tx)?;
            Tip::read(tx, owner.id).map(|tip| (owner, tip))
        })?;
        let mut room = Room::new(location, options.reserve);
        room.measure();
        let continuity = Continuity::new(tip, findings.clone());
        Ok(Self { session, owner, continuity, room, held, findings })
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
        // If this fails, the owner still lapses, only later.
        self.session.transact(Mode::Unsynced, |tx| owners::remove(tx, self.owner.id)).ok();
        drop(self);
    }

    /// Runs `work` in a transaction, unless the store takes no writes.
    pub fn write<T>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx, &mut Turn<'_>) -> custody_sql::Result<T>,
    ) -> Result<T> {
        self.transact(mode, |tx, turn| {
            turn.tip.standing.is_writable()?;
            work(tx, turn).map_err(Error::from)
        })
    }

    /// Like [`Worker::write`], but runs `work` again if it is not known whether it was committed.
    pub fn write_idempotent<T>(
        &mut self,
        mode: Mode,
        work: impl Fn(&mut Tx, &mut Tip) -> custody_sql::Result<T>,
    ) -> Result<T> {
        let mut reached_commit = false;
        let outcome =
            self.write(mode, |tx, turn| work(tx, &mut turn.tip).inspect(|_| reached_commit = true));
        match outcome {
            Err(_) if reached_commit => self.write(mode, |tx, turn| work(tx, &mut turn.tip)),
            outcome => outcome,
        }
    }

    /// Every transaction starts by checking that the store still has what the earlier ones saw.
    fn transact<T, E: Into<Error>>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx, &mut Turn<'_>) -> Result<T, E>,
    ) -> Result<T> {
        let Self { session, owner, continuity, .. } = self;
        let (outcome, tip) =
            session.transact_noting_reconnection(mode, |tx, has_reconnected| {
                let tip = continuity.check(tx, mode, owner)?;
                if has_reconnected {
                    continuity.note_reconnection(tx, owner)?;
                }
                let mut turn = Turn { owner, continuity, tip };
                Ok((work(tx, &mut turn).map_err(E::into)?, turn.tip))
            })?;
        continuity.note_commit(tip);
        Ok(outcome)
    }

    fn renew(&mut self) {
        self.room.measure();
        if self.owner.renewal_interval().is_some()
            && let Err(error) = self.transact(Mode::Unsynced, |tx, turn| turn.owner.renew(tx))
        {
            tracing::warn!(%error, "cannot renew this gateway's lease on its calls");
        }
    }

    fn commit(&mut self, batch: &mut Batch) {
        let spare = || self.session.transact(Mode::Snapshot, room::spare_bytes);
        if let Err(full) = self.room.check(self.held.count(), spare) {
            batch.refuse_new_calls(&full);
        }
        *self.findings.volume.lock() = self.room.volume();
        let committed = batch.mode().map_or(Ok(()), |mode| self.write_batch(mode, batch));
        if let Err(error) = &committed {
            tracing::error!(%error, "cannot write evidence");
        }
        batch.answer(committed.as_ref().copied());
    }

    fn write_batch(&mut self, mode: Mode, batch: &mut Batch) -> Result<()> {
        let mut reached_commit = false;
        let written =
            self.write(mode, |tx, turn| batch.write(tx, turn).inspect(|()| reached_commit = true));
        // The commit may have been made, and only its reply lost. A write transaction starts after
        // that one has ended, whichever way, so what it finds is final.
        written.or_else(|error| {
            let look = |tx: &mut Tx, turn: &mut Turn<'_>| batch.is_stored(tx, turn.owner.id);
            let is_stored = reached_commit && matches!(self.transact(mode, look), Ok(true));
            if is_stored { Ok(()) } else { Err(error) }
        })
    }
}
