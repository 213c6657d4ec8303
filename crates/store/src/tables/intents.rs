//! Calls in flight.

use custody_evidence::receipt::Summary;

use super::entries;
use crate::in_flight::{Held, Ticket};
use crate::sql::{Tx, values};
use crate::{Entry, Intent, Lapsed, Result};

/// How many calls one claim takes at most.
const CLAIM: usize = 1024;

pub(crate) fn insert(tx: &mut Tx, owner: i64, intents: &[(&Ticket, &Intent)]) -> Result<()> {
    tx.execute_all(
        "INSERT INTO intents VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 0, ?9, ?10, ?11)",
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

/// Marks calls as free to go out, and says of each whether it is still `owner`'s.
pub(crate) fn authorize(tx: &mut Tx, owner: i64, tickets: &[&Ticket]) -> Result<Vec<bool>> {
    let changed = tx.execute_all(
        "UPDATE intents SET authorized = 1 WHERE ticket = ?1 AND id = ?2 AND owner = ?3",
        tickets.iter().map(|ticket| values![ticket.number, &ticket.id, owner]),
    )?;
    Ok(changed.into_iter().map(|rows| rows == 1).collect())
}

/// Removes intents, and says of each whether it was there: whoever removes it writes the receipt.
pub(crate) fn remove(tx: &mut Tx, tickets: &[&Ticket]) -> Result<Vec<bool>> {
    let changed = tx.execute_all(
        "DELETE FROM intents WHERE ticket = ?1 AND id = ?2",
        tickets.iter().map(|ticket| values![ticket.number, &ticket.id]),
    )?;
    Ok(changed.into_iter().map(|rows| rows == 1).collect())
}

/// Takes the calls that have no owner, and those of `owner` that no task holds.
pub(crate) fn claim(tx: &mut Tx, owner: i64, held: &Held) -> Result<Vec<Lapsed>> {
    tx.execute(
        "UPDATE intents SET owner = ?1 WHERE ticket > 0 AND owner NOT IN (SELECT id FROM owners)",
        &values![owner],
    )?;
    let mine = tx.all(
        "SELECT ticket, id, authorization_seq, has_claims FROM intents
         WHERE owner = ?1 ORDER BY ticket",
        &values![owner],
    )?;
    let tickets = mine.into_iter().map(|(number, id, authorization, has_claims)| Ticket {
        number,
        id,
        authorization,
        has_claims,
    });
    let mut lapsed = Vec::new();
    for call in tickets.filter_map(|ticket| held.take(ticket)).take(CLAIM) {
        let (summary, predicate, salts, is_authorized): (_, _, _, bool) = tx.one(
            "SELECT id, time, agent, principal, tool, NULL, predicate, salts, authorized
             FROM intents WHERE ticket = ?1",
            &values![call.ticket.number],
        )?;
        let entry = call.ticket.authorization.map_or(Ok(None), |seq| entries::get(tx, seq))?;
        let authorization = entry.as_ref().map(|entry| entry.envelope.clone());
        let authorized = entry.filter(|_| is_authorized).and_then(Entry::into_bundle);
        let intent = Intent { summary, predicate, salts, authorization };
        lapsed.push(Lapsed { call, intent, authorized });
    }
    Ok(lapsed)
}

pub(crate) fn list(tx: &mut Tx) -> Result<Vec<Summary>> {
    tx.all("SELECT id, time, agent, principal, tool, NULL FROM intents ORDER BY ticket", &[])
}
