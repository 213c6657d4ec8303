//! Verifies an export, and proves that it has every leaf of the log between its two checkpoints.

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

use super::leaves::{LeafChecker, LeafContent};
use super::statements::Statements;
use super::{Audit, BATCH_SIZE, Finding, Problem, Progress};
use crate::export::Period;
use crate::export::layout::{self, Checkpoint, Leaf, Manifest};
use crate::listing::{CSV_COLUMNS, csv_line};
use crate::source::files::{json_files, read_bundle};
use crate::{Error, Result, file_pool};

/// Checks the export in `dir`, which must cover its own period and the `required` one.
pub fn export(
    dir: &Path,
    verifier: &Verifier,
    required: Period,
    progress: Progress<'_>,
) -> Result<Audit> {
    let manifest: Manifest = read_json(&dir.join(layout::MANIFEST))?;
    let version = manifest.version;
    if version != layout::VERSION {
        return Err(Error::Invalid(format!(
            "the export is of version {version}; use a newer custody"
        )));
    }
    let mut audit = Audit::default();
    let Some(Heads { older, newer, witnessed }) = check_checkpoints(dir, verifier, &mut audit)?
    else {
        return Ok(audit);
    };
    (audit.from, audit.to) = (older.as_ref().map(|older| older.timestamp), Some(newer.timestamp));
    let spans = spans_period(&manifest, required, older.as_ref(), &newer);
    let why = "calls of the period may lie outside them";
    audit.report.require("checkpoints span the period", spans, why);

    let statements =
        Statements::read(dir, verifier, manifest.first_leaf, &newer, &witnessed, &mut audit)?;
    let mut scan = LeafScan::new(dir, &manifest, older, newer);
    scan.run(&LeafChecker { dir, verifier, statements: &statements }, &mut audit, progress)?;
    scan.find_added_files(dir, &mut audit)?;
    statements.check_policy_texts(dir, &mut audit)?;
    scan.finish(&mut audit);
    Ok(audit)
}

/// Whether the two heads enclose both the export's own period and the `required` one.
fn spans_period(
    own: &Manifest,
    required: Period,
    older: Option<&TreeHead>,
    newer: &TreeHead,
) -> bool {
    let starts_in_time = older.map_or(own.first_leaf == 0, |older| {
        own.from.is_some_and(|from| older.timestamp < required.from.unwrap_or(from).min(from))
    });
    starts_in_time && required.to.unwrap_or(own.to).max(own.to) <= newer.timestamp
}

/// The leaves that the export in `dir` claims to cover.
pub(super) fn span(dir: &Path) -> Result<Range<u64>> {
    let manifest: Manifest = read_json(&dir.join(layout::MANIFEST))?;
    let newer: Checkpoint = read_json(&dir.join(layout::CHECKPOINTS).join(layout::NEWER))?;
    Ok(manifest.first_leaf..TreeHead::read(&newer.envelope).map_err(Error::invalid)?.tree_size)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let json = Json::parse(files::read_text(path)?).map_err(|error| error.to_string());
    let value = json.and_then(|json| json.decode().map_err(|error| error.to_string()));
    value.map_err(|problem| Error::Invalid(format!("{}: {problem}", path.display())))
}

struct Heads {
    older: Option<TreeHead>,
    newer: TreeHead,
    /// The checkpoints that extend `newer`, whoever has countersigned them.
    witnessed: Vec<Checkpoint>,
}

/// Verifies the checkpoints. Returns `None` unless a trusted key signed the newer head, and the older
/// one if there is one.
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
    let older = older.flatten();
    let is_expected = older.as_ref().is_none_or(|older| older.log == newer.log)
        && verifier.names_expected_log(&newer) != Some(false);
    let log_id = newer.log.clone().unwrap_or_default();
    audit.report.add("tree heads name the expected log", is_expected, log_id);

    let mut witnessed = Vec::new();
    for path in json_files(&dir)? {
        let Ok(copy) = read_json::<Checkpoint>(&path?) else { continue };
        let history = History { older: &envelope, newer: &copy.envelope, proof: Ok(&copy.proof) };
        if verifier.history(&history).ok() {
            witnessed.push(copy);
        }
    }
    let copies: Vec<_> = witnessed.iter().map(|seen| seen.envelope.clone()).collect();
    let name = "newer tree head covered by a witness";
    verifier.check_witnessed(name, &newer, &copies, &mut audit.report);
    Ok(Some(Heads { older, newer, witnessed }))
}

/// One pass over the list of leaves. It holds only a batch of them in memory at a time.
struct LeafScan {
    first: u64,
    next: u64,
    older: Option<TreeHead>,
    newer: TreeHead,
    /// The tree of the leaves so far. It is `None` once a hash is unknown.
    tree: Option<Frontier>,
    /// Whether the tree had the older head's root when it had its size.
    passed_older: bool,
    /// The files that the list names. To save memory, each is kept as half of the hash of its name.
    listed: HashSet<[u8; 16]>,
    /// The unread rest of the summary. It is `None` once a line has differed.
    summary: Option<BufReader<File>>,
}

fn without_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}

fn short_hash(name: &str) -> [u8; 16] {
    Digest::of(name).0.as_chunks().0[0]
}

impl LeafScan {
    fn new(dir: &Path, manifest: &Manifest, older: Option<TreeHead>, newer: TreeHead) -> Self {
        let (first, tree) = (manifest.first_leaf, manifest.frontier());
        let summary = File::open(dir.join(layout::SUMMARY)).map(BufReader::new).ok();
        let (passed_older, listed) = (older.is_none(), HashSet::new());
        let mut scan =
            Self { first, next: first, older, newer, tree, passed_older, listed, summary };
        scan.expect_in_summary(&csv_line(CSV_COLUMNS));
        scan
    }

