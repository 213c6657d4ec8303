//! [`Database`], which implements [`Store`] by passing each method to the writer or the reader.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use custody_evidence::head::Proof;
use custody_evidence::history::Entry as HistoryEntry;
use custody_evidence::operation::Status;
use custody_evidence::{Digest, Time};
use custody_sql::Mode;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::housekeeping::Schedule;
use crate::in_flight::{ActiveCalls, Ticket};
use crate::revocation_cache::RevocationCache;
use crate::tables::claims::Admission;
use crate::tables::entries::{self, NewEntry};
use crate::tables::history::{HistoryAccess, HistorySummary};
use crate::tables::{
    catalogs, facts, history, intents, notes, offers, operations, outbox, requests, revocations,
    secrets, sessions,
};
use crate::writer::{Begin, Finish, WriteContext, Writer};
use crate::{
    Begun, ClaimError, Claims, Error, Guards, InFlight, Intent, Kind, Location, LogUse, Offer,
    Operation, OrphanedCall, OverLimit, Quota, Reader, Receipt, Request, Result, Revoked, Seq,
    SessionClaim, Statement, Store, StoreState, SweptSessions, Unlogged, Volume,
};

/// The pause before a write is tried again.
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// How long a call with claims waits, after a reconnection, for confirmation that no commit was lost.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(10);

/// How long closing may spend on raising the watermarks.
const CLOSING_WORK_TIMEOUT: Duration = Duration::from_secs(2);

/// The settings for a full disk and for a dead replica.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// On SQLite, the bytes of the volume that are kept free for the calls in flight.
    pub reserve: u64,
    /// On Postgres, how long after an owner's last renewal its work is taken over.
    pub lease: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { reserve: 64 << 20, lease: Duration::from_secs(15) }
    }
}

/// A [`Store`] on SQLite or Postgres.
pub struct Database {
    pub(crate) writer: Writer,
    pub(crate) reader: Reader,
    active: ActiveCalls,
    revocations: Mutex<RevocationCache>,
    pub(crate) schedule: Mutex<Schedule>,
}

impl Database {
    /// Opens a store, and creates it if it does not exist.
    pub async fn open(location: &Location) -> Result<Self> {
        Self::open_with(location, Options::default()).await
    }

    /// Like [`Database::open`], with other options.
    pub async fn open_with(location: &Location, options: Options) -> Result<Self> {
        let active = ActiveCalls::default();
        let writer = Writer::start(location, options, active.clone()).await?;
        let (reader, revocations, schedule) =
            (Reader::new(location), Mutex::default(), Mutex::default());
        Ok(Self { writer, reader, active, revocations, schedule })
    }

    /// Every revocation and the highest number. Those that the store has lost are stored again.
    async fn read_all_revocations(&self) -> Result<(Vec<Revoked>, u64)> {
        let (mut stored, newest) = self.reader.read(revocations::list).await?;
        let lost = self.revocations.lock().find_lost(&stored);
        if !lost.is_empty() {
            self.revoke(lost.clone()).await?;
        }
        stored.extend(lost);
        Ok((stored, newest))
    }
}

impl AsRef<Reader> for Database {
    fn as_ref(&self) -> &Reader {
        &self.reader
    }
}

#[async_trait]
impl Store for Database {
    async fn check_against_log(&self, log: Option<(u64, LogUse)>) -> Result<()> {
        self.writer.check_against_log(log).await
    }

    fn is_compared(&self) -> bool {
        self.writer.status.is_compared.load(Ordering::Relaxed)
    }

    fn losses(&self) -> u64 {
        self.writer.status.losses.load(Ordering::Relaxed)
    }

    fn volume(&self) -> Option<Volume> {
        *self.writer.status.volume.lock()
    }

    async fn begin(&self, mut intent: Intent, claims: Claims) -> Result<Result<Begun, ClaimError>> {
        let (id, has_claims) = (intent.summary.id, claims != Claims::default());
        let call = self.active.take(Ticket { number: 0, id, authorization: None, has_claims });
        let call = call.ok_or_else(|| Error::Unusable(format!("call {id} has begun already")))?;
        let entry = |signed| {
            NewEntry::new(
                Kind::Authorization,
                intent.summary.clone(),
                signed,
                intent.shared.clone(),
            )
        };
        let authorization = intent.authorization.take().map(entry);
        let bytes = intent.predicate.len() + authorization.as_ref().map_or(0, NewEntry::size);
        let mut request = Begin { call, intent, claims, authorization };
        let start = Instant::now();
        loop {
            request = match self.writer.submit(|batch| &mut batch.begins, request, bytes).await? {
                (Begin { mut call, .. }, Admission::Admitted) => {
                    call.is_unsent = false;
                    let authorization = call.ticket.authorization;
                    return Ok(Ok((call, authorization)));
                }
                (_, Admission::Refused(error)) => return Ok(Err(error)),
                (_, Admission::TakenOver) => {
                    return Err(Error::Unavailable("another replica has closed the call".into()));
                }
                (request, Admission::Postponed) if start.elapsed() < CONFIRMATION_TIMEOUT => {
                    request
                }
                (_, Admission::Postponed) => return Err(Error::unconfirmed()),
            };
            sleep(RETRY_DELAY).await;
        }
    }

