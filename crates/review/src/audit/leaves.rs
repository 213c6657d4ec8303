//! Checks one line of an export's list of leaves against the file that it names.

use std::path::Path;

use custody_evidence::Digest;
use custody_evidence::receipt::Predicate;
use custody_evidence::statement::PrunedLeaf;
use custody_evidence::verify::Verifier;
use custody_store::Kind;

use super::receipts::check_bundle;
use super::statements::Statements;
use super::{Finding, Problem};
use crate::export::layout::{self, Leaf};
use crate::listing::summary_line;
use crate::search::Row;
use crate::source::files;

/// What an export has for a leaf.
pub(super) enum LeafContent {
    Receipt {
        /// Its line of the summary.
        csv_row: Vec<u8>,
        after_revocation: Option<Finding>,
    },
    Statement,
    Pruned,
}

pub(super) struct LeafChecker<'a> {
    pub dir: &'a Path,
    pub verifier: &'a Verifier,
    pub statements: &'a Statements,
}

impl LeafChecker<'_> {
    pub fn check(&self, leaf: &Leaf) -> Result<LeafContent, Finding> {
        let (index, detail) = (leaf.index, "it has neither a file nor a tombstone");
        match (leaf.hash, leaf.file.as_deref().filter(|file| is_own_file(file))) {
            (Some(hash), Some(file)) => self.check_file(index, hash, file),
            (Some(hash), None) if self.statements.pruned.contains(&PrunedLeaf { index, hash }) => {
                Ok(LeafContent::Pruned)
            }
            _ => Err(Finding::new(Problem::Unaccounted, format!("leaf {index}"), detail)),
        }
    }

    fn check_file(&self, index: u64, hash: Digest, file: &str) -> Result<LeafContent, Finding> {
        let path = self.dir.join(file);
        let bundle = files::read_bundle(&path).map_err(|unreadable| match path.exists() {
            true => Finding::new(Problem::Unreadable, file, unreadable.problem),
            false => Finding::new(Problem::Removed, file, format!("it is leaf {index} of the log")),
        })?;
        let report = check_bundle(&bundle, &path, self.verifier);
        let altered = || {
            let detail = format!("it is not what the log has as leaf {index}");
            Finding::new(Problem::Altered, file, detail)
        };
        if report.leaf.unwrap_or_else(|| bundle.envelope.leaf_hash()) != hash
            || bundle.proof.inclusion.leaf_index != index
        {
            return Err(altered());
        }
        if let Some(failure) = Finding::unless_ok(file, &report) {
            return Err(failure);
        }
        let (kind, summary) = files::classify(&report.statement).ok_or_else(altered)?;
        if layout::file_of(kind, summary.id, index) != file {
            return Err(altered());
        }
        if kind != Kind::Receipt {
            return Ok(LeafContent::Statement);
        }
        let row = Row::new(summary, Predicate::of(&report.statement), Some(index));
        let after_revocation = self.statements.after_revocation(file, &report);
        Ok(LeafContent::Receipt { csv_row: summary_line(row), after_revocation })
    }
}

/// Whether `file` is inside the export. The list of leaves is untrusted, so its paths could point
/// anywhere.
fn is_own_file(file: &str) -> bool {
    file.split_once('/').is_some_and(|(dir, name)| {
        [layout::RECEIPTS, layout::STATEMENTS].contains(&dir)
            && !name.contains(std::path::is_separator)
    })
}