    fn run(
        &mut self,
        checker: &LeafChecker<'_>,
        audit: &mut Audit,
        progress: Progress<'_>,
    ) -> Result<()> {
        let path = checker.dir.join(layout::LEAVES);
        let mut lines =
            BufReader::new(File::open(&path).map_err(FileError::at("read", &path))?).split(b'\n');
        loop {
            let batch: Result<Vec<_>, _> = lines.by_ref().take(BATCH_SIZE).collect();
            let batch = batch.map_err(FileError::at("read", &path))?;
            if batch.is_empty() {
                self.skip_to(self.newer.tree_size, audit);
                return Ok(());
            }
            // A line that cannot be read leaves a gap, which is reported as such.
            let parse = |line: &Vec<u8>| serde_json::from_slice::<Leaf>(without_bom(line)).ok();
            let leaves = batch.par_iter().filter_map(parse);
            let accounted = leaves.map(|leaf| (checker.check(&leaf), leaf));
            for (accounted, leaf) in file_pool::run(|| accounted.collect::<Vec<_>>()) {
                if (self.next..self.newer.tree_size).contains(&leaf.index) {
                    self.add(&leaf, accounted, audit);
                }
            }
            progress(self.next - self.first, self.newer.tree_size.saturating_sub(self.first));
        }
    }

    fn skip_to(&mut self, index: u64, audit: &mut Audit) {
        if self.next < index {
            let detail = format!("{} leaves it out", layout::LEAVES);
            audit.add_finding(Problem::Unaccounted, Finding::leaves(&(self.next..index)), &detail);
            (self.next, self.tree) = (index, None);
        }
    }

    fn add(&mut self, leaf: &Leaf, checked: Result<LeafContent, Finding>, audit: &mut Audit) {
        self.skip_to(leaf.index, audit);
        self.next += 1;
        self.listed.extend(leaf.file.as_deref().map(short_hash));
        match (&mut self.tree, leaf.hash) {
            (Some(tree), Some(hash)) => tree.push(hash),
            _ => self.tree = None,
        }
        if let (Some(older), Some(tree)) = (&self.older, &self.tree)
            && older.tree_size == self.next
        {
            self.passed_older = tree.root() == older.root_hash;
        }
        match checked {
            Ok(LeafContent::Receipt { csv_row, after_revocation }) => {
                audit.receipts += 1;
                self.expect_in_summary(&csv_row);
                audit.add_findings(after_revocation);
            }
            Ok(LeafContent::Pruned) => audit.pruned += 1,
            Ok(LeafContent::Statement) => {}
            Err(finding) => audit.add_findings([finding]),
        }
    }

    /// A spreadsheet that saves the file again may change its line ends and add a byte order mark.
    fn expect_in_summary(&mut self, row: &[u8]) {
        let mut line = Vec::new();
        let read = self.summary.as_mut().and_then(|it| it.read_until(b'\n', &mut line).ok());
        if read.is_none() || without_bom(&line).trim_ascii_end() != row.trim_ascii_end() {
            self.summary = None;
        }
    }

    fn find_added_files(&self, dir: &Path, audit: &mut Audit) -> Result<()> {
        for folder in [layout::RECEIPTS, layout::STATEMENTS] {
            for path in json_files(&dir.join(folder))? {
                let path = path?;
                let name =
                    format!("{folder}/{}", path.file_name().unwrap_or_default().to_string_lossy());
                if self.listed.contains(&short_hash(&name)) {
                    continue;
                }
                // A statement from outside the checkpoints is there for context, such as an earlier policy.
                let is_context = |index| {
                    folder == layout::STATEMENTS
                        && !(self.first..self.newer.tree_size).contains(&index)
                };
                let detail = "it is not among the leaves between the checkpoints";
                match read_bundle(&path) {
                    Err(file) => audit.add_finding(Problem::Unreadable, name, &file.problem),
                    Ok(bundle) if is_context(bundle.proof.inclusion.leaf_index) => {}
                    Ok(_) => audit.add_finding(Problem::Added, name, detail),
                }
            }
        }
        Ok(())
    }

    fn finish(self, audit: &mut Audit) {
        use Problem::{Added, AfterRevocation, Altered, Removed, Unaccounted};
        let matches_heads = self.passed_older
            && self.tree.is_some_and(|tree| (tree.size(), tree.root()) == self.newer.tree());
        let leaves = format!("leaves {} to {}", self.first, self.newer.tree_size.saturating_sub(1));
        audit.report.add("leaves hash to the checkpoints", matches_heads, leaves);
        let pruned = format!("{} pruned", audit.pruned);
        audit.check_absent("every leaf is accounted for", &[Removed, Unaccounted], &pruned);
        audit.check_absent("nothing was added or altered", &[Added, Altered], "");
        audit.add_file_checks();
        audit.check_absent("no call after its grant's revocation", &[AfterRevocation], "");
        // Any other finding makes the summary differ too, and is more informative.
        if audit.counts.keys().all(|problem| *problem == AfterRevocation) {
            let is_whole = self.summary.is_some_and(|rest| {
                rest.bytes().all(|byte| byte.is_ok_and(|byte| byte.is_ascii_whitespace()))
            });
            let why = "summary.csv is missing or was changed";
            audit.report.require("summary matches the receipts", is_whole, why);
        }
    }
}
