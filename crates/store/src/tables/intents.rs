//! Stores an intent for each call in flight, and takes over those whose owner has died.

use std::collections::HashMap;

use custody_evidence::receipt::Summary;
use custody_sql::{Command, Dialect, Error, Result, Tx, Value, values};
use uuid::Uuid;

use super::numbers::Numbers;
use super::{Appender, Layout, PageBudget, loader, search};
use crate::in_flight::{ActiveCalls, Ticket};
use crate::packing::{Lifetime, Unpacker};
use crate::{Entry, InFlight, Intent, Kind, OrphanedCall, SharedTexts};

/// How many calls one claim takes at most.
const MAX_CLAIMED: usize = 1024;

const KEY: &[&str] = &["number", "id"];
const COLUMNS: &str = "number, owner, id, time, agent, principal, tool, precommitted, has_claims,
                       salts, size, packed, authorized, predicate";

/// An intent that is ready to be written.
pub(crate) struct NewIntent<'a> {
    pub intent: &'a Intent,
    pub is_precommitted: bool,
    pub has_claims: bool,
}

pub(crate) fn insert(
    tx: &mut Tx,
    appender: &mut Appender,
    new: &[NewIntent<'_>],
) -> Result<Numbers> {
    if new.is_empty() {
        return Ok(Numbers::default());
    }
    let rows = new.iter().map(|NewIntent { intent, is_precommitted, has_claims }| {
        let Intent { summary, predicate, salts, shared, .. } = intent;
        let packed = appender.packer.pack(&[predicate.as_bytes()], &[shared], Lifetime::OneCall);
        let Summary { id, time, agent, principal, tool, .. } = summary;
        let call = values![appender.owner, id, *time, agent, principal, tool];
        let rest = values![*is_precommitted, *has_claims, salts.as_ref(), predicate.len(), packed];
        call.into_iter().chain(rest).chain(values![false, ""])
    });
    if tx.dialect() == Dialect::Postgres {
        let insert = format!(
            "INSERT INTO intents ({COLUMNS})
             SELECT nextval('intent_numbers'), * FROM (VALUES {{rows}}) AS given RETURNING number"
        );
        return Ok(Numbers::Returned(vec![tx.queue(Command::rows(insert, rows))?]));
    }
    let numbers = Numbers::count_on(tx, "SELECT MAX(number) FROM intents", new.len())?;
    let rows =
        numbers.clone().zip(rows).map(|(number, row)| values![number].into_iter().chain(row));
    tx.queue(Command::rows(format!("INSERT INTO intents ({COLUMNS}) VALUES {{rows}}"), rows))?;
    Ok(Numbers::Counted(numbers))
}

fn key(ticket: &Ticket) -> [Value<'_>; 2] {
    values![ticket.number, &ticket.id]
}

/// The owner of each of these calls that has an intent.
pub(crate) fn owners<'a>(
    tx: &mut Tx,
    tickets: impl Iterator<Item = &'a Ticket>,
) -> Result<HashMap<Uuid, i64>> {
    let select = "SELECT id, owner FROM intents WHERE {keys}";
    Ok(tx.find(select, KEY, tickets.map(key))?.into_iter().collect())
}

/// The number and the owner of every intent.
pub(crate) fn all(tx: &mut Tx) -> Result<HashMap<Uuid, (u64, i64)>> {
    Ok(tx.all("SELECT id, number, owner FROM live_intents", &[])?.into_iter().collect())
}

/// Marks calls as authorized, and requires that `owner` still owns them.
pub(crate) fn authorize(tx: &mut Tx, owner: i64, tickets: &[&Ticket]) -> Result<()> {
    let keys = tickets.iter().map(|ticket| values![ticket.number, &ticket.id, owner]);
    let update = "UPDATE intents SET authorized = 1 WHERE {keys}";
    tx.queue(Command::matching(update, &["number", "id", "owner"], keys).required()).map(drop)
}

