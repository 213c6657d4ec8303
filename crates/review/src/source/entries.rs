//! Paging through the entries of a store, and reading their parts.

use custody_evidence::statement::{Event, Statement};
use custody_store::{Entry, Filter, Kind, Order, Query, Records};

use crate::Result;

/// How many entries are requested at a time.
pub(crate) const PAGE: usize = 1000;

/// The pages of the entries that match a filter.
pub(crate) struct Pages<'a> {
    records: &'a dyn Records,
    /// The query for the next page, or `None` after the last one.
    query: Option<Query>,
}

impl<'a> Pages<'a> {
    pub fn new(records: &'a dyn Records, filter: Filter, order: Order) -> Self {
        Self { records, query: Some(Query { filter, order, cursor: None, limit: PAGE }) }
    }

    pub fn of_kind(records: &'a dyn Records, kind: Kind, order: Order) -> Self {
        Self::new(records, Filter { kind: Some(kind), ..Filter::default() }, order)
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        let Some(query) = self.query.take() else { return Ok(None) };
        let page = self.records.page(&query).await?;
        self.query = page.more.then_some(Query { cursor: Some(page.cursor), ..query });
        Ok(Some(page.entries))
    }
}

/// The event that `entry` states, unless it is about a call. No signature is checked.
pub(crate) fn event_of(entry: &Entry) -> Option<Event> {
    Some(Statement::read(&entry.envelope).ok()?.event)
}

/// The position of `entry` in the log, if it is logged.
pub(crate) fn leaf_of(entry: &Entry) -> Option<u64> {
    Some(entry.proof.as_ref()?.inclusion.leaf_index)
}