    async fn authorize(&self, call: &InFlight, proof: Proof) -> Result<bool> {
        Ok(self.writer.submit(|batch| &mut batch.authorizations, (call.ticket, proof), 0).await?.1)
    }

    async fn finish(&self, call: &InFlight, receipt: Receipt) -> Result<Option<Seq>> {
        let (receipt, mut is_retry) = (Arc::new(NewEntry::from(receipt)), false);
        loop {
            let request = Finish { ticket: call.ticket, receipt: receipt.clone(), is_retry };
            match self.writer.submit(|batch| &mut batch.finishes, request, receipt.size()).await {
                Err(Error::Unavailable(_)) => sleep(RETRY_DELAY).await,
                outcome => return Ok(outcome?.1),
            }
            is_retry = true;
        }
    }

    async fn record(&self, receipt: Receipt) -> Result<Seq> {
        let receipt = NewEntry::from(receipt);
        let bytes = receipt.size();
        Ok(self.writer.submit(|batch| &mut batch.records, receipt, bytes).await?.1)
    }

    async fn record_statement(&self, statement: Statement) -> Result<Option<Seq>> {
        let Statement { kind, key, value, time, envelope } = statement;
        let entry = NewEntry::at(time, kind, envelope);
        let recording = self.writer.transact_idempotent(Mode::Synced, move |tx, context| {
            entries::append_if_changed(tx, &mut context.appender, (&key, &value), &entry)
        });
        Ok(recording.await?.last()?)
    }

    fn record_proofs(&self, proofs: Vec<(Seq, Proof)>) {
        self.writer.queue_proofs(proofs);
    }

    async fn outbox(&self, after: Seq, limit: usize) -> Result<Vec<Unlogged>> {
        let adopt = move |tx: &mut _, WriteContext { owner, .. }: &mut _| match after {
            0 => owner.expire_others(tx).and_then(|()| outbox::adopt(tx, owner.id)),
            _ => Ok(()),
        };
        // Even a task that does nothing comes after the proofs that are waiting.
        self.writer.transact(Mode::Unsynced, adopt).await?;
        let owner = self.writer.owner;
        self.reader.read(move |tx| outbox::of(tx, owner, after, limit)).await
    }

    async fn oldest_unlogged(&self) -> Result<Option<Time>> {
        self.reader.read(outbox::oldest).await
    }

    async fn claim_orphans(&self) -> Result<Vec<OrphanedCall>> {
        let active = self.active.clone();
        // This is synced, because the claim is what keeps the former owner from forwarding.
        let claiming = self.writer.transact(Mode::Synced, move |tx, context| {
            // Such a store may have intents of calls that have ended. A recovery restores their
            // receipts.
            if matches!(context.detector.state(), StoreState::Restored | StoreState::Behind) {
                return Ok(Vec::new());
            }
            context.owner.expire_others(tx)?;
            intents::claim(tx, context.owner.id, &active)
        });
        claiming.await
    }

    fn has_unsent_calls(&self) -> bool {
        self.active.has_unsent()
    }

    async fn revoke(&self, revocations: Vec<Revoked>) -> Result<()> {
        self.revocations.lock().remember(revocations.iter().cloned());
        let add = move |tx: &mut _, _: &mut _| revocations::add(tx, &revocations);
        let added = self.writer.transact_idempotent(Mode::Synced, add).await;
        added.inspect_err(|_| self.revocations.lock().forget_position())
    }

    async fn revoked(&self) -> Result<Vec<Revoked>> {
        Ok(self.read_all_revocations().await?.0)
    }

    async fn newly_revoked(&self) -> Result<Vec<Revoked>> {
        let replacements = self.writer.status.replacements.load(Ordering::Relaxed);
        let position = self.revocations.lock().position(replacements);
        let read =
            move |tx: &mut _| position.map(|after| revocations::after(tx, after)).transpose();
        let (revoked, newest) = match self.reader.read(read).await? {
            Some((new, newest)) if Some(newest) >= position => (new, newest),
            _ => self.read_all_revocations().await?,
        };
        self.revocations.lock().advance(&revoked, newest, replacements);
        Ok(revoked)
    }

    async fn maintain(&self) -> Result<()> {
        self.do_housekeeping().await
    }

    async fn remember_facts(&self, session: Digest, ids: Vec<String>) -> Result<()> {
        let remember = move |tx: &mut _, _: &mut _| facts::remember(tx, &session, ids.clone());
        self.writer.transact_idempotent(Mode::Synced, remember).await
    }

    async fn facts(&self, session: Digest) -> Result<Vec<String>> {
        self.reader.read(move |tx| facts::list(tx, &session)).await
    }

    async fn leave_note(&self, key: Digest, sender: Digest, sealed: String) -> Result<()> {
        self.writer
            .transact_idempotent(Mode::Unsynced, move |tx, _| {
                notes::leave(tx, &key, &sender, &sealed)
            })
            .await
    }

