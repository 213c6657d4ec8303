//! Finds the entries that match a query, a page at a time.

use std::ops::{ControlFlow, RangeInclusive};

use custody_sql::{Result, Tx, Value, values};
use uuid::Uuid;

use super::loader::EntryLoader;
use super::{Layout, chunks, mentions, numbers, watermarks};
use crate::{Filter, Kind, Order, Page, Query, Seq};

/// How many chunks are checked in one query. A page near the start then reads only a few.
const CHUNKS_PER_QUERY: usize = 128;
/// How many of the entries that the index names are read in one query.
const CANDIDATES_PER_QUERY: usize = 1000;

pub(crate) const NEWEST: &str = "SELECT COALESCE(MAX(seq), 0) FROM entries";

pub(crate) fn newest(tx: &mut Tx) -> Result<Seq> {
    tx.one(NEWEST, &[])
}

/// The newest entry, once every earlier one has been committed too.
pub(crate) fn settled_newest(tx: &mut Tx, layout: Layout) -> Result<Seq> {
    if layout == Layout::Current { numbers::settled(tx, "entries", NEWEST) } else { newest(tx) }
}

/// The query for the receipt or the authorization of the call `id`.
pub(crate) fn call_query(kind: Kind, id: Uuid) -> Query {
    let filter = Filter { kind: Some(kind), id: Some(id), ..Filter::default() };
    Query { filter, order: Order::NewestFirst, cursor: None, limit: 1 }
}

/// The number of the receipt or the authorization of the call `id`, without reading it.
pub(crate) fn seq_of(tx: &mut Tx, kind: Kind, id: Uuid) -> Result<Option<Seq>> {
    let search = Search::new(tx, call_query(kind, id), Layout::Current)?;
    search.run(tx, 1..=search.newest, |tx, clause, params| {
        let seq = tx.optional(&format!("SELECT seq FROM entries e {clause} LIMIT 1"), params)?;
        Ok(seq.map_or(ControlFlow::Continue(()), ControlFlow::Break))
    })
}

pub(crate) fn page(tx: &mut Tx, query: Query, layout: Layout) -> Result<Page> {
    // A follower never looks back, so it must not pass an entry that is still being committed.
    let settled = (query.order == Order::OldestFirst).then(|| settled_newest(tx, layout));
    let (settled, limit) = (settled.transpose()?, query.limit.max(1));
    let search = Search::new(tx, query, layout)?;
    let (range, end) = match (settled, search.query.cursor) {
        (None, None) => (1..=search.newest, 0),
        (None, Some(cursor)) => (1..=search.newest.min(cursor.saturating_sub(1)), 0),
        (Some(newest), cursor) => {
            let after = cursor.unwrap_or(0);
            (after.saturating_add(1)..=newest, newest.max(after))
        }
    };
    let mut loader = EntryLoader::default();
    let full = search.run(tx, range, |tx, clause, params| {
        loader.add(tx, clause, params, limit - loader.entries.len())?;
        let is_full = loader.entries.len() == limit || loader.is_full();
        Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    let cursor = full.and(loader.entries.last()).map_or(end, |entry| entry.seq);
    Ok(Page { entries: loader.entries, cursor, more: full.is_some() })
}

/// A query, and how far the indexes reach.
struct Search {
    query: Query,
    newest: Seq,
    /// The first chunk that has no Bloom filter yet.
    unfiltered: u64,
    /// The first chunk whose mentions are not indexed yet.
    unindexed: u64,
}

/// Some entries that may match.
enum Candidates {
    Chunk(u64),
    Entries(Vec<Seq>),
}

impl Search {
    fn new(tx: &mut Tx, query: Query, layout: Layout) -> Result<Self> {
        let uses_index = query.filter.mention.is_some() && layout == Layout::Current;
        let indexed = if uses_index { watermarks::INDEXED } else { "0" };
        let select = format!(
            "SELECT ({NEWEST}), (SELECT COALESCE(MAX(chunk) + 1, 0) FROM chunks), CAST({indexed} AS BIGINT)"
        );
        let (newest, unfiltered, unindexed) = tx.one(&select, &[])?;
        Ok(Self { query, newest, unfiltered, unindexed })
    }

    /// Calls `read` with a `WHERE` clause and its parameters for each part of `range` that may hold a
    /// match, until `read` has a result.
    fn run<T>(
        &self,
        tx: &mut Tx,
        range: RangeInclusive<Seq>,
        mut read: impl FnMut(&mut Tx, &str, &[Value<'_>]) -> Result<ControlFlow<T>>,
    ) -> Result<Option<T>> {
        for chunk_range in chunk_ranges(&range, self.query.order) {
            for candidates in in_order(self.candidates(tx, chunk_range)?, self.query.order) {
                let (clause, params) = self.clause(&candidates, &range);
                if let ControlFlow::Break(result) = read(tx, &clause, &params)? {
                    return Ok(Some(result));
                }
            }
        }
        Ok(None)
    }

    /// What may match among `chunks`, in ascending order.
    fn candidates(&self, tx: &mut Tx, chunks: RangeInclusive<u64>) -> Result<Vec<Candidates>> {
        let ((mut first, last), mut found) = (chunks.into_inner(), Vec::new());
        if let Some(mention) = &self.query.filter.mention
            && first < self.unindexed
        {
            let indexed = first..=last.min(self.unindexed - 1);
            let seqs = Vec::from_iter(mentions::candidates(tx, mention, indexed)?);
            found
                .extend(seqs.chunks(CANDIDATES_PER_QUERY).map(|it| Candidates::Entries(it.into())));
            first = self.unindexed;
        }
        if first <= last && first < self.unfiltered {
            let matching = chunks::matching(tx, &self.query.filter, first..=last)?;
            let filtered = matching.into_iter().filter(|chunk| *chunk < self.unfiltered);
            found.extend(filtered.map(Candidates::Chunk));
        }
        found.extend((first.max(self.unfiltered)..=last).map(Candidates::Chunk));
        Ok(found)
    }

    /// The clause that selects the matches among `candidates` that are in `range`.
    fn clause(
        &self,
        candidates: &Candidates,
        range: &RangeInclusive<Seq>,
    ) -> (String, Vec<Value<'_>>) {
        let (mut clause, mut params) = match candidates {
            Candidates::Chunk(chunk) => {
                let (first, last) = chunks::span(*chunk).into_inner();
                let params = values![first.max(*range.start()), last.min(*range.end())];
                ("WHERE e.seq BETWEEN $1 AND $2".to_owned(), Vec::from(params))
            }
            Candidates::Entries(seqs) => {
                // No entry has the number 0, which keeps the list from being empty.
                let seqs = seqs.iter().filter(|seq| range.contains(seq));
                let list: String = seqs.map(|seq| format!(", {seq}")).collect();
                (format!("WHERE e.seq IN (0{list})"), Vec::new())
            }
        };
        let filter = &self.query.filter;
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
        for (test, value) in tests.into_iter().filter(|(_, value)| *value != Value::Null) {
            params.push(value);
            clause += &format!(" AND {test} ${}", params.len());
        }
        let direction = if self.query.order == Order::NewestFirst { "DESC" } else { "ASC" };
        (format!("{clause} ORDER BY e.seq {direction}"), params)
    }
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
