//! Finding calls: by what a store indexes, and by the transactions and customers that they name.

use std::collections::BTreeSet;

use custody_evidence::json::ParseErrorKind;
use custody_evidence::receipt::{Outcome, Predicate, Status, Summary, field};
use custody_evidence::{Json, Time};
use custody_store::{Entry, Filter, Kind, Order, Query, Seq};
use rayon::prelude::*;
use serde::Serialize;
use uuid::Uuid;

use crate::source::{PAGE, leaf_of, store_index};
use crate::{Result, Source};

const TRANSACTION_FIELDS: [&str; 5] =
    ["transaction", "payment_intent", "paymentIntent", "charge", "refund"];
const TRANSACTION_PREFIXES: [&str; 7] = ["re_", "pi_", "ch_", "txn_", "tr_", "py_", "po_"];
const CUSTOMER_PREFIXES: [&str; 2] = ["cus_", "cust_"];

/// The transactions and customers that a call's clear arguments, result and facts name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Identifiers {
    /// Payments, charges, refunds and the like.
    pub transactions: BTreeSet<String>,
    /// Customers.
    pub customers: BTreeSet<String>,
    /// Whether some JSON inside a string nests too deeply to be read.
    #[serde(skip)]
    pub partial: bool,
}

impl Identifiers {
    /// Reads a receipt's predicate, JSON inside its strings included.
    pub fn of(predicate: Predicate<'_>) -> Self {
        let mut found = Self::default();
        found.collect(predicate.json(field::ARGS), false);
        found.collect(predicate.json(field::RESULT), true);
        for (_, fact) in predicate.facts() {
            found.collect(fact.json(field::FACT_ARGS), false);
            found.collect(fact.json(field::FACT_VALUE), true);
        }
        found
    }

    /// In what an upstream answered, a plain `id` counts too, by its prefix.
    fn collect(&mut self, value: &Json, is_answer: bool) {
        match value {
            Json::Array(items) => items.iter().for_each(|item| self.collect(item, is_answer)),
            Json::Object(members) => {
                for (name, member) in members.iter() {
                    self.add_if_identifier(name, member, is_answer);
                    self.collect(member, is_answer);
                }
            }
            Json::String(text) if text.trim_start().starts_with(['{', '[']) => {
                match Json::parse(text.as_str()) {
                    Ok(inner) => self.collect(&inner, is_answer),
                    Err(error) => {
                        self.partial |= matches!(
                            error.kind,
                            ParseErrorKind::TooDeep(_) | ParseErrorKind::DuplicateKey(_)
                        )
                    }
                }
            }
            _ => {}
        }
    }

    fn add_if_identifier(&mut self, name: &str, value: &Json, is_answer: bool) {
        let Some(id) = value.as_str().or(value["id"].as_str()) else { return };
        let field = name.strip_suffix("_id").or(name.strip_suffix("Id")).unwrap_or(name);
        let has_prefix = |prefixes: &[&str]| {
            is_answer && name == "id" && prefixes.iter().any(|p| id.starts_with(p))
        };
        if TRANSACTION_FIELDS.contains(&field) || has_prefix(&TRANSACTION_PREFIXES) {
            self.transactions.insert(id.to_owned());
        } else if field == "customer" || has_prefix(&CUSTOMER_PREFIXES) {
            self.customers.insert(id.to_owned());
        }
    }
}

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
            index_altered: false,
            identifiers,
        }
    }

    /// The row of a receipt.
    pub fn of(entry: &Entry) -> Self {
        let statement = entry.envelope.payload_json().unwrap_or_default();

        Self {
            index_altered: !store_index::agrees(entry, &statement),
            ..Self::new(
                store_index::summary(entry, &statement),
                Predicate::of(&statement),
                leaf_of(entry),
            )
        }
    }

    pub(crate) fn new(summary: Summary, predicate: Predicate<'_>, leaf_index: Option<u64>) -> Self {
        Self {
            state: if leaf_index.is_some() { State::Logged } else { State::Pending },
            outcome: predicate.json(field::EXECUTION_OUTCOME).as_str().map(str::to_owned),
            leaf_index,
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
        self.transaction.is_some() || self.customer.is_some() || self.text.is_some()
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
        let filter = Filter { kind: Some(Kind::Receipt), ..self.filter.clone() };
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
        if !(has_text && may_hold(&self.transaction) && may_hold(&self.customer)) {
            return None;
        }
        let row = Row::of(entry);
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
