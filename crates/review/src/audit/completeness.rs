//! The proof that an export is all that the log holds between two heads.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use custody_evidence::head::TreeHead;
use custody_evidence::merkle::Frontier;
use custody_evidence::verify::{History, Verifier};
use custody_evidence::{Digest, Json};
use custody_plumbing::files::{self, FileError};
use rayon::prelude::*;
use serde::de::DeserializeOwned;

use super::leaves::{Accountant, Accounted};
use super::statements::Statements;
use super::{Audit, BATCH, Finding, Problem, Progress};
use crate::export::Period;
use crate::export::layout::{self, Checkpoint, Leaf, Manifest};
use crate::listing::{CSV_COLUMNS, csv_line};
use crate::source::files::{json_files, read_bundle};
use crate::{Error, Result, file_threads};

/// Checks the export in `dir`, which must cover its own period and the `demanded` one.
pub fn export(
    dir: &Path,
    verifier: &Verifier,
    demanded: Period,
    progress: Progress<'_>,
) -> Result<Audit> {
    let manifest: Manifest = read_json(&dir.join(layout::MANIFEST))?;
    if manifest.version != layout::VERSION {
        return Err(Error::Unfit(format!(
            "the export is of version {}; use a newer custody",
            manifest.version
        )));
    }
    let mut audit = Audit::default();
    let Some(Heads { older, newer, witnessed }) = check_checkpoints(dir, verifier, &mut audit)?
    else {
        return Ok(audit);
    };
    (audit.from, audit.to) = (older.as_ref().map(|older| older.timestamp), Some(newer.timestamp));
    let starts_in_time = match &older {
        Some(older) => {
            manifest.from.is_some()
                && [manifest.from, demanded.from]
                    .into_iter()
                    .flatten()
                    .all(|from| older.timestamp < from)
        }
        None => manifest.first_leaf == 0,
    };
    let spans =
        starts_in_time && demanded.to.unwrap_or(manifest.to).max(manifest.to) <= newer.timestamp;
    audit.report.require(
        "checkpoints span the period",
        spans,
        "calls of the period may lie outside them",
    );

    let statements =
        Statements::read(dir, verifier, manifest.first_leaf, &newer, &witnessed, &mut audit)?;
    let mut walk = Walk::new(dir, &manifest, older, newer);
    walk.run(&Accountant { dir, verifier, statements: &statements }, &mut audit, progress)?;
    walk.note_added_files(dir, &mut audit)?;
    statements.check_policy_texts(dir, &mut audit)?;
    walk.conclude(&mut audit);
    Ok(audit)
}

/// The leaves that the export in `dir` claims to cover.
pub(super) fn span(dir: &Path) -> Result<Range<u64>> {
    let manifest: Manifest = read_json(&dir.join(layout::MANIFEST))?;
    let newer: Checkpoint = read_json(&dir.join(layout::CHECKPOINTS).join(layout::NEWER))?;
    Ok(manifest.first_leaf..TreeHead::read(&newer.envelope).map_err(Error::unfit)?.tree_size)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let json = Json::parse(files::read_text(path)?).map_err(|error| error.to_string());
    let value = json.and_then(|json| json.decode().map_err(|error| error.to_string()));
    value.map_err(|problem| Error::Unfit(format!("{}: {problem}", path.display())))
}

struct Heads {
    older: Option<TreeHead>,
    newer: TreeHead,
    /// The checkpoints that extend `newer`, whoever has countersigned them.
    witnessed: Vec<Checkpoint>,
}