    async fn take_note(&self, key: Digest) -> Result<Option<String>> {
        if self.reader.read(move |tx| notes::get(tx, &key)).await?.is_none() {
            return Ok(None);
        }
        self.writer.transact(Mode::Unsynced, move |tx, _| notes::take(tx, &key)).await
    }

    async fn claim_session(&self, claim: SessionClaim) -> Result<Option<String>> {
        self.writer.transact(Mode::Unsynced, move |tx, _| sessions::claim(tx, &claim)).await
    }

    async fn sweep_sessions(
        &self,
        upstream: Digest,
        used: Vec<Digest>,
        lifetime: Duration,
    ) -> Result<SweptSessions> {
        self.writer
            .transact(Mode::Unsynced, move |tx, _| sessions::sweep(tx, &upstream, &used, lifetime))
            .await
    }

    async fn close(&self) {
        timeout(CLOSING_WORK_TIMEOUT, self.raise_watermarks()).await.ok();
        // SQLite checkpoints and removes its write-ahead log only if the writer closes last.
        self.reader.close_idle();
        self.writer.close().await;
    }
}

#[async_trait]
impl Guards for Database {
    async fn count_call(&self, quotas: Vec<Quota>) -> Result<Option<OverLimit>> {
        Ok(self.writer.submit(|batch| &mut batch.counts, quotas, 0).await?.1)
    }

    async fn access_history(&self, access: HistoryAccess) -> Result<Vec<HistoryEntry>> {
        Ok(self.writer.submit(|batch| &mut batch.histories, access, 0).await?.1)
    }

    async fn histories(&self, name: String) -> Result<Vec<HistorySummary>> {
        self.reader.read(move |tx| history::summaries(tx, &name)).await
    }

    async fn remove_history(&self, id: Digest) -> Result<()> {
        self.writer.transact_idempotent(Mode::Synced, move |tx, _| history::remove(tx, &id)).await
    }

    async fn open_request(&self, request: Request) -> Result<Option<Request>> {
        self.writer
            .transact_idempotent(Mode::Synced, move |tx, _| requests::open(tx, &request))
            .await
    }

    async fn request(&self, id: Uuid) -> Result<Option<Request>> {
        self.reader.read(move |tx| requests::get(tx, &id)).await
    }

    async fn amend_request(&self, amended: Request, sealed: String) -> Result<bool> {
        self.writer
            .transact_idempotent(Mode::SecureDelete, move |tx, _| {
                requests::amend(tx, &amended, &sealed)
            })
            .await
    }

    async fn expire_requests(&self) -> Result<()> {
        // A secure delete is costly, and usually there is nothing to delete.
        if self.reader.read(requests::any_expired).await? {
            self.writer.transact(Mode::SecureDelete, |tx, _| requests::expire(tx)).await?;
        }
        Ok(())
    }

    async fn operation(&self, key: Digest) -> Result<Option<Operation>> {
        self.reader.read(move |tx| operations::get(tx, &key)).await
    }

    async fn operation_of(&self, receipt: Uuid) -> Result<Option<Operation>> {
        self.reader.read(move |tx| operations::of(tx, &receipt)).await
    }

    async fn open_operations(&self, period: (Time, Time), limit: usize) -> Result<Vec<Operation>> {
        self.reader.read(move |tx| operations::open(tx, period, limit)).await
    }

    async fn take_operations(
        &self,
        period: (Time, Time),
        pause: Duration,
    ) -> Result<Vec<Operation>> {
        self.writer.transact(Mode::Unsynced, move |tx, _| operations::take(tx, period, pause)).await
    }

    async fn settle(&self, key: Digest, status: Status, receipt: Receipt) -> Result<Option<Seq>> {
        let receipt = NewEntry::from(receipt);
        let settling = self.writer.transact_idempotent(Mode::Synced, move |tx, context| {
            operations::settle(tx, &mut context.appender, (key, status), &receipt)
        });
        Ok(settling.await?.last()?)
    }

    async fn close_operation(&self, key: Digest) -> Result<()> {
        self.writer
            .transact_idempotent(Mode::Synced, move |tx, _| operations::close(tx, &key))
            .await
    }

    async fn add_offers(&self, offers: Vec<Offer>) -> Result<()> {
        self.writer.transact_idempotent(Mode::Synced, move |tx, _| offers::add(tx, &offers)).await
    }

    async fn offers(&self) -> Result<Vec<Offer>> {
        self.reader.offers().await
    }

    async fn set_catalog(&self, upstream: String, sealed: Option<String>) -> Result<()> {
        self.writer
            .transact(Mode::Unsynced, move |tx, _| catalogs::set(tx, &upstream, sealed.as_deref()))
            .await
    }

    async fn catalogs(&self) -> Result<Vec<(String, String)>> {
        self.reader.read(catalogs::all).await
    }

    async fn add_wrapped_secrets(&self, wrapped: Vec<String>) -> Result<()> {
        self.writer.transact_idempotent(Mode::Synced, move |tx, _| secrets::add(tx, &wrapped)).await
    }

    async fn wrapped_secrets(&self) -> Result<Vec<String>> {
        self.reader.read(secrets::list).await
    }
}
