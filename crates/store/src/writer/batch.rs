//! Batches the writes of calls into one transaction, so that they share a sync.
//!
//! The first attempt reads nothing unless a call has claims, and so takes one round trip. It takes for
//! granted that each intent is still there and each entry still unlogged, and requires that. Only a
//! later attempt looks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use custody_evidence::head::Proof;
use custody_evidence::history::Entry as HistoryEntry;
use custody_sql::{Mode, Result, Tx};
use tokio::sync::oneshot;

use super::{Attempt, WriteContext};
use crate::in_flight::Ticket;
use crate::tables::claims::{Admission, Claimer};
use crate::tables::entries::{self, NewEntry};
use crate::tables::intents::{self, NewIntent};
use crate::tables::quotas::Counters;
use crate::tables::{history, outbox, proofs, search};
use crate::{Claims, Error, HistoryAccess, InFlight, Intent, Kind, OverLimit, Quota, Seq};

/// The channel for a write's outcome. Its receiver may have been dropped.
type Reply<T> = oneshot::Sender<Result<T, Error>>;

/// A write, and its outcome, which is sent only after the commit.
pub(crate) struct Job<Request, Outcome> {
    request: Request,
    outcome: Outcome,
    /// Whether the current attempt adds a row for it, whose number its outcome needs.
    adds_row: bool,
    reply: Reply<(Request, Outcome)>,
}

