//! Whether a source still has every leaf of its log, without making an export of it.

use std::ops::{ControlFlow, Range};

use custody_evidence::head::TreeHead;
use custody_evidence::receipt::Bundle;
use custody_evidence::statement::{Event, Statement};
use custody_evidence::trust::Role;
use custody_evidence::verify::{Report, Verifier};
use custody_evidence::{Envelope, Time};
use custody_store::{Entry, Filter, Kind, Order};
use rayon::prelude::*;
use serde::Serialize;

use super::ranges::Ranges;
use super::{Finding, Problem, completeness};
use crate::source::{check_unlogged, index, visit};
use crate::{Result, Source};

const MOST_FINDINGS: usize = 20;

/// What has become of the leaves of a source's log.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    /// How many leaves were looked for.
    pub leaves: u64,
    /// How many of them were removed on purpose, under a tombstone.
    pub pruned: u64,
    /// How many have neither an entry nor a tombstone.
    pub missing: u64,
    /// How many entries are not what was signed and logged.
    pub failed: u64,
    /// How many entries wait for the log. It may have given them a leaf already.
    pub waiting: u64,
    /// Whether signatures were checked, which takes a gateway's key.
    pub verified: bool,
    /// Whether the source is a directory without its store, so that it never had every leaf.
    pub lacks_statements: bool,
    /// The first few faults.
    pub findings: Vec<Finding>,
}

impl Inventory {
    /// Reads all of `source`, or what was logged since `from`. `log_size` is the size of the log as
    /// it was before this call, which shows a removal of the newest entries.
    pub async fn take(
        source: &Source,
        verifier: &Verifier,
        from: Option<Time>,
        log_size: u64,
    ) -> Result<Self> {
        let size = |head: Option<Envelope>| {
            head.and_then(|head| TreeHead::read(&head).ok()).map_or(0, |head| head.tree_size)
        };
        let own_size = size(source.records().newest_head().await?);
        let waiting = source.records().counts().await?.unlogged;
        let span = match source.export() {
            Some(dir) => completeness::span(dir)?,
            None => 0..own_size.max(log_size.saturating_sub(waiting)),
        };
        let inventory = Self {
            waiting,
            verified: verifier.trust().has(Role::Issuer),
            lacks_statements: source.lacks_statements(),
            ..Self::default()
        };
        let mut tally = Tally { verifier, span, accounted: Ranges::default(), inventory };
        tally.add_calls(source, from).await?;
        tally.add_statements(source).await?;
        tally.conclude(source).await
    }

    /// Whether nothing is missing or altered. The gaps in a directory without its store do not
    /// count, since it has some from the start.
    pub fn is_intact(&self) -> bool {
        self.failed == 0 && (self.missing == 0 || self.lacks_statements)
    }

    fn note(&mut self, finding: Finding) {
        if self.findings.len() < MOST_FINDINGS {
            self.findings.push(finding);
        }
    }
}

struct Tally<'a> {
    verifier: &'a Verifier,
    span: Range<u64>,
    accounted: Ranges,
    inventory: Inventory,
}

impl Tally<'_> {
    async fn add_calls(&mut self, source: &Source, from: Option<Time>) -> Result<()> {
        let each = |entries: Vec<Entry>| {
            let earlier_size = |entry: &Entry| {
                let from = from?;
                let head = TreeHead::read(&entry.proof.as_ref()?.tree_head).ok()?;
                (head.timestamp < from).then_some(head.tree_size)
            };
            // Entries are stored in nearly the log's order, so a whole page must be earlier.
            let earlier: Option<Vec<_>> = entries.iter().map(earlier_size).collect();
            let start = earlier.and_then(|sizes| sizes.into_iter().max());
            self.add(&entries);
            self.span.start = self.span.start.max(start.unwrap_or(0));
            Ok(if start.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        visit(source.calls(), Filter::default(), Order::NewestFirst, each).await
    }

    /// Tombstones come last, so that a pruning that runs meanwhile leaves no gap.
    async fn add_statements(&mut self, source: &Source) -> Result<()> {
        for kind in Kind::ALL.into_iter().filter(|kind| !kind.is_of_a_call()) {
            let each = |mut entries: Vec<Entry>| {
                entries.iter().for_each(|entry| self.add_tombstone(entry));
                entries
                    .retain(|entry| leaf_of(entry).is_some_and(|at| !self.accounted.contains(at)));
                self.add(&entries);
                Ok(ControlFlow::Continue(()))
            };
            let filter = Filter { kind: Some(kind), ..Filter::default() };
            visit(source.records(), filter, Order::OldestFirst, each).await?;
        }
        Ok(())
    }

    fn add(&mut self, entries: &[Entry]) {
        let check = |entry| Some((leaf_of(entry)?, self.check(entry)?));
        let checked: Vec<_> = entries.par_iter().filter_map(check).collect();
        for (leaf, report) in checked {
            self.accounted.insert(leaf);
            if let Some(finding) = Finding::unless_ok(format_args!("leaf {leaf}"), &report) {
                self.inventory.failed += 1;
                self.inventory.note(finding);
            }
        }
    }

    /// Without keys, an entry can still be compared with its own proof.
    fn check(&self, entry: &Entry) -> Option<Report> {
        let bundle = Bundle { envelope: entry.envelope.clone(), proof: entry.proof.clone()? };
        let mut report = Report::default();
        if self.inventory.verified {
            report = self.verifier.statement(&bundle);
        } else {
            let (leaf, proof) = (bundle.envelope.leaf_hash(), &bundle.proof);
            let head = TreeHead::read(&proof.tree_head);
            let is_included = head.is_ok_and(|head| head.includes(&leaf, &proof.inclusion));
            report.add("log inclusion proof", is_included, "");
            report.statement = bundle.envelope.payload_json().unwrap_or_default();
        }
        index::check(entry, &mut report);
        report.statement = Default::default();
        Some(report)
    }

    /// A tombstone that waits for the log counts too, since the gateway has signed it.
    fn add_tombstone(&mut self, entry: &Entry) {
        let event = Statement::read(&entry.envelope).map(|statement| statement.event);
        let Ok(Event::Pruning { leaves, .. }) = event else { return };
        if self.inventory.verified && !check_unlogged(self.verifier, entry).ok() {
            return;
        }
        for leaf in leaves.iter().filter(|leaf| self.span.contains(&leaf.index)) {
            self.inventory.pruned += u64::from(self.accounted.insert(leaf.index));
        }
    }

    async fn conclude(mut self, source: &Source) -> Result<Inventory> {
        let gaps = self.accounted.gaps(&self.span);
        self.inventory.leaves = self.span.end.saturating_sub(self.span.start);
        self.inventory.missing = gaps.iter().map(|gap| gap.end - gap.start).sum();
        for gap in gaps.into_iter().take(MOST_FINDINGS) {
            let stored = source.records().leaves(gap.start, 1).await?.pop();
            let subject = Finding::leaves(&gap);
            self.inventory.note(match stored.filter(|entry| leaf_of(entry) == Some(gap.start)) {
                Some(entry) => {
                    let detail = format!("only the store still has call {}", entry.summary.id);
                    Finding::new(Problem::Removed, subject, detail)
                }
                None => Finding::new(Problem::Unaccounted, subject, "no entry and no tombstone"),
            });
        }
        Ok(self.inventory)
    }
}

fn leaf_of(entry: &Entry) -> Option<u64> {
    Some(entry.proof.as_ref()?.inclusion.leaf_index)
}
