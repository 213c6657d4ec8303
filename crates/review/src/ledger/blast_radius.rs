//! Finds the calls and the facts that depend on some facts: their blast radius.

use std::collections::{BTreeSet, HashMap, HashSet};

use custody_evidence::capture::{Key, OpenWith, Opened};
use custody_evidence::receipt::{Predicate, Status, field};
use custody_evidence::{Json, Time};
use custody_store::{Entry, Filter};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{FactStatus, Ledger};
use crate::source::store_index;
use crate::{Result, Source};

/// A call, and the facts that its agent had been shown by then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FactConsumer {
    /// Its receipt.
    pub receipt_id: Uuid,
    /// When it arrived.
    pub timestamp: Time,
    /// Its tool.
    pub tool: String,
    /// How it ended.
    pub status: Option<Status>,
    /// The facts' ids.
    pub consumed: Vec<String>,
    /// Whether the receipt withholds them.
    pub consumed_withheld: bool,
}

impl FactConsumer {
    /// Reads a receipt, opening what `keys` can.
    pub fn of(entry: &Entry, keys: &[Key]) -> Self {
        let statement = entry.envelope.payload_json().unwrap_or_default();
        let opened = Opened::new(Predicate::of(&statement), OpenWith { keys, disclosure: None });
        let opened = opened.filter(|opened| !opened.predicate.is_empty());
        let consumed =
            opened.as_ref().and_then(|it| it.view().json(field::CONSUMED_FACT_IDS).decode().ok());
        let call = store_index::summary(entry, &statement);
        Self {
            receipt_id: call.id,
            timestamp: call.time,
            tool: call.tool,
            status: call.status,
            consumed: consumed.unwrap_or_default(),
            consumed_withheld: opened.is_none_or(|opened| opened.hides(field::CONSUMED.path())),
        }
    }
}

/// The calls of a source that were shown any fact, or may have been.
#[derive(Debug, Default)]
pub struct ConsumerIndex {
    calls: Vec<FactConsumer>,
    by_fact: HashMap<String, Vec<usize>>,
}

/// The calls and facts that may depend on some facts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BlastRadius {
    /// The calls that were shown one of them, or a fact derived from them.
    pub receipts: Vec<FactConsumer>,
    /// The facts that those calls wrote.
    pub derived_facts: Vec<Json>,
    /// The derived facts that are still believed.
    pub still_believed: Vec<Json>,
    /// Later calls that withhold what they were shown. With any, the radius is incomplete.
    pub withheld: Vec<FactConsumer>,
}

impl ConsumerIndex {
    /// Reads every receipt of `source`.
    pub async fn read(source: &Source, keys: &[Key]) -> Result<Self> {
        let mut consumers = Self::default();
        let add = |entries: Vec<Entry>| {
            let calls = entries.par_iter().map(|entry| FactConsumer::of(entry, keys));
            consumers.calls.par_extend(
                calls.filter(|call| call.consumed_withheld || !call.consumed.is_empty()),
            );
            Ok(())
        };
        source.each_page(Filter::receipts(), add).await?;
        for (position, call) in consumers.calls.iter().enumerate() {
            call.consumed
                .iter()
                .for_each(|id| consumers.by_fact.entry(id.clone()).or_default().push(position));
        }
        Ok(consumers)
    }

    /// Follows the facts `seeds` to the calls that were shown them, those to the facts that they wrote, and so on.
    pub fn radius(&self, ledger: &Ledger, seeds: &[String], now: Time) -> BlastRadius {
        let (mut reached, mut seen) = (Vec::from_iter(seeds), HashSet::<_>::from_iter(seeds));
        let (mut calls, mut next) = (BTreeSet::new(), 0);
        while let Some(fact) = reached.get(next) {
            let consumers = self.by_fact.get(*fact).into_iter().flatten();
            for position in consumers.filter(|position| calls.insert(**position)) {
                let written = ledger.written_by(&self.calls[*position].receipt_id.to_string());
                reached.extend(written.iter().filter(|id| seen.insert(id)));
            }
            next += 1;
        }
        let derived = &reached[seeds.len()..];
        let believed =
            derived.iter().filter(|id| ledger.status(id, now) == Some(FactStatus::Believed));
        let since = seeds.iter().map(|id| ledger.asserted(id)).min();
        let may_have_seen = |call: &&FactConsumer| {
            call.consumed_withheld && since.is_some_and(|since| since <= Some(call.timestamp))
        };
        BlastRadius {
            receipts: calls.into_iter().map(|position| self.calls[position].clone()).collect(),
            derived_facts: derived.iter().filter_map(|id| ledger.fact(id)).collect(),
            still_believed: believed.filter_map(|id| ledger.fact(id)).collect(),
            withheld: self.calls.iter().filter(may_have_seen).cloned().collect(),
        }
    }
}
