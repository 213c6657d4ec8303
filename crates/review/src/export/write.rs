//! Writes an export.

use std::collections::HashMap;

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use custody_evidence::receipt::Predicate;
use custody_evidence::statement::Event;
use custody_evidence::{Digest, Json, Time};
use custody_plumbing::files::{self, FileError};
use custody_store::{Entry, Kind, Order, Records};
use rayon::prelude::*;
use serde::Serialize;

use super::bounds::{Bounds, Period};
use super::layout::{self, Checkpoint, Leaf, Manifest};
use super::prunings::Prunings;
use crate::audit::Progress;
use crate::listing::{CSV_COLUMNS, csv_line, summary_line};
use crate::search::Row;
use crate::source::files::{classify, ensure_empty};
use crate::source::{PAGE, Pages, event_of, leaf_of};
use crate::{Logs, Result, Source};

/// A gateway that is running stores a proof well within this time.
const PROOF_DELAY: std::time::Duration = std::time::Duration::from_millis(200);

/// What an export holds.
#[derive(Debug)]
pub struct Exported {
    /// The leaves that it lists.
    pub leaves: Range<u64>,
    /// How many of them are receipts.
    pub receipts: u64,
    /// How many were pruned.
    pub pruned: u64,
    /// How many the source has nothing on. With any, the export does not verify.
    pub unaccounted: u64,
    /// How many leaves came after it.
    pub later_leaves: u64,
    /// How many witnesses' checkpoints it has.
    pub witnesses: usize,
    /// The time up to which it can be proven complete.
    pub to: Time,
}

/// Writes the evidence of `period` into `out`, which must be new or empty.
pub async fn write(
    source: &Source,
    logs: &Logs,
    period: Period,
    out: &Path,
    progress: Progress<'_>,
) -> Result<Exported> {
    ensure_empty(out, "export into a new directory")?;
    let records = source.records();
    let mut bounds = Bounds::find(records, logs, period).await?;
    // A replica may have stored that head before another has stored its proofs of earlier leaves.
    if records.counts().await?.unlogged > 0 {
        tokio::time::sleep(PROOF_DELAY).await;
    }
    let start = bounds.older.as_ref().map(|(_, inclusion)| inclusion);
    let leaves = start.map_or(0, |start| start.leaf_index)..bounds.newer.head.tree_size;
    let prunings = Prunings::find(records, &leaves).await?;
    prunings.prove(logs, &mut bounds.witnessed).await?;
    for dir in [layout::RECEIPTS, layout::STATEMENTS, layout::POLICIES, layout::CHECKPOINTS] {
        files::create_dir(out.join(dir))?;
    }
    let signed = bounds.newer.head.timestamp;
    let manifest = Manifest {
        version: layout::VERSION,
        source: source.name().to_owned(),
        created_at: Time::now(),
        from: period.from,
        to: period.to.map_or(signed, |to| to.min(signed)),
        first_leaf: leaves.start,
        peaks: start.map(layout::peaks_before).unwrap_or_default(),
    };
    write_context(records, leaves.start, &prunings, out).await?;
    let exported = Exported {
        leaves,
        receipts: 0,
        pruned: 0,
        unaccounted: 0,
        later_leaves: bounds.later_leaves,
        witnesses: bounds.witnessed.len(),
        to: manifest.to,
    };
    let mut writer = LeafListWriter { out, logs, pruned: prunings.hashes, fetched: None, exported };
    writer.write_leaves(records, progress).await?;
    write_checkpoints(bounds, &out.join(layout::CHECKPOINTS))?;
    write_json(&out.join(layout::MANIFEST), &manifest)?;
    Ok(writer.exported)
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<(), FileError> {
    files::replace(path, Json::encode(value).to_pretty())
}

fn write_checkpoints(bounds: Bounds, dir: &Path) -> Result<(), FileError> {
    let older = bounds.older.map(|(head, _)| (layout::OLDER, head));
    for (name, head) in older.into_iter().chain([(layout::NEWER, bounds.newer)]) {
        write_json(&dir.join(name), &Checkpoint::new(&head.envelope, Vec::new()))?;
    }
    (1..).zip(&bounds.witnessed).try_for_each(|(number, seen)| {
        write_json(&dir.join(format!("witness-{number}.json")), seen)
    })
}

/// Writes the statements that are needed to check the leaves from `first` on, even if they are not
/// among them: the rules that were already in force, and the tombstones.
async fn write_context(
    records: &dyn Records,
    first: u64,
    prunings: &Prunings,
    out: &Path,
) -> Result<()> {
    let is_relevant = |(index, entry): &(u64, Entry)| match entry.kind {
        Kind::Pruning => prunings.entries.contains(&entry.seq),
        _ => *index < first,
    };
    for kind in [Kind::Policy, Kind::Grant, Kind::Revocation, Kind::Suspension, Kind::Pruning] {
        let mut pages = Pages::of_kind(records, kind, Order::OldestFirst);
        while let Some(entries) = pages.next().await? {
            for (index, entry) in
                entries.into_iter().filter_map(with_leaf_index).filter(is_relevant)
            {
                write_entry(index, entry, out)?;
            }
        }
    }
    Ok(())
}

fn with_leaf_index(entry: Entry) -> Option<(u64, Entry)> {
    Some((leaf_of(&entry)?, entry))
}

/// Writes an entry's file, and gives its leaf and, for a receipt, its line of the summary.
/// A million files are not synced one by one: a copy that a crash cut short does not verify.
fn write_entry(index: u64, entry: Entry, out: &Path) -> Result<(Leaf, Option<Vec<u8>>), FileError> {
    let write = |name: &str, text: String| files::write_unsynced(&out.join(name), text);
    if entry.kind == Kind::Policy
        && let Some(Event::Policy { text }) = event_of(&entry)
    {
        write(&format!("{}/{}.cedar", layout::POLICIES, Digest::of(&text)), text)?;
    }
    let statement = entry.envelope.payload_json().unwrap_or_default();
    let (kind, summary) =
        classify(&statement).unwrap_or_else(|| (entry.kind, entry.summary.clone()));
    let (hash, file) = (entry.envelope.leaf_hash(), layout::file_of(kind, summary.id, index));
    let row = (kind == Kind::Receipt)
        .then(|| summary_line(Row::new(summary, Predicate::of(&statement), Some(index))));
    let text = entry.into_bundle().map(|bundle| bundle.to_json().to_compact());
    write(&file, text.unwrap_or_default())?;
    Ok((Leaf { index, hash: Some(hash), file: Some(file) }, row))
}

/// Writes the list of leaves, including those that the store lacks.
struct LeafListWriter<'a> {
    out: &'a Path,
    logs: &'a Logs,
    pruned: HashMap<u64, Digest>,
    /// The hashes last asked of the log, and the index of the first.
    fetched: Option<(u64, Vec<Digest>)>,
    exported: Exported,
}

