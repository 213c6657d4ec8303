//! Finding calls: by what a store indexes, and by the transactions and customers that they name.

use std::collections::BTreeSet;

use custody_evidence::receipt::{Identifiers, Outcome, Predicate, Status, Summary, field};
use custody_evidence::{Json, Time};
use custody_store::{Entry, Filter, Kind, Mention, Order, Query, Seq};
use rayon::prelude::*;
use serde::Serialize;
use uuid::Uuid;

use crate::source::{PAGE, leaf_of, store_index};
use crate::{Result, Source};

/// How far a call's evidence has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// The call has begun, and has no receipt yet.
    InFlight,
    /// Its receipt is signed, and waits for the log.
    Pending,
    /// Its receipt is in the log.
    Logged,
}

/// A call as lists show it. The values are its receipt's own, whose signature is not checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// The receipt's id.
    pub receipt_id: Uuid,
    /// When the call arrived.
    pub timestamp: Time,
    /// The agent.
    pub agent: String,
    /// The principal.
    pub principal: String,
    /// The tool.
    pub tool: String,
    /// How the call ended, if it has.
    pub status: Option<Status>,
    /// How far its evidence has come.
    pub state: State,
    /// `unknown` if the upstream may have acted and no answer was recorded, or `inputRequired`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    /// Whether the receipt tells what became of an earlier call, and is no call itself.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follow_up: bool,
    /// The receipt's place in the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaf_index: Option<u64>,
    /// Whether the store lists the receipt under other values than these, which were signed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub index_altered: bool,
    /// What the call names.
    #[serde(flatten)]
    pub identifiers: Identifiers,
}

impl Row {
    /// The row of a call of which only a summary is at hand.
    pub fn open(summary: Summary) -> Self {
        let Summary { id: receipt_id, time: timestamp, agent, principal, tool, status } = summary;
        let state = if status.is_some() { State::Pending } else { State::InFlight };
        let (outcome, leaf_index, identifiers) = Default::default();
        Self {
            receipt_id,
            timestamp,
            agent,
            principal,
            tool,
            status,
            state,
            outcome,
            leaf_index,
            follow_up: false,
            index_altered: false,
            identifiers,
        }
    }

    /// The row of a receipt.
    pub fn of(entry: &Entry) -> Self {
        Self::of_parsed(entry, &entry.envelope.payload_json().unwrap_or_default())
    }

    fn of_parsed(entry: &Entry, statement: &Json) -> Self {
        let summary = store_index::summary(entry, statement);
        Self {
            index_altered: !store_index::agrees(entry, statement),
            ..Self::new(summary, Predicate::of(statement), leaf_of(entry))
        }
    }

    pub(crate) fn new(summary: Summary, predicate: Predicate<'_>, leaf_index: Option<u64>) -> Self {
        Self {
            state: if leaf_index.is_some() { State::Logged } else { State::Pending },
            outcome: predicate.json(field::EXECUTION_OUTCOME).as_str().map(str::to_owned),
            leaf_index,
            follow_up: predicate.is_follow_up(),
            identifiers: Identifiers::of(predicate),
            ..Self::open(summary)
        }
    }

    fn summary(&self) -> Summary {
        let Self { receipt_id: id, timestamp: time, agent, principal, tool, status, .. } =
            self.clone();
        Summary { id, time, agent, principal, tool, status }
    }

    /// The status as a word.
    pub fn status_word(&self) -> &'static str {
        self.status.map_or("running", Status::as_str)
    }

    /// What a reader should know beyond the status.
    pub fn remarks(&self) -> Vec<&'static str> {
        let outcome = self.outcome.as_deref().and_then(Outcome::named);
        let remarks = [
            (outcome == Some(Outcome::Unknown), "outcome unknown"),
            (outcome == Some(Outcome::InputRequired), "input required"),
            (outcome == Some(Outcome::Task) && !self.follow_up, "became a task"),
            (self.follow_up, "follows an earlier call"),
            (self.state == State::Pending, "log pending"),
            (self.identifiers.partial, "partially indexed"),
            (self.index_altered, "altered in the store's index"),
        ];
        remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark)).collect()
    }
}