/// `None` unless a trusted key signed the older head, if there is one, and the newer.
fn check_checkpoints(dir: &Path, verifier: &Verifier, audit: &mut Audit) -> Result<Option<Heads>> {
    let dir = dir.join(layout::CHECKPOINTS);
    let read =
        |name| read_json::<Checkpoint>(&dir.join(name)).map(|checkpoint| checkpoint.envelope);
    let older = dir.join(layout::OLDER).exists().then(|| read(layout::OLDER)).transpose()?;
    let older = older
        .map(|older| verifier.check_head("older tree head signature", &older, &mut audit.report));
    let envelope = read(layout::NEWER)?;
    let newer = verifier.check_head("newer tree head signature", &envelope, &mut audit.report);
    let Some(newer) = newer.filter(|_| audit.report.ok()) else { return Ok(None) };
    let (older, expected) = (older.flatten(), &verifier.trust().log_ids);
    let is_expected = older.as_ref().is_none_or(|older| older.log == newer.log)
        && (expected.is_empty() || newer.log.as_ref().is_some_and(|id| expected.contains(id)));
    audit.report.add(
        "tree heads name the expected log",
        is_expected,
        newer.log.clone().unwrap_or_default(),
    );

    let mut witnessed = Vec::new();
    for path in json_files(&dir)? {
        let Ok(copy) = read_json::<Checkpoint>(&path?) else { continue };
        let extends = verifier.history(&History {
            older: &envelope,
            newer: &copy.envelope,
            proof: Ok(&copy.proof),
        });
        witnessed.extend(extends.ok().then_some(copy));
    }
    let copies: Vec<_> = witnessed.iter().map(|seen| seen.envelope.clone()).collect();
    verifier.check_witnessed(
        "newer tree head covered by a witness",
        &newer,
        &copies,
        &mut audit.report,
    );
    Ok(Some(Heads { older, newer, witnessed }))
}

/// A pass over the list of leaves, which holds only a batch of them at a time.
struct Walk {
    first: u64,
    next: u64,
    older: Option<TreeHead>,
    newer: TreeHead,
    /// The tree so far; `None` once a hash is unknown.
    tree: Option<Frontier>,
    /// Whether the tree had the older head's root when it had its size.
    passed_older: bool,
    /// The files that the list names, as halves of their names' hashes.
    listed: HashSet<[u8; 16]>,
    /// What is left of the summary; `None` once it has differed.
    summary: Option<BufReader<File>>,
}

fn short_hash(name: &str) -> [u8; 16] {
    Digest::of(name).0.as_chunks().0[0]
}

impl Walk {
    fn new(dir: &Path, manifest: &Manifest, older: Option<TreeHead>, newer: TreeHead) -> Self {
        let (first, tree) = (manifest.first_leaf, manifest.frontier());
        let summary = File::open(dir.join(layout::SUMMARY)).map(BufReader::new).ok();
        let passed_older = older.is_none();
        let mut walk = Self {
            first,
            next: first,
            older,
            newer,
            tree,
            passed_older,
            listed: HashSet::new(),
            summary,
        };
        walk.expect_in_summary(&csv_line(CSV_COLUMNS));
        walk
    }