/// Removes intents, and requires that they exist. Whoever removes one writes its receipt.
pub(crate) fn remove(tx: &mut Tx, tickets: &[&Ticket]) -> Result<()> {
    let keys = tickets.iter().copied().map(key);
    tx.queue(Command::matching("DELETE FROM intents WHERE {keys}", KEY, keys).required()).map(drop)
}

/// Takes a page of the calls that have no owner, and of those of `owner` that no task holds.
pub(crate) fn claim(tx: &mut Tx, owner: i64, active: &ActiveCalls) -> Result<Vec<OrphanedCall>> {
    let select = "SELECT number, id, has_claims, COALESCE(size, octet_length(predicate))
                  FROM live_intents WHERE owner = $1 OR owner NOT IN (SELECT id FROM owners)
                  ORDER BY number";
    let rows: Vec<(_, _, _, u64)> = tx.all(select, &values![owner])?;
    active.forget_all_but(rows.iter().map(|(_, id, ..)| *id));
    let free = rows.into_iter().filter_map(|(number, id, has_claims, bytes)| {
        Some((active.take(Ticket { number, id, authorization: None, has_claims })?, bytes))
    });
    let mut budget = PageBudget::default();
    let page = free.take(MAX_CLAIMED).take_while(|(_, bytes)| budget.try_add(*bytes));
    take_over(tx, owner, page.map(|(call, _)| call).collect())
}

/// What [`take_over`] reads of an intent, after its summary.
type Stored = ((i64, Option<u64>, bool), Option<String>, String, Option<Vec<u8>>);

fn take_over(tx: &mut Tx, owner: i64, calls: Vec<InFlight>) -> Result<Vec<OrphanedCall>> {
    let select = "SELECT id, time, agent, principal, tool, NULL, owner, precommitted, authorized,
                  salts, predicate, packed FROM intents WHERE {keys}";
    let rows: Vec<(Summary, Stored)> =
        tx.find(select, KEY, calls.iter().map(|it| key(&it.ticket)))?;
    let mut unpacker = Unpacker::default();
    unpacker.fetch_texts(tx, rows.iter().filter_map(|(_, (.., packed))| packed.as_deref()))?;
    let mut rows: HashMap<_, _> = rows.into_iter().map(|row| (row.0.id, row)).collect();
    let mut take = |call: InFlight| {
        let (summary, stored) = rows.remove(&call.id()).ok_or(Error::Conflict)?;
        let ((former, precommitted, is_authorized), salts, plain, packed) = stored;
        // Until this commits, the former owner can still authorize the call and forward it.
        tx.require(
            "UPDATE intents SET owner = $3
             WHERE number = $1 AND id = $2 AND owner = $4 AND authorized = $5",
            &values![call.ticket.number, &summary.id, owner, former, is_authorized],
        )?;
        // A damaged predicate is left empty, so that its call keeps no other from being closed.
        let unpacked = packed.and_then(|packed| unpacker.unpack_exactly(&packed).ok());
        let predicate = unpacked.and_then(|[text]| String::from_utf8(text).ok()).unwrap_or(plain);
        let entry = if precommitted > Some(0) { authorization(tx, summary.id)? } else { None };
        let (authorization, authorized) = match entry {
            Some(entry) if is_authorized => (None, Entry::into_bundle(entry)),
            entry => (entry.map(|entry| entry.envelope), None),
        };
        let intent =
            Intent { summary, predicate, salts, authorization, shared: SharedTexts::default() };
        Ok(OrphanedCall { is_unsent: call.is_unsent, call, intent, authorized })
    };
    calls.into_iter().map(&mut take).collect()
}

fn authorization(tx: &mut Tx, id: Uuid) -> Result<Option<Entry>> {
    search::seq_of(tx, Kind::Authorization, id)?.map_or(Ok(None), |seq| loader::get(tx, seq))
}

pub(crate) fn list(tx: &mut Tx, layout: Layout) -> Result<Vec<Summary>> {
    let from = match layout {
        Layout::Released => "intents ORDER BY ticket",
        Layout::Current => "live_intents ORDER BY number",
    };
    tx.all(&format!("SELECT id, time, agent, principal, tool, NULL FROM {from}"), &[])
}
