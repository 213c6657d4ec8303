//! The writes of the call path, which share a transaction and so a sync.

use std::sync::Arc;

use custody_evidence::head::Proof;
use tokio::sync::oneshot;

use crate::in_flight::Ticket;
use crate::sql::{Mode, Tx};
use crate::tables::entries::{self, NewEntry};
use crate::tables::quotas::Tally;
use crate::tables::{Tip, claims, intents, outbox};
use crate::{Claims, Error, InFlight, Intent, OverLimit, Quota, Refusal, Result, Seq};

/// Where a write's outcome goes. Nobody may be listening any more.
pub(crate) type Reply<T> = oneshot::Sender<Result<T>>;

/// A write, and its outcome while that is not yet safe to tell.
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
}

pub(crate) struct Begin {
    pub call: InFlight,
    pub intent: Intent,
    pub claims: Claims,
    pub authorization: Option<NewEntry>,
}

/// A call, and the receipt that ends it.
pub(crate) type Finish = (Ticket, Arc<NewEntry>);

/// Whatever was waiting when the writer became free.
#[derive(Default)]
pub(crate) struct Batch {
    pub counts: Vec<Job<Vec<Quota>, Option<OverLimit>>>,
    pub begins: Vec<Job<Begin, Option<Refusal>>>,
    pub authorizations: Vec<Job<(Ticket, Proof), bool>>,
    pub finishes: Vec<Job<Finish, Option<Seq>>>,
    pub records: Vec<Job<NewEntry, Seq>>,
    pub proofs: Vec<(Seq, Proof)>,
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

    /// Turns away the calls that have not begun.
    pub fn refuse_new_calls(&mut self, error: &Error) {
        answer(&mut self.counts, Err(error));
        answer(&mut self.begins, Err(error));
        answer(&mut self.records, Err(error));
    }

    pub fn write(&mut self, tx: &mut Tx, owner: i64) -> Result<()> {
        let mut tip = Tip::read(tx, owner)?;
        tip.standing.is_writable()?;
        if let Err(error) = tip.standing.admits() {
            self.refuse_new_calls(&error);
        }
        self.authorize(tx, &tip)?;
        outbox::record(tx, &mut tip, &self.proofs)?;
        self.end(tx, &mut tip)?;
        self.begin(tx, &mut tip)?;
        self.count(tx)
    }

    /// Tells everyone how the transaction went, and empties the batch.
    pub fn answer(&mut self, committed: Result<(), &Error>) {
        answer(&mut self.finishes, committed);
        answer(&mut self.records, committed);
        answer(&mut self.authorizations, committed);
        answer(&mut self.begins, committed);
        answer(&mut self.counts, committed);
        self.proofs.clear();
    }

    fn authorize(&mut self, tx: &mut Tx, tip: &Tip) -> Result<()> {
        let tickets: Vec<_> = self.authorizations.iter().map(|job| &job.request.0).collect();
        let owned = intents::authorize(tx, tip.owner, &tickets)?;
        for (job, is_owned) in self.authorizations.iter_mut().zip(owned) {
            let (ticket, proof) = &job.request;
            self.proofs.extend(ticket.authorization.map(|seq| (seq, proof.clone())));
            job.outcome = is_owned;
        }
        Ok(())
    }

    fn end(&mut self, tx: &mut Tx, tip: &mut Tip) -> Result<()> {
        let tickets: Vec<_> = self.finishes.iter().map(|job| &job.request.0).collect();
        let removed = intents::remove(tx, &tickets)?;
        let mut receipts = Vec::with_capacity(self.finishes.len() + self.records.len());
        for (job, _) in self.finishes.iter_mut().zip(removed).filter(|(_, removed)| *removed) {
            let (ticket, receipt) = &job.request;
            if ticket.has_claims {
                claims::conclude(tx, &receipt.summary)?;
            }
            receipts.push(&**receipt);
            job.outcome = Some(tip.seq + receipts.len() as u64);
        }
        for job in &mut self.records {
            receipts.push(&job.request);
            job.outcome = tip.seq + receipts.len() as u64;
        }
        entries::append(tx, tip, &receipts).map(drop)
    }

    fn begin(&mut self, tx: &mut Tx, tip: &mut Tip) -> Result<()> {
        let (mut authorizations, mut admitted) = (Vec::new(), Vec::new());
        for Job { request, outcome: refusal, .. } in &mut self.begins {
            let Begin { call, intent, claims, authorization } = request;
            *refusal = claims::take(tx, &intent.summary, claims)?;
            if refusal.is_some() {
                continue;
            }
            if let Some(entry) = authorization {
                authorizations.push(&*entry);
                call.ticket.authorization = Some(tip.seq + authorizations.len() as u64);
            }
            tip.ticket += 1;
            call.ticket.number = tip.ticket;
            admitted.push((&call.ticket, &*intent));
        }
        entries::append(tx, tip, &authorizations)?;
        intents::insert(tx, tip.owner, &admitted)
    }

    fn count(&mut self, tx: &mut Tx) -> Result<()> {
        let mut tally = Tally::default();
        for job in &mut self.counts {
            job.outcome = tally.count(tx, &job.request)?;
        }
        tally.save(tx)
    }
}

fn answer<Request, Outcome>(jobs: &mut Vec<Job<Request, Outcome>>, committed: Result<(), &Error>) {
    for Job { request, outcome, reply } in jobs.drain(..) {
        reply.send(committed.map(|()| (request, outcome)).map_err(Error::clone)).ok();
    }
}
