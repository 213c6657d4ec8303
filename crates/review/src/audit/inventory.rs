//! Counts the leaves of the log that a source has, has pruned, or has lost.

use std::ops::Range;

use custody_evidence::Time;
use custody_evidence::head::TreeHead;

use custody_evidence::statement::Event;
use custody_evidence::trust::Role;
use custody_evidence::verify::{Report, Verifier};

use custody_store::{Entry, Filter, Kind, Order};
use rayon::prelude::*;
use serde::Serialize;

use super::ranges::Ranges;
use super::{Finding, Problem, completeness};
use crate::logs::tree_size;
use crate::source::{Pages, check_unlogged, event_of, leaf_of, store_index};
use crate::{Result, Source};

const MAX_FINDINGS: usize = 20;

/// The numbers of the leaves of a source's log that are present, pruned or missing.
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
    /// The first few findings.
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
        let own_size = source.records().newest_head().await?.as_ref().map_or(0, tree_size);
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
        let mut counter = LeafCounter { verifier, span, accounted: Ranges::default(), inventory };
        counter.add_calls(source, from).await?;
        counter.add_statements(source).await?;
        counter.finish(source).await
    }

    /// Whether nothing is missing or altered. The gaps in a directory without its store do not
    /// count, since it has some from the start.
    pub fn is_intact(&self) -> bool {
        self.failed == 0 && (self.missing == 0 || self.lacks_statements)
    }

    fn add_finding(&mut self, finding: Finding) {
        if self.findings.len() < MAX_FINDINGS {
            self.findings.push(finding);
        }
    }
}

struct LeafCounter<'a> {
    verifier: &'a Verifier,
    span: Range<u64>,
    accounted: Ranges,
    inventory: Inventory,
}

impl LeafCounter<'_> {
    async fn add_calls(&mut self, source: &Source, from: Option<Time>) -> Result<()> {
        let earlier_size = |entry: &Entry| {
            let from = from?;
            let head = TreeHead::read(&entry.proof.as_ref()?.tree_head).ok()?;
            (head.timestamp < from).then_some(head.tree_size)
        };
        let mut pages = Pages::new(source.calls(), Filter::default(), Order::NewestFirst);
        while let Some(entries) = pages.next().await? {
            self.add(&entries);
            // Entries are stored in nearly the log's order, so a whole page must be earlier.
            let earlier: Option<Vec<_>> = entries.iter().map(earlier_size).collect();
            if let Some(start) = earlier.and_then(|sizes| sizes.into_iter().max()) {
                self.span.start = self.span.start.max(start);
                break;
            }
        }
        Ok(())
    }

    /// Tombstones are read last, so that a pruning that runs meanwhile does not show as a gap.
    async fn add_statements(&mut self, source: &Source) -> Result<()> {
        for kind in Kind::ALL.into_iter().filter(|kind| !kind.is_about_call()) {
            let mut pages = Pages::of_kind(source.records(), kind, Order::OldestFirst);
            while let Some(mut entries) = pages.next().await? {
                entries.iter().for_each(|entry| self.add_tombstone(entry));
                entries
                    .retain(|entry| leaf_of(entry).is_some_and(|at| !self.accounted.contains(at)));
                self.add(&entries);
            }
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
                self.inventory.add_finding(finding);
            }
        }
    }

    /// Without keys, an entry can still be compared with its own proof.
    fn check(&self, entry: &Entry) -> Option<Report> {
        let bundle = entry.clone().into_bundle()?;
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
        store_index::check(entry, &mut report);
        report.statement = Default::default();
        Some(report)
    }

    /// A tombstone that waits for the log counts too, since the gateway has signed it.
    fn add_tombstone(&mut self, entry: &Entry) {
        let Some(Event::Pruning { leaves, .. }) = event_of(entry) else { return };
        if self.inventory.verified && !check_unlogged(self.verifier, entry).ok() {
            return;
        }
        for leaf in leaves.iter().filter(|leaf| self.span.contains(&leaf.index)) {
            self.inventory.pruned += u64::from(self.accounted.insert(leaf.index));
        }
    }

    async fn finish(mut self, source: &Source) -> Result<Inventory> {
        let gaps = self.accounted.gaps(&self.span);
        self.inventory.leaves = self.span.end.saturating_sub(self.span.start);
        self.inventory.missing = gaps.iter().map(|gap| gap.end - gap.start).sum();
        for gap in gaps.into_iter().take(MAX_FINDINGS) {
            let stored = source.records().leaves(gap.start, 1).await?.pop();
            let subject = Finding::leaves(&gap);
            self.inventory.add_finding(
                match stored.filter(|entry| leaf_of(entry) == Some(gap.start)) {
                    Some(entry) => {
                        let detail = format!("only the store still has call {}", entry.summary.id);
                        Finding::new(Problem::Removed, subject, detail)
                    }
                    None => {
                        Finding::new(Problem::Unaccounted, subject, "no entry and no tombstone")
                    }
                },
            );
        }
        Ok(self.inventory)
    }
}
