//! Pages of entries.

use std::ops::{ControlFlow, RangeInclusive};

use custody_sql::{Result, Tx, Value, values};
use uuid::Uuid;

use super::chunks;
use super::entries::Load;
use crate::{Entry, Filter, Kind, Order, Page, Query, Seq};

/// How many chunks are looked over at a time, so that a page near the start reads little.
const STRIDE: usize = 64;

pub(crate) fn newest(tx: &mut Tx) -> Result<Seq> {
    tx.one("SELECT COALESCE(MAX(seq), 0) FROM entries", &[])
}

/// The statement of this kind about the call `id`.
pub(crate) fn find(tx: &mut Tx, kind: Kind, id: Uuid) -> Result<Option<Entry>> {
    let filter = Filter { kind: Some(kind), id: Some(id), ..Filter::default() };
    let query = Query { filter, order: Order::NewestFirst, cursor: None, limit: 1 };
    Ok(page(tx, &query)?.entries.pop())
}

/// The number of the receipt of the call `id`, without reading the receipt.
pub(crate) fn receipt_seq(tx: &mut Tx, id: Uuid) -> Result<Option<Seq>> {
    let filter = Filter { id: Some(id), ..Filter::receipts() };
    let query = Query { filter, order: Order::NewestFirst, cursor: None, limit: 1 };
    let newest = newest(tx)?;
    search(tx, &query, 1..=newest, newest, |tx, clause, params| {
        let seq = tx.optional(&format!("SELECT seq FROM entries e {clause} LIMIT 1"), params)?;
        Ok(seq.map_or(ControlFlow::Continue(()), ControlFlow::Break))
    })
}

pub(crate) fn page(tx: &mut Tx, query: &Query) -> Result<Page> {
    let newest = newest(tx)?;
    let (range, end) = match (query.order, query.cursor) {
        (Order::NewestFirst, None) => (1..=newest, 0),
        (Order::NewestFirst, Some(cursor)) => (1..=newest.min(cursor.saturating_sub(1)), 0),
        (Order::OldestFirst, cursor) => {
            let after = cursor.unwrap_or(0);
            (after.saturating_add(1)..=newest, newest.max(after))
        }
    };
    let limit = query.limit.max(1);
    let mut load = Load::default();
    let full = search(tx, query, range, newest, |tx, clause, params| {
        load.add(tx, clause, params, limit - load.entries.len())?;
        let is_full = load.entries.len() == limit || load.is_full();
        Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    let cursor = full.and(load.entries.last()).map_or(end, |entry| entry.seq);
    Ok(Page { entries: load.entries, cursor, more: full.is_some() })
}

/// For each chunk of `range` that may hold a match, gives `read` the clause that selects its matches
/// and the parameters of that, until `read` has a result.
fn search<T>(
    tx: &mut Tx,
    query: &Query,
    range: RangeInclusive<Seq>,
    newest: Seq,
    mut read: impl FnMut(&mut Tx, &str, &[Value<'_>]) -> Result<ControlFlow<T>>,
) -> Result<Option<T>> {
    let open = chunks::of(newest + 1);
    for stride in strides(&range, query.order) {
        let mut candidates = chunks::matching(tx, &query.filter, stride.clone())?;
        candidates.extend(stride.contains(&open).then_some(open));
        for chunk in in_order(candidates, query.order) {
            let span = chunks::span(chunk);
            let (first, last) = (*span.start().max(range.start()), *span.end().min(range.end()));
            let mut params = Vec::from(values![first, last]);
            if let ControlFlow::Break(result) = read(tx, &clause(query, &mut params), &params)? {
                return Ok(Some(result));
            }
        }
    }
    Ok(None)
}

fn strides(range: &RangeInclusive<Seq>, order: Order) -> Vec<RangeInclusive<u64>> {
    let (first, last) = (chunks::of(*range.start()), chunks::of(*range.end()));
    let stride = |start| start..=last.min(start + STRIDE as u64 - 1);
    in_order((first..=last).step_by(STRIDE).map(stride).collect(), order)
}

fn in_order<T>(mut ascending: Vec<T>, order: Order) -> Vec<T> {
    if order == Order::NewestFirst {
        ascending.reverse();
    }
    ascending
}

/// Selects the matches between entries `$1` and `$2`. Adds to `params` what it needs.
fn clause<'a>(query: &'a Query, params: &mut Vec<Value<'a>>) -> String {
    let filter = &query.filter;
    let tests: [(_, Value<'_>); 8] = [
        ("kind =", filter.kind.into()),
        ("id =", filter.id.as_ref().into()),
        ("agent =", filter.agent.as_ref().into()),
        ("principal =", filter.principal.as_ref().into()),
        ("tool =", filter.tool.as_ref().into()),
        ("status =", filter.status.into()),
        ("time >=", filter.from.into()),
        ("time <=", filter.to.into()),
    ];
    let mut clause = "WHERE e.seq BETWEEN $1 AND $2".to_owned();
    for (test, value) in tests.into_iter().filter(|(_, value)| *value != Value::Null) {
        params.push(value);
        clause += &format!(" AND {test} ${}", params.len());
    }
    let direction = if query.order == Order::NewestFirst { "DESC" } else { "ASC" };
    format!("{clause} ORDER BY e.seq {direction}")
}
