//! Batches the writes of calls into one transaction, so that they share a sync.

use std::sync::Arc;

use custody_evidence::head::Proof;
use custody_sql::{Mode, Result, Tx};
use tokio::sync::oneshot;

use super::WriteContext;
use crate::in_flight::Ticket;
use crate::tables::entries::{self, NewEntry};
use crate::tables::quotas::Counters;
use crate::tables::{Tail, claims, intents, metadata, outbox, search};
use crate::{ClaimError, Claims, Error, InFlight, Intent, OverLimit, Quota, Seq};

/// The channel for a write's outcome. Its receiver may have been dropped.
type Reply<T> = oneshot::Sender<Result<T, Error>>;

/// A write, and its outcome, which is sent only after the commit.
pub(crate) struct Job<Request, Outcome> {
    request: Request,
    outcome: Outcome,
    reply: Reply<(Request, Outcome)>,
}

impl<Request, Outcome: Default> Job<Request, Outcome> {
    /// The request comes back with the outcome, so that the thread that made it also frees it.
    pub fn new(request: Request, reply: Reply<(Request, Outcome)>) -> Self {
        Self { request, outcome: Outcome::default(), reply }
    }

    fn is_awaited(&self) -> bool {
        !self.reply.is_closed()
    }
}

pub(crate) struct Begin {
    pub call: InFlight,
    pub intent: Intent,
    pub claims: Claims,
    pub authorization: Option<NewEntry>,
}

/// The outcome of a [`Begin`].
#[derive(Default)]
pub(crate) enum Admission {
    /// Nothing was written, because the call has claims and the store may have lost earlier ones.
    #[default]
    Postponed,
    Admitted,
    Refused(ClaimError),
}

/// A call, and the receipt that ends it.
pub(crate) struct Finish {
    pub ticket: Ticket,
    pub receipt: Arc<NewEntry>,
    /// Whether an earlier attempt may have stored it.
    pub is_retry: bool,
}

/// The writes that were waiting when the writer became free.
#[derive(Default)]
pub(crate) struct Batch {
    pub counts: Vec<Job<Vec<Quota>, Option<OverLimit>>>,
    pub begins: Vec<Job<Begin, Admission>>,
    pub authorizations: Vec<Job<(Ticket, Proof), bool>>,
    pub finishes: Vec<Job<Finish, Option<Seq>>>,
    pub records: Vec<Job<NewEntry, Seq>>,
    pub proofs: Vec<(Seq, Proof)>,
    /// The size of its intents and entries.
    pub bytes: usize,
}

impl Batch {
    /// How many of its writes need a sync.
    pub fn synced_writes(&self) -> usize {
        self.begins.len() + self.authorizations.len() + self.finishes.len() + self.records.len()
    }

    /// The transaction that this batch needs, if any.
    pub fn mode(&self) -> Option<Mode> {
        match (self.synced_writes(), self.proofs.len() + self.counts.len()) {
            (0, 0) => None,
            (0, _) => Some(Mode::Unsynced),
            _ => Some(Mode::Synced),
        }
    }

    /// Fails the calls that have not begun.
    pub fn refuse_new_calls(&mut self, error: &Error) {
        reply_all(&mut self.counts, Err(error));
        reply_all(&mut self.begins, Err(error));
        reply_all(&mut self.records, Err(error));
    }

    /// Drops the jobs that nobody waits for any more.
    pub fn discard_abandoned(&mut self) {
        self.counts.retain(Job::is_awaited);
        self.begins.retain(Job::is_awaited);
        self.authorizations.retain(Job::is_awaited);
        self.finishes.retain(Job::is_awaited);
        self.records.retain(Job::is_awaited);
    }

    pub fn write(&mut self, tx: &mut Tx, context: &mut WriteContext<'_>) -> Result<()> {
        let WriteContext { owner, detector, tail } = context;
        if let Err(error) = tail.state.check_serving() {
            self.refuse_new_calls(&error);
        }
        self.authorize(tx, tail)?;
        detector.drop_stale(tx, &mut self.proofs)?;
        outbox::record(tx, tail, &self.proofs)?;
        self.finish(tx, tail)?;
        let has_claims = self.begins.iter().any(|job| job.request.call.ticket.has_claims);
        let allows_claims = has_claims && detector.is_confirmed(tx, owner)?;
        self.begin(tx, tail, allows_claims)?;
        self.count(tx)
    }