impl LeafListWriter<'_> {
    async fn write_leaves(&mut self, records: &dyn Records, progress: Progress<'_>) -> Result<()> {
        let create = |name| files::open_new(&self.out.join(name)).map(BufWriter::new);
        let (mut list, mut summary) = (create(layout::LEAVES)?, create(layout::SUMMARY)?);
        summary.write_all(&csv_line(CSV_COLUMNS))?;
        let Range { start, end } = self.exported.leaves;
        let mut next = start;
        while next < end {
            let page = records.leaves(next, PAGE).await?.into_iter().filter_map(with_leaf_index);
            let mut page: Vec<_> = page.filter(|(index, _)| (next..end).contains(index)).collect();
            page.dedup_by_key(|(index, _)| *index);
            let until = page.last().map_or(end, |(index, _)| index + 1);
            let written =
                page.into_par_iter().map(|(index, entry)| write_entry(index, entry, self.out));
            let mut written = written.collect::<Result<Vec<_>, _>>()?.into_iter().peekable();
            for index in next..until {
                let (leaf, row) = match written.next_if(|(leaf, _)| leaf.index == index) {
                    Some(written) => written,
                    None => (self.missing_leaf(index).await, None),
                };
                self.exported.receipts += u64::from(row.is_some());
                summary.write_all(&row.unwrap_or_default())?;
                serde_json::to_writer(&mut list, &leaf).map_err(std::io::Error::from)?;
                list.write_all(b"\n")?;
            }
            next = until;
            progress(next - start, end - start);
        }
        Ok(list.flush().and_then(|()| summary.flush())?)
    }

    async fn missing_leaf(&mut self, index: u64) -> Leaf {
        if let Some(hash) = self.pruned.get(&index) {
            self.exported.pruned += 1;
            return Leaf { index, hash: Some(*hash), file: None };
        }
        self.exported.unaccounted += 1;
        // A log that gave nothing is not asked again.
        let is_current = |(first, hashes): &(u64, Vec<_>)| {
            hashes.is_empty() || index - first < hashes.len() as u64
        };
        let (first, hashes) = match self.fetched.take().filter(is_current) {
            Some(fetched) => fetched,
            None => (index, self.logs.leaves(index).await),
        };
        let hash = hashes.get((index - first) as usize).copied();
        self.fetched = Some((first, hashes));
        Leaf { index, hash, file: None }
    }
}
