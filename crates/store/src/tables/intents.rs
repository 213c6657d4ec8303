//! Stores an intent for each call in flight, and takes over those whose owner has died.

use custody_evidence::receipt::Summary;
use custody_sql::{Result, Tx, values};

use super::{PageBudget, entries};
use crate::in_flight::{ActiveCalls, Ticket};
use crate::{Entry, InFlight, Intent, OrphanedCall};

/// How many calls one claim takes at most.
const MAX_CLAIMED: usize = 1024;

pub(crate) fn insert(tx: &mut Tx, owner: i64, intents: &[(&Ticket, &Intent)]) -> Result<()> {
    tx.execute_all(
        "INSERT INTO intents VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0, $9, $10, $11)",
        intents.iter().map(|(Ticket { number, authorization: seq, has_claims, .. }, intent)| {
            let Summary { id, time, agent, principal, tool, .. } = &intent.summary;
            let (salts, predicate) = (intent.salts.as_ref(), &intent.predicate);
            values![
                *number,
                owner,
                id,
                *time,
                agent,
                principal,
                tool,
                *seq,
                *has_claims,
                salts,
                predicate
            ]
        }),
    )?;
    Ok(())
}

/// Marks calls as authorized, and returns for each whether `owner` still owns it.
pub(crate) fn authorize(tx: &mut Tx, owner: i64, tickets: &[&Ticket]) -> Result<Vec<bool>> {
    let changed = tx.execute_all(
        "UPDATE intents SET authorized = 1 WHERE ticket = $1 AND id = $2 AND owner = $3",
        tickets.iter().map(|ticket| values![ticket.number, &ticket.id, owner]),
    )?;
    Ok(changed.into_iter().map(|rows| rows == 1).collect())
}

/// Whether a call of `owner` is authorized. `None` if `owner` has no such intent.
pub(crate) fn is_authorized(tx: &mut Tx, owner: i64, ticket: &Ticket) -> Result<Option<bool>> {
    tx.optional(
        "SELECT authorized FROM intents WHERE ticket = $1 AND id = $2 AND owner = $3",
        &values![ticket.number, &ticket.id, owner],
    )
}

/// Removes intents, and returns for each whether it existed. Whoever removes one writes its receipt.
pub(crate) fn remove(tx: &mut Tx, tickets: &[&Ticket]) -> Result<Vec<bool>> {
    let changed = tx.execute_all(
        "DELETE FROM intents WHERE ticket = $1 AND id = $2",
        tickets.iter().map(|ticket| values![ticket.number, &ticket.id]),
    )?;
    Ok(changed.into_iter().map(|rows| rows == 1).collect())
}

/// Takes a page of the calls that have no owner, and of those of `owner` that no task holds.
pub(crate) fn claim(tx: &mut Tx, owner: i64, active: &ActiveCalls) -> Result<Vec<OrphanedCall>> {
    let rows: Vec<(_, _, _, _, u64)> = tx.all(
        "SELECT ticket, id, authorization_seq, has_claims, CAST(octet_length(predicate) AS BIGINT)
         FROM intents WHERE owner = $1 OR owner NOT IN (SELECT id FROM owners) ORDER BY ticket",
        &values![owner],
    )?;
    active.forget_all_but(rows.iter().map(|(_, id, ..)| *id));
    let free = rows.into_iter().filter_map(|(number, id, authorization, has_claims, bytes)| {
        Some((active.take(Ticket { number, id, authorization, has_claims })?, bytes))
    });
    let mut budget = PageBudget::default();
    let page = free.take(MAX_CLAIMED).take_while(|(_, bytes)| budget.try_add(*bytes));
    page.map(|(call, _)| take_over(tx, owner, call)).collect()
}

fn take_over(tx: &mut Tx, owner: i64, call: InFlight) -> Result<OrphanedCall> {
    // Rows are updated one by one, because SQLite keeps in memory every page that a statement changes.
    tx.execute(
        "UPDATE intents SET owner = $2 WHERE ticket = $1 AND owner <> $2",
        &values![call.ticket.number, owner],
    )?;
    let (summary, predicate, salts, is_authorized): (_, _, _, bool) = tx.one(
        "SELECT id, time, agent, principal, tool, NULL, predicate, salts, authorized
         FROM intents WHERE ticket = $1",
        &values![call.ticket.number],
    )?;
    let entry = call.ticket.authorization.map_or(Ok(None), |seq| entries::get(tx, seq))?;
    let (authorization, authorized) = match entry {
        Some(entry) if is_authorized => (None, Entry::into_bundle(entry)),
        entry => (entry.map(|entry| entry.envelope), None),
    };
    let intent = Intent { summary, predicate, salts, authorization };
    Ok(OrphanedCall { is_unsent: call.is_unsent, call, intent, authorized })
}

pub(crate) fn list(tx: &mut Tx) -> Result<Vec<Summary>> {
    tx.all("SELECT id, time, agent, principal, tool, NULL FROM intents ORDER BY ticket", &[])
}
