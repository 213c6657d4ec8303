use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use custody_evidence::head::Proof;
use custody_evidence::operation::Status;
use custody_evidence::{Digest, Time};
use custody_sql::Mode;
use parking_lot::Mutex;
use tokio::time::sleep;
use uuid::Uuid;

use crate::in_flight::{Held, Ticket};
use crate::tables::entries::{self, NewEntry};
use crate::tables::{
    facts, intents, notes, offers, operations, outbox, requests, revocations, secrets, sessions,
};
use crate::writer::{Admission, Begin, Finish, Writer};
use crate::{
    Begun, Claims, Error, Guards, InFlight, Intent, Kind, Lapsed, Location, LogUse, Offer,
    Operation, OverLimit, Quota, Reader, Receipt, Refusal, Request, Result, Revoked, Seq,
    SessionClaim, Standing, Statement, Store, SweptSessions, Unlogged, Volume,
};

/// The pause before a write is tried again.
const RETRY: Duration = Duration::from_millis(250);
/// How long a call with claims waits to hear that the store lost nothing while it was disconnected.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(10);

/// How a store guards against a full disk and a dead replica.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// On SQLite, the bytes of the volume that are kept free for the calls in flight.
    pub reserve: u64,
    /// On Postgres, how long after an owner's last sign of life its work is taken over.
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
    held: Held,
    /// Every tombstone that this process has written or read.
    tombstones: Mutex<HashSet<Revoked>>,
}

impl Database {
    /// Opens a store, and makes it if it is not there.
    pub async fn open(location: &Location) -> Result<Self> {
        Self::open_with(location, Options::default()).await
    }

    /// Like [`Database::open`], with other options.
    pub async fn open_with(location: &Location, options: Options) -> Result<Self> {
        let held = Held::default();
        let writer = Writer::start(location, options, held.clone()).await?;
        Ok(Self { writer, reader: Reader::new(location), held, tombstones: Mutex::default() })
    }

    /// Remembers the tombstones that are `stored`, and returns the known ones that are not.
    fn note_tombstones(&self, stored: &[Revoked]) -> Vec<Revoked> {
        let mut known = self.tombstones.lock();
        known.extend(stored.iter().cloned());
        if known.len() == stored.len() {
            return Vec::new();
        }
        let stored: HashSet<_> = stored.iter().collect();
        known.iter().filter(|tombstone| !stored.contains(tombstone)).cloned().collect()
    }
}

impl AsRef<Reader> for Database {
    fn as_ref(&self) -> &Reader {
        &self.reader
    }
}

#[async_trait]
impl Store for Database {
    async fn vet(&self, log: Option<(u64, LogUse)>) -> Result<()> {
        self.writer.take_turn(Mode::Synced, move |tx, turn| turn.continuity.vet(tx, log)).await?
    }

    fn is_compared(&self) -> bool {
        self.writer.findings.is_compared.load(Ordering::Relaxed)
    }

    fn losses(&self) -> u64 {
        self.writer.findings.losses.load(Ordering::Relaxed)
    }

    fn volume(&self) -> Option<Volume> {
        *self.writer.findings.volume.lock()
    }

    async fn begin(&self, mut intent: Intent, claims: Claims) -> Result<Result<Begun, Refusal>> {
        let (id, has_claims) = (intent.summary.id, claims != Claims::default());
        let call = self.held.take(Ticket { number: 0, id, authorization: None, has_claims });
        let call = call.ok_or_else(|| Error::Unusable(format!("call {id} has begun already")))?;
        let entry = |signed| NewEntry::new(Kind::Authorization, intent.summary.clone(), signed);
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
                (_, Admission::Refused(refusal)) => return Ok(Err(refusal)),
                (request, Admission::Postponed) if start.elapsed() < CONFIRMATION_TIMEOUT => {
                    request
                }
                (_, Admission::Postponed) => return Err(Error::unconfirmed()),
            };
            sleep(RETRY).await;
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
                Err(Error::Unavailable(_)) => sleep(RETRY).await,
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

    async fn state(&self, statement: Statement) -> Result<Option<Seq>> {
        let Statement { kind, key, value, time, envelope } = statement;
        let entry = NewEntry::at(time, kind, envelope);
        let stating = self.writer.transact_idempotent(Mode::Synced, move |tx, tip| {
            entries::state(tx, tip, (&key, &value), &entry)
        });
        stating.await
    }

    fn record_proofs(&self, proofs: Vec<(Seq, Proof)>) {
        self.writer.leave(proofs);
    }

    async fn outbox(&self, after: Seq, limit: usize) -> Result<Vec<Unlogged>> {
        let adopting = self.writer.transact(Mode::Unsynced, move |tx, owner| {
            if after == 0 {
                owner.expire_others(tx)?;
                outbox::adopt(tx, owner.id)?;
            }
            Ok(owner.id)
        });
        let owner = adopting.await?;
        self.reader.read(move |tx| outbox::of(tx, owner, after, limit)).await
    }

    async fn oldest_unlogged(&self) -> Result<Option<Time>> {
        self.reader.read(outbox::oldest).await
    }

    async fn claim_lapsed(&self) -> Result<Vec<Lapsed>> {
        let held = self.held.clone();
        // Synced, because a claim is what keeps the former owner from forwarding.
        let claiming = self.writer.take_turn(Mode::Synced, move |tx, turn| {
            // Its intents may be of calls that have ended, whose receipts a recovery takes back.
            if matches!(turn.tip.standing, Standing::Restored | Standing::Behind) {
                return Ok(Vec::new());
            }
            turn.owner.expire_others(tx)?;
            intents::claim(tx, turn.owner.id, &held)
        });
        claiming.await
    }

    fn has_unsent_calls(&self) -> bool {
        self.held.has_unsent()
    }

    async fn revoke(&self, tombstones: Vec<Revoked>) -> Result<()> {
        self.tombstones.lock().extend(tombstones.iter().cloned());
        let add = move |tx: &mut _, _: &mut _| revocations::add(tx, &tombstones);
        self.writer.transact_idempotent(Mode::Synced, add).await
    }

    async fn revoked(&self) -> Result<Vec<Revoked>> {
        let mut stored = self.reader.read(revocations::list).await?;
        let lost = self.note_tombstones(&stored);
        if !lost.is_empty() {
            self.revoke(lost.clone()).await?;
        }
        stored.extend(lost);
        Ok(stored)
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
        // SQLite folds its write-ahead log into the file only if the writer is the last to leave.
        self.reader.rest();
        self.writer.close().await;
    }
}

#[async_trait]
impl Guards for Database {
    async fn count_call(&self, quotas: Vec<Quota>) -> Result<Option<OverLimit>> {
        Ok(self.writer.submit(|batch| &mut batch.counts, quotas, 0).await?.1)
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
        // Wiping is costly, and mostly there is nothing to wipe.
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
        let settling = self.writer.transact_idempotent(Mode::Synced, move |tx, tip| {
            operations::settle(tx, tip, (key, status), &receipt)
        });
        settling.await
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

    async fn add_wrapped_secrets(&self, wrapped: Vec<String>) -> Result<()> {
        self.writer.transact_idempotent(Mode::Synced, move |tx, _| secrets::add(tx, &wrapped)).await
    }

    async fn wrapped_secrets(&self) -> Result<Vec<String>> {
        self.reader.read(secrets::list).await
    }
}