    fn run(
        &mut self,
        accountant: &Accountant<'_>,
        audit: &mut Audit,
        progress: Progress<'_>,
    ) -> Result<()> {
        let path = accountant.dir.join(layout::LEAVES);
        let mut lines =
            BufReader::new(File::open(&path).map_err(FileError::at("read", &path))?).split(b'\n');
        loop {
            let batch = lines
                .by_ref()
                .take(BATCH)
                .collect::<Result<Vec<_>, _>>()
                .map_err(FileError::at("read", &path))?;
            if batch.is_empty() {
                self.skip_to(self.newer.tree_size, audit);
                return Ok(());
            }
            // A line that cannot be read leaves a gap, which is reported as such.
            let leaves = batch.par_iter().filter_map(|line| {
                serde_json::from_slice::<Leaf>(
                    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line),
                )
                .ok()
            });
            let accounted = leaves.map(|leaf| (accountant.account(&leaf), leaf));
            for (accounted, leaf) in file_threads::run(|| accounted.collect::<Vec<_>>()) {
                if (self.next..self.newer.tree_size).contains(&leaf.index) {
                    self.add(&leaf, accounted, audit);
                }
            }
            progress(self.next - self.first, self.newer.tree_size.saturating_sub(self.first));
        }
    }

    fn skip_to(&mut self, index: u64, audit: &mut Audit) {
        if self.next < index {
            audit.note([Finding::new(
                Problem::Unaccounted,
                Finding::leaves(&(self.next..index)),
                format!("{} leaves it out", layout::LEAVES),
            )]);
            (self.next, self.tree) = (index, None);
        }
    }

    fn add(
        &mut self,
        leaf: &Leaf,
        (accounted, finding): (Option<Accounted>, Option<Finding>),
        audit: &mut Audit,
    ) {
        self.skip_to(leaf.index, audit);
        self.next += 1;
        self.listed.extend(leaf.file.as_deref().map(short_hash));
        match (&mut self.tree, leaf.hash) {
            (Some(tree), Some(hash)) => tree.push(hash),
            _ => self.tree = None,
        }
        if let Some((older, tree)) = self
            .older
            .as_ref()
            .zip(self.tree.as_ref())
            .filter(|(older, _)| older.tree_size == self.next)
        {
            self.passed_older = tree.root() == older.root_hash;
        }
        match accounted {
            Some(Accounted::Receipt(row)) => {
                audit.receipts += 1;
                self.expect_in_summary(&row);
            }
            Some(Accounted::Pruned) => audit.pruned += 1,
            Some(Accounted::Statement) | None => {}
        }
        audit.note(finding);
    }

    /// A spreadsheet that saves the file again may change its line ends and add a byte order mark.
    fn expect_in_summary(&mut self, row: &[u8]) {
        let mut line = Vec::new();
        let is_there = self
            .summary
            .as_mut()
            .is_some_and(|summary| summary.read_until(b'\n', &mut line).is_ok());
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if !is_there || line.trim_ascii_end() != row.trim_ascii_end() {
            self.summary = None;
        }
    }

    fn note_added_files(&self, dir: &Path, audit: &mut Audit) -> Result<()> {
        for folder in [layout::RECEIPTS, layout::STATEMENTS] {
            for path in json_files(&dir.join(folder))? {
                let path = path?;
                let name =
                    format!("{folder}/{}", path.file_name().unwrap_or_default().to_string_lossy());
                if self.listed.contains(&short_hash(&name)) {
                    continue;
                }
                let is_between = |index| (self.first..self.newer.tree_size).contains(&index);
                audit.note(match read_bundle(&path) {
                    Err(unreadable) => {
                        Some(Finding::new(Problem::Unreadable, name, unreadable.problem))
                    }
                    Ok(bundle)
                        if folder == layout::STATEMENTS
                            && !is_between(bundle.proof.inclusion.leaf_index) =>
                    {
                        None
                    }
                    Ok(_) => Some(Finding::new(
                        Problem::Added,
                        name,
                        "it is not among the leaves between the checkpoints",
                    )),
                });
            }
        }
        Ok(())
    }

    fn conclude(self, audit: &mut Audit) {
        use Problem::{Added, AfterRevocation, Altered, Removed, Unaccounted};
        let adds_up = self.passed_older
            && self.tree.is_some_and(|tree| (tree.size(), tree.root()) == self.newer.tree());
        let leaves = format!("leaves {} to {}", self.first, self.newer.tree_size.saturating_sub(1));
        audit.report.add("leaves hash to the checkpoints", adds_up, leaves);
        audit.demand_none(
            "every leaf is accounted for",
            &[Removed, Unaccounted],
            format!("{} pruned", audit.pruned),
        );
        audit.demand_none("nothing was added or altered", &[Added, Altered], String::new());
        audit.demand_sound_files();
        audit.demand_none(
            "no call after its grant's revocation",
            &[AfterRevocation],
            String::new(),
        );
        // Any of those findings makes the summary differ too, and says more.
        if audit.counts.keys().all(|problem| *problem == AfterRevocation) {
            let is_whole = self.summary.is_some_and(|rest| {
                rest.bytes().all(|byte| byte.is_ok_and(|byte| byte.is_ascii_whitespace()))
            });
            audit.report.require(
                "summary matches the receipts",
                is_whole,
                "summary.csv is missing or was changed",
            );
        }
    }
}
