//! Finds the entries that match a query, a page at a time.

use std::ops::{ControlFlow, RangeInclusive};

use custody_sql::{Result, Tx, Value, values};
use uuid::Uuid;

use super::chunks;
use super::entries::EntryLoader;
use crate::{Filter, Order, Page, Query, Seq};

/// How many chunks are checked in one query. A page near the start then reads only a few.
const CHUNKS_PER_QUERY: usize = 64;

pub(crate) fn newest(tx: &mut Tx) -> Result<Seq> {
    tx.one("SELECT COALESCE(MAX(seq), 0) FROM entries", &[])
}

/// The query for the receipt of the call `id`.
pub(crate) fn receipt_query(id: Uuid) -> Query {
    let filter = Filter { id: Some(id), ..Filter::receipts() };
    Query { filter, order: Order::NewestFirst, cursor: None, limit: 1 }
}

/// The number of the receipt of the call `id`, without reading the receipt.
pub(crate) fn receipt_seq(tx: &mut Tx, id: Uuid) -> Result<Option<Seq>> {
    let newest = newest(tx)?;
    search(tx, &receipt_query(id), 1..=newest, newest, |tx, clause, params| {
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
    let mut loader = EntryLoader::default();
    let full = search(tx, query, range, newest, |tx, clause, params| {
        loader.add(tx, clause, params, limit - loader.entries.len())?;
        let is_full = loader.entries.len() == limit || loader.is_full();
        Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    let cursor = full.and(loader.entries.last()).map_or(end, |entry| entry.seq);
    Ok(Page { entries: loader.entries, cursor, more: full.is_some() })
}

/// Calls `read` with a `WHERE` clause and its parameters for each chunk of `range` that may hold a
/// match, until `read` has a result.
fn search<T>(
    tx: &mut Tx,
    query: &Query,
    range: RangeInclusive<Seq>,
    newest: Seq,
    mut read: impl FnMut(&mut Tx, &str, &[Value<'_>]) -> Result<ControlFlow<T>>,
) -> Result<Option<T>> {
    let open = chunks::of(newest + 1);
    for chunk_range in chunk_ranges(&range, query.order) {
        let mut candidates = chunks::matching(tx, &query.filter, chunk_range.clone())?;
        candidates.extend(chunk_range.contains(&open).then_some(open));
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

fn chunk_ranges(range: &RangeInclusive<Seq>, order: Order) -> Vec<RangeInclusive<u64>> {
    let (first, last) = (chunks::of(*range.start()), chunks::of(*range.end()));
    let chunk_range = |start| start..=last.min(start + CHUNKS_PER_QUERY as u64 - 1);
    in_order((first..=last).step_by(CHUNKS_PER_QUERY).map(chunk_range).collect(), order)
}

fn in_order<T>(mut ascending: Vec<T>, order: Order) -> Vec<T> {
    if order == Order::NewestFirst {
        ascending.reverse();
    }
    ascending
}

/// The clause that selects the matches between entries `$1` and `$2`. It adds its other `params`.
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