    /// Whether the transaction of [`Batch::write`] was committed, which any one of its writes
    /// shows. A batch that only finishes calls returns false, because those are retried anyway.
    pub fn is_stored(&self, tx: &mut Tx, owner: i64) -> Result<bool> {
        let is_admitted = |job: &&Job<_, _>| matches!(job.outcome, Admission::Admitted);
        if let Some(Job { request: Begin { call, .. }, .. }) = self.begins.iter().find(is_admitted)
        {
            return Ok(intents::is_authorized(tx, owner, &call.ticket)?.is_some());
        }
        if let Some(job) = self.records.first() {
            return Ok(search::receipt_seq(tx, job.request.summary.id)?.is_some());
        }
        match self.authorizations.iter().find(|job| job.outcome) {
            Some(job) => Ok(intents::is_authorized(tx, owner, &job.request.0)? == Some(true)),
            None => Ok(false),
        }
    }

    /// Sends each job its outcome, and empties the batch.
    pub fn reply_all(&mut self, committed: Result<(), &Error>) {
        reply_all(&mut self.finishes, committed);
        reply_all(&mut self.records, committed);
        reply_all(&mut self.authorizations, committed);
        reply_all(&mut self.begins, committed);
        reply_all(&mut self.counts, committed);
        self.proofs.clear();
        self.bytes = 0;
    }

    fn authorize(&mut self, tx: &mut Tx, tail: &Tail) -> Result<()> {
        let tickets: Vec<_> = self.authorizations.iter().map(|job| &job.request.0).collect();
        let owned = intents::authorize(tx, tail.owner, &tickets)?;
        for (job, is_owned) in self.authorizations.iter_mut().zip(owned) {
            let (ticket, proof) = &job.request;
            self.proofs.extend(ticket.authorization.map(|seq| (seq, proof.clone())));
            job.outcome = is_owned;
        }
        Ok(())
    }

    fn finish(&mut self, tx: &mut Tx, tail: &mut Tail) -> Result<()> {
        let tickets: Vec<_> = self.finishes.iter().map(|job| &job.request.ticket).collect();
        let removed = intents::remove(tx, &tickets)?;
        let mut receipts: Vec<&NewEntry> =
            Vec::with_capacity(self.finishes.len() + self.records.len());
        for (job, had_intent) in self.finishes.iter_mut().zip(removed) {
            let Finish { ticket, receipt, is_retry } = &job.request;
            // A call that has neither an intent nor a receipt lost its intent in a restore or a
            // failover. It gets its receipt all the same.
            if !had_intent {
                if receipts.iter().any(|other| other.summary.id == ticket.id) {
                    continue;
                }
                if let Some(seq) = search::receipt_seq(tx, ticket.id)? {
                    job.outcome = (*is_retry && receipt.is_stored_at(tx, seq)?).then_some(seq);
                    continue;
                }
            }
            if ticket.has_claims {
                claims::finalize(tx, &receipt.summary)?;
            }
            receipts.push(receipt);
            job.outcome = Some(tail.seq + receipts.len() as u64);
        }
        for job in &mut self.records {
            receipts.push(&job.request);
            job.outcome = tail.seq + receipts.len() as u64;
        }
        entries::append(tx, tail, &receipts).map(drop)
    }

    fn begin(&mut self, tx: &mut Tx, tail: &mut Tail, allows_claims: bool) -> Result<()> {
        let (mut authorizations, mut admitted) = (Vec::new(), Vec::new());
        for Job { request, outcome, .. } in &mut self.begins {
            let Begin { call, intent, claims, authorization } = request;
            if call.ticket.has_claims && !allows_claims {
                continue;
            }
            if let Some(error) = claims::take(tx, &intent.summary, claims)? {
                *outcome = Admission::Refused(error);
                continue;
            }
            (*outcome, call.is_unsent) = (Admission::Admitted, true);
            if let Some(entry) = authorization {
                authorizations.push(&*entry);
                call.ticket.authorization = Some(tail.seq + authorizations.len() as u64);
            }
            tail.ticket += 1;
            call.ticket.number = tail.ticket;
            admitted.push((&call.ticket, &*intent));
        }
        if admitted.iter().any(|(ticket, _)| ticket.has_claims) {
            tail.claims += 1;
            metadata::set(tx, metadata::CLAIMS, tail.claims)?;
        }
        entries::append(tx, tail, &authorizations)?;
        intents::insert(tx, tail.owner, &admitted)
    }

    fn count(&mut self, tx: &mut Tx) -> Result<()> {
        let mut counters = Counters::default();
        for job in &mut self.counts {
            job.outcome = counters.count(tx, &job.request)?;
        }
        counters.save(tx)
    }
}

fn reply_all<Request, Outcome>(
    jobs: &mut Vec<Job<Request, Outcome>>,
    committed: Result<(), &Error>,
) {
    for Job { request, outcome, reply } in jobs.drain(..) {
        reply.send(committed.map(|()| (request, outcome)).map_err(Error::clone)).ok();
    }
}