impl<Request, Outcome: Default> Job<Request, Outcome> {
    /// The request comes back with the outcome, so that the thread that made it also frees it.
    pub fn new(request: Request, reply: Reply<(Request, Outcome)>) -> Self {
        Self { request, outcome: Outcome::default(), adds_row: false, reply }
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
    pub histories: Vec<Job<HistoryAccess, Vec<HistoryEntry>>>,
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

    /// The transaction that [`Batch::write`] needs, if any.
    pub fn mode(&self) -> Option<Mode> {
        match (self.synced_writes(), self.proofs.len()) {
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
        self.histories.retain(Job::is_awaited);
        self.begins.retain(Job::is_awaited);
        self.authorizations.retain(Job::is_awaited);
        self.finishes.retain(Job::is_awaited);
        self.records.retain(Job::is_awaited);
    }

    /// Counts the calls that have limits, reads and changes histories, and commits.
    pub fn count(&mut self, tx: &mut Tx, context: &mut WriteContext) -> Result<()> {
        self.refuse_unless_serving(context);
        let mut counters = Counters::new(&mut context.refusing, context.attempt != Attempt::First);
        for job in &mut self.counts {
            job.outcome = counters.count(tx, &job.request)?;
        }
        counters.save(tx)?;
        let mut accesses: Vec<_> = self.histories.iter_mut().map(|job| &mut job.request).collect();
        let replies = history::queue(tx, &mut accesses)?;
        context.commit(tx)?;
        let entries = replies.entries(&accesses)?;
        self.histories.iter_mut().zip(entries).for_each(|(job, entries)| job.outcome = entries);
        Ok(())
    }

    /// Sends each job of [`Batch::count`] its outcome.
    pub fn reply_to_counts(&mut self, committed: Result<(), &Error>) {
        reply_all(&mut self.histories, committed);
        reply_all(&mut self.counts, committed);
    }

    /// Makes all the other writes, and commits them.
    pub fn write(&mut self, tx: &mut Tx, context: &mut WriteContext) -> Result<()> {
        if context.attempt != Attempt::AfterLostReply {
            self.refuse_unless_serving(context);
        }
        self.authorize(tx, context)?;
        let ended = self.remove_intents(tx, context)?;
        self.find_stored_records(tx, context)?;
        let claimer = admit(tx, context, &mut self.begins)?;
        let new =
            adding(&self.finishes).map(|finish| &*finish.receipt).chain(adding(&self.records));
        let new = new.chain(adding(&self.begins).filter_map(|begin| begin.authorization.as_ref()));
        let seqs = entries::append(tx, &mut context.appender, &new.collect::<Vec<_>>())?;
        let new: Vec<_> = adding(&self.begins).map(Begin::new_intent).collect();
        let numbers = intents::insert(tx, &mut context.appender, &new)?;
        // The rows that replicas share come last, so that they are locked for the shortest time.
        let ended: Vec<_> = ended.iter().map(|receipt| &receipt.summary).collect();
        claimer.save(
            tx,
            &ended,
            adding(&self.begins).map(|it| (&it.intent.summary, &it.claims)),
        )?;
        context.commit(tx)?;
        self.hand_out(seqs.get()?, numbers.get()?);
        if let Some(last) = adding(&self.begins).filter(|it| it.call.ticket.has_claims).last() {
            context.detector.note_claim((last.call.ticket.number, last.call.id()));
        }
        Ok(())
    }

    /// Sends each job its outcome, and empties the batch.
    pub fn reply_all(&mut self, committed: Result<(), &Error>) {
        reply_all(&mut self.finishes, committed);
        reply_all(&mut self.records, committed);
        reply_all(&mut self.authorizations, committed);
        reply_all(&mut self.begins, committed);
        self.proofs.clear();
        self.bytes = 0;
    }

    fn refuse_unless_serving(&mut self, context: &WriteContext) {
        if let Err(error) = context.detector.state().check_serving() {
            self.refuse_new_calls(&error);
        }
    }

    /// Marks calls as authorized, and stores the proofs. That of an authorization is usually among
    /// those of this batch or of an earlier one.
    fn authorize(&mut self, tx: &mut Tx, context: &mut WriteContext) -> Result<()> {
        let (owner, must_look) = (context.owner.id, context.attempt != Attempt::First);
        let tickets = self.authorizations.iter().map(|job| &job.request.0).filter(|_| must_look);
        let owners = intents::owners(tx, tickets)?;
        for Job { request: (ticket, proof), outcome, .. } in &mut self.authorizations {
            *outcome = !must_look || owners.get(&ticket.id) == Some(&owner);
            let seq = ticket.authorization.filter(|_| must_look);
            self.proofs.extend(seq.map(|seq| (seq, proof.clone())));
        }
        self.record_proofs(tx, context)?;
        let owned = self.authorizations.iter().filter(|job| job.outcome).map(|job| &job.request.0);
        let owned: Vec<_> = owned.collect();
        proofs::require(tx, owned.iter().filter_map(|it| it.authorization).filter(|_| !must_look))?;
        intents::authorize(tx, owner, &owned)
    }

    /// A proof can come twice, or after its entry has been pruned.
    fn record_proofs(&mut self, tx: &mut Tx, context: &mut WriteContext) -> Result<()> {
        context.detector.drop_stale(tx, &mut self.proofs)?;
        let seqs = self.proofs.iter().map(|(seq, _)| *seq);
        let mut unlogged = match context.attempt {
            Attempt::First => seqs.collect(),
            _ => outbox::among(tx, seqs)?,
        };
        let new: Vec<_> = self.proofs.iter().filter(|(seq, _)| unlogged.remove(seq)).collect();
        proofs::record(tx, &mut context.appender, &new)
    }

    /// Decides which receipts are added, and returns those of the calls that have claims.
    fn remove_intents(
        &mut self,
        tx: &mut Tx,
        context: &WriteContext,
    ) -> Result<Vec<Arc<NewEntry>>> {
        let must_look = context.attempt != Attempt::First;
        let tickets = self.finishes.iter().map(|job| &job.request.ticket).filter(|_| must_look);
        let stored = intents::owners(tx, tickets)?;
        let (mut removed, mut ended, mut ids) = (Vec::new(), Vec::new(), HashSet::new());
        for Job { request, outcome, adds_row, .. } in &mut self.finishes {
            let Finish { ticket, receipt, is_retry } = &*request;
            (*outcome, *adds_row) = (None, ids.insert(ticket.id));
            if !*adds_row {
                continue;
            }
            // A call that has neither an intent nor a receipt lost its intent in a restore or a
            // failover. It gets its receipt all the same.
            if !must_look || stored.contains_key(&ticket.id) {
                removed.push(ticket);
            } else if let Some(seq) = search::seq_of(tx, Kind::Receipt, ticket.id)? {
                let may_be_own = *is_retry || context.attempt == Attempt::AfterLostReply;
                *outcome = (may_be_own && receipt.is_stored_at(tx, seq)?).then_some(seq);
                *adds_row = false;
                continue;
            }
            ended.extend(ticket.has_claims.then(|| receipt.clone()));
        }
        intents::remove(tx, &removed).map(|()| ended)
    }

    fn find_stored_records(&mut self, tx: &mut Tx, context: &WriteContext) -> Result<()> {
        for job in &mut self.records {
            let stored = match context.attempt {
                Attempt::AfterLostReply => {
                    search::seq_of(tx, Kind::Receipt, job.request.summary.id)?
                }
                _ => None,
            };
            (job.outcome, job.adds_row) = (stored.unwrap_or(0), stored.is_none());
        }
        Ok(())
    }

    /// Gives the jobs the numbers of their new entries and intents, in the order of [`Batch::write`].
    fn hand_out(&mut self, seqs: Vec<Seq>, numbers: Vec<u64>) {
        let mut seqs = seqs.into_iter();
        for job in self.finishes.iter_mut().filter(|job| job.adds_row) {
            job.outcome = seqs.next();
        }
        for (job, seq) in self.records.iter_mut().filter(|job| job.adds_row).zip(&mut seqs) {
            job.outcome = seq;
        }
        for (job, number) in self.begins.iter_mut().filter(|job| job.adds_row).zip(numbers) {
            let Begin { call, authorization, .. } = &mut job.request;
            call.ticket.number = number;
            call.ticket.authorization = authorization.as_ref().and_then(|_| seqs.next());
        }
    }
}

impl Begin {
    fn new_intent(&self) -> NewIntent<'_> {
        let (is_precommitted, has_claims) =
            (self.authorization.is_some(), self.call.ticket.has_claims);
        NewIntent { intent: &self.intent, is_precommitted, has_claims }
    }
}

/// Decides which calls may begin, and returns the claims that they take.
fn admit(
    tx: &mut Tx,
    context: &mut WriteContext,
    begins: &mut [Job<Begin, Admission>],
) -> Result<Claimer> {
    let WriteContext { owner, detector, attempt, .. } = context;
    let may_be_stored = *attempt == Attempt::AfterLostReply && !begins.is_empty();
    let stored = if may_be_stored { intents::all(tx)? } else { HashMap::new() };
    let has_claims = begins.iter().any(|job| job.request.call.ticket.has_claims);
    let allows_claims = has_claims && detector.is_confirmed(tx, owner)?;
    let (is_serving, mut claimer) = (detector.state().check_serving().is_ok(), Claimer::default());
    for Job { request: Begin { call, claims, authorization, .. }, outcome, adds_row, .. } in begins
    {
        *adds_row = false;
        let intent = stored.get(&call.id());
        *outcome = if let Some((number, _)) = intent.filter(|(_, holder)| *holder == owner.id) {
            call.ticket.number = *number;
            if authorization.is_some() {
                call.ticket.authorization = search::seq_of(tx, Kind::Authorization, call.id())?;
            }
            Admission::Admitted
        } else if intent.is_some()
            || (may_be_stored && search::seq_of(tx, Kind::Receipt, call.id())?.is_some())
        {
            Admission::TakenOver
        } else if !is_serving || (call.ticket.has_claims && !allows_claims) {
            Admission::Postponed
        } else {
            let admission = claimer.admit(tx, call.id(), claims)?;
            *adds_row = matches!(admission, Admission::Admitted);
            admission
        };
        call.is_unsent |= *adds_row;
    }
    Ok(claimer)
}

/// The requests for which the current attempt adds a row.
fn adding<Request, Outcome>(jobs: &[Job<Request, Outcome>]) -> impl Iterator<Item = &Request> {
    jobs.iter().filter(|job| job.adds_row).map(|job| &job.request)
}

fn reply_all<Request, Outcome>(
    jobs: &mut Vec<Job<Request, Outcome>>,
    committed: Result<(), &Error>,
) {
    for Job { request, outcome, reply, .. } in jobs.drain(..) {
        reply.send(committed.map(|()| (request, outcome)).map_err(Error::clone)).ok();
    }
}
