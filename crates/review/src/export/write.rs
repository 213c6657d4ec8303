use std::collections::HashMap;
use std::fs;
use std::io::{BufWriter, Write};
use std::ops::{ControlFlow, Range};
use std::path::Path;

use custody_evidence::receipt::Predicate;
use custody_evidence::statement::{Event, Statement};
use custody_evidence::{Digest, Json, Time};
use custody_plumbing::files::{self, FileError};
use custody_store::{Entry, Filter, Kind, Order, Records};
use rayon::prelude::*;
use serde::Serialize;

use super::bounds::{Bounds, Period};
use super::layout::{self, Checkpoint, Leaf, Manifest};
use super::prunings::Prunings;
use crate::audit::Progress;
use crate::listing::{CSV_COLUMNS, csv_cells, csv_line};
use crate::search::Row;
use crate::source::files::classify;
use crate::source::{PAGE, visit};
use crate::{Error, Logs, Result, Source};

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
    if fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::Unfit(format!(
            "{} is not empty; export into a new directory",
            out.display()
        )));
    }
    let records = source.records();
    let mut bounds = Bounds::find(records, logs, period).await?;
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
    let tally = Exported {
        leaves,
        receipts: 0,
        pruned: 0,
        unaccounted: 0,
        later_leaves: bounds.later_leaves,
        witnesses: bounds.witnessed.len(),
        to: manifest.to,
    };
    let mut lister = Lister { out, logs, pruned: prunings.hashes, fetched: None, tally };
    lister.write_leaves(records, progress).await?;
    write_checkpoints(bounds, &out.join(layout::CHECKPOINTS))?;
    write_json(&out.join(layout::MANIFEST), &manifest)?;
    Ok(lister.tally)
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<(), FileError> {
    files::replace(path, Json::encode(value).to_pretty())
}

fn write_checkpoints(bounds: Bounds, dir: &Path) -> Result<(), FileError> {
    let own = bounds
        .older
        .map(|(head, _)| (layout::OLDER, head))
        .into_iter()
        .chain([(layout::NEWER, bounds.newer)]);
    for (name, head) in own {
        write_json(&dir.join(name), &Checkpoint::new(&head.envelope, Vec::new()))?;
    }
    (1..).zip(&bounds.witnessed).try_for_each(|(number, seen)| {
        write_json(&dir.join(format!("witness-{number}.json")), seen)
    })
}

/// Writes the statements that bear on the leaves from `first` on, though they may not be among them:
/// the rules that were already in force, and the tombstones.
async fn write_context(
    records: &dyn Records,
    first: u64,
    prunings: &Prunings,
    out: &Path,
) -> Result<()> {
    let bears = |(index, entry): &(u64, Entry)| match entry.kind {
        Kind::Pruning => prunings.entries.contains(&entry.seq),
        _ => *index < first,
    };
    for kind in [Kind::Policy, Kind::Grant, Kind::Revocation, Kind::Suspension, Kind::Pruning] {
        let each = |entries: Vec<Entry>| {
            for (index, entry) in entries.into_iter().filter_map(placed).filter(bears) {
                write_entry(index, entry, out)?;
            }
            Ok(ControlFlow::Continue(()))
        };
        let filter = Filter { kind: Some(kind), ..Filter::default() };
        visit(records, filter, Order::OldestFirst, each).await?;
    }
    Ok(())
}

fn placed(entry: Entry) -> Option<(u64, Entry)> {
    Some((entry.proof.as_ref()?.inclusion.leaf_index, entry))
}

/// Writes an entry's file, and gives its leaf and, for a receipt, its line of the summary.
/// A million files are not synced one by one: a copy that a crash cut short does not verify.
fn write_entry(index: u64, entry: Entry, out: &Path) -> Result<(Leaf, Option<Vec<u8>>), FileError> {
    let write = |name: &str, text: String| files::write_unsynced(&out.join(name), text);
    if entry.kind == Kind::Policy
        && let Ok(Statement { event: Event::Policy { text }, .. }) =
            Statement::read(&entry.envelope)
    {
        write(&format!("{}/{}.cedar", layout::POLICIES, Digest::of(&text)), text)?;
    }
    let statement = entry.envelope.payload_json().unwrap_or_default();
    let (kind, summary) =
        classify(&statement).unwrap_or_else(|| (entry.kind, entry.summary.clone()));
    let (hash, file) = (entry.envelope.leaf_hash(), layout::file_of(kind, summary.id, index));
    let row = (kind == Kind::Receipt)
        .then(|| csv_line(csv_cells(&Row::new(summary, Predicate::of(&statement), Some(index)))));
    write(
        &file,
        entry.into_bundle().map(|bundle| bundle.to_json().to_compact()).unwrap_or_default(),
    )?;
    Ok((Leaf { index, hash: Some(hash), file: Some(file) }, row))
}

/// Lists the leaves, those that the store lacks too.
struct Lister<'a> {
    out: &'a Path,
    logs: &'a Logs,
    pruned: HashMap<u64, Digest>,
    /// The hashes last asked of the log, and the index of the first.
    fetched: Option<(u64, Vec<Digest>)>,
    tally: Exported,
}

impl Lister<'_> {
    async fn write_leaves(&mut self, records: &dyn Records, progress: Progress<'_>) -> Result<()> {
        let create = |name| files::open_new(&self.out.join(name)).map(BufWriter::new);
        let (mut list, mut summary) = (create(layout::LEAVES)?, create(layout::SUMMARY)?);
        summary.write_all(&csv_line(CSV_COLUMNS))?;
        let Range { start, end } = self.tally.leaves;
        let mut next = start;
        while next < end {
            let page = records.leaves(next, PAGE).await?.into_iter().filter_map(placed);
            let mut page: Vec<_> = page.filter(|(index, _)| (next..end).contains(index)).collect();
            page.dedup_by_key(|(index, _)| *index);
            let until = page.last().map_or(end, |(index, _)| index + 1);
            let written =
                page.into_par_iter().map(|(index, entry)| write_entry(index, entry, self.out));
            let mut written = written.collect::<Result<Vec<_>, _>>()?.into_iter().peekable();
            for index in next..until {
                let (leaf, row) = match written.next_if(|(leaf, _)| leaf.index == index) {
                    Some(written) => written,
                    None => (self.absent(index).await, None),
                };
                self.tally.receipts += u64::from(row.is_some());
                summary.write_all(&row.unwrap_or_default())?;
                serde_json::to_writer(&mut list, &leaf).map_err(std::io::Error::from)?;
                list.write_all(b"\n")?;
            }
            next = until;
            progress(next - start, end - start);
        }
        Ok(list.flush().and_then(|()| summary.flush())?)
    }

    async fn absent(&mut self, index: u64) -> Leaf {
        let mut hash = self.pruned.get(&index).copied();
        if hash.is_some() {
            self.tally.pruned += 1;
        } else {
            self.tally.unaccounted += 1;
            // A log that gave nothing is not asked again.
            if self.fetched.as_ref().is_none_or(|(first, hashes)| {
                !hashes.is_empty() && index - first >= hashes.len() as u64
            }) {
                self.fetched = Some((index, self.logs.leaves(index).await));
            }
            hash = self
                .fetched
                .as_ref()
                .and_then(|(first, hashes)| hashes.get((index - first) as usize).copied());
        }
        Leaf { index, hash, file: None }
    }
}