/// Which calls are wanted. Everything that is set must match.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// What the source itself can select by.
    pub filter: Filter,
    /// A transaction's exact id.
    pub transaction: Option<String>,
    /// A customer's exact id.
    pub customer: Option<String>,
    /// The exact id of whoever presented the grant.
    pub caller: Option<String>,
    /// A session's exact id.
    pub session: Option<String>,
    /// Text that occurs anywhere in the signed statement.
    pub text: Option<String>,
}

/// Some of the receipts that a search matches.
#[derive(Debug, Default)]
pub struct Found {
    /// The matching receipts, each with its row.
    pub receipts: Vec<(Row, Entry)>,
    /// The cursor for the next matches.
    pub cursor: Seq,
    /// Whether the source may already have more matches.
    pub more: bool,
}

impl Search {
    fn reads_content(&self) -> bool {
        self.mention().is_some() || self.text.is_some()
    }

    /// The one of the wanted ids that the fewest receipts are likely to name.
    fn mention(&self) -> Option<Mention> {
        (self.transaction.clone().map(Mention::Transaction))
            .or(self.session.clone().map(Mention::Session))
            .or(self.customer.clone().map(Mention::Customer))
            .or(self.caller.clone().map(Mention::Caller))
    }

    /// The calls without a readable receipt that match, newest first. Their content is not known.
    pub async fn open_calls(&self, source: &Source) -> Result<Vec<Row>> {
        let is_wanted = |summary: &Summary| {
            !self.reads_content() && self.filter.matches(Kind::Receipt, summary)
        };
        let mut rows: Vec<_> =
            source.open_calls().await?.into_iter().filter(is_wanted).map(Row::open).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.timestamp));
        Ok(rows)
    }

    /// The next `limit` matches beyond `cursor`, or all that are left.
    pub async fn next(
        &self,
        source: &Source,
        order: Order,
        cursor: Option<Seq>,
        limit: usize,
    ) -> Result<Found> {
        let filter =
            Filter { kind: Some(Kind::Receipt), mention: self.mention(), ..self.filter.clone() };
        let step = if self.reads_content() { PAGE } else { limit.min(PAGE) };
        let (mut query, mut receipts) = (Query { filter, order, cursor, limit: step }, Vec::new());
        loop {
            let page = source.calls().page(&query).await?;
            let matches =
                page.entries.into_par_iter().filter_map(|entry| Some((self.row(&entry)?, entry)));
            receipts.par_extend(matches);
            if receipts.len() > limit {
                receipts.truncate(limit);
                let cursor = receipts.last().map_or(page.cursor, |(_, entry)| entry.seq);
                return Ok(Found { receipts, cursor, more: true });
            }
            if receipts.len() == limit || !page.more {
                return Ok(Found { receipts, cursor: page.cursor, more: page.more });
            }
            query.cursor = Some(page.cursor);
        }
    }

    fn row(&self, entry: &Entry) -> Option<Row> {
        let payload = std::str::from_utf8(entry.envelope.payload()).ok()?;
        // Most receipts are ruled out without being parsed. An escape could hide any text.
        let may_hold = |id: &Option<String>| {
            id.as_ref().is_none_or(|id| {
                payload.contains(id) || payload.contains("\\u") || id.contains(['"', '\\', '/'])
            })
        };
        let has_text = self.text.as_ref().is_none_or(|text| payload.contains(text));
        let ids = [&self.transaction, &self.customer, &self.caller, &self.session];
        if !(has_text && ids.into_iter().all(may_hold)) {
            return None;
        }
        let statement = entry.envelope.payload_json().unwrap_or_default();
        let has = |wanted: &Option<String>, field| {
            wanted.as_deref().is_none_or(|id| Predicate::of(&statement).get(field) == Some(id))
        };
        if !(has(&self.caller, field::CALLER_ID) && has(&self.session, field::SESSION_ID)) {
            return None;
        }
        let row = Row::of_parsed(entry, &statement);
        if row.index_altered && !self.filter.matches(Kind::Receipt, &row.summary()) {
            return None;
        }
        let Identifiers { transactions, customers, partial } = &row.identifiers;
        let names = |wanted: &Option<String>, found: &BTreeSet<String>| {
            wanted.as_ref().is_none_or(|id| *partial || found.contains(id))
        };
        (names(&self.transaction, transactions) && names(&self.customer, customers)).then_some(row)
    }
}
