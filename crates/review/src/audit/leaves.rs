//! Accounting for one line of an export's list of leaves.

use std::path::Path;

use custody_evidence::Digest;
use custody_evidence::receipt::{Predicate, Summary};
use custody_evidence::statement::PrunedLeaf;
use custody_evidence::verify::Verifier;
use custody_store::Kind;

use super::plain::check_bundle;
use super::statements::Statements;
use super::{Finding, Problem};
use crate::export::layout::{self, Leaf};
use crate::listing::{csv_cells, csv_line};
use crate::search::Row;
use crate::source::files;

/// What stands for a leaf.
pub(super) enum Accounted {
    /// A receipt, with its line of the summary.
    Receipt(Vec<u8>),
    Statement,
    Pruned,
}

pub(super) struct Accountant<'a> {
    pub dir: &'a Path,
    pub verifier: &'a Verifier,
    pub statements: &'a Statements,
}

impl Accountant<'_> {
    pub fn account(&self, leaf: &Leaf) -> (Option<Accounted>, Option<Finding>) {
        let (index, subject) = (leaf.index, || format!("leaf {}", leaf.index));
        let found = match (leaf.hash, leaf.file.as_deref().filter(|file| is_own_file(file))) {
            (Some(hash), Some(file)) => self.account_for_file(index, hash, file),
            (Some(hash), None) if self.statements.pruned.contains(&PrunedLeaf { index, hash }) => {
                Ok((Accounted::Pruned, None))
            }
            _ => Err(Finding::new(
                Problem::Unaccounted,
                subject(),
                "it has neither a file nor a tombstone",
            )),
        };
        found.map_or_else(
            |finding| (None, Some(finding)),
            |(accounted, finding)| (Some(accounted), finding),
        )
    }

    fn account_for_file(
        &self,
        index: u64,
        hash: Digest,
        file: &str,
    ) -> Result<(Accounted, Option<Finding>), Finding> {
        let path = self.dir.join(file);
        let bundle = files::read_bundle(&path).map_err(|unreadable| match path.exists() {
            true => Finding::new(Problem::Unreadable, file, unreadable.problem),
            false => Finding::new(Problem::Removed, file, format!("it is leaf {index} of the log")),
        })?;
        let report = check_bundle(&bundle, &path, self.verifier);
        let altered = || {
            Finding::new(
                Problem::Altered,
                file,
                format!("it is not what the log has as leaf {index}"),
            )
        };
        if report.leaf.unwrap_or_else(|| bundle.envelope.leaf_hash()) != hash
            || bundle.proof.inclusion.leaf_index != index
        {
            return Err(altered());
        }
        if let Some(failure) = Finding::unless_ok(file, &report) {
            return Err(failure);
        }
        let named_so =
            |(kind, summary): &(Kind, Summary)| layout::file_of(*kind, summary.id, index) == file;
        let (kind, summary) =
            files::classify(&report.statement).filter(named_so).ok_or_else(altered)?;
        Ok(match kind {
            Kind::Receipt => {
                let row = Row::new(summary, Predicate::of(&report.statement), Some(index));
                (
                    Accounted::Receipt(csv_line(csv_cells(&row))),
                    self.statements.after_revocation(file, &report),
                )
            }
            _ => (Accounted::Statement, None),
        })
    }
}

/// The list is untrusted, and must not lead out of the export.
fn is_own_file(file: &str) -> bool {
    file.split_once('/').is_some_and(|(dir, name)| {
        [layout::RECEIPTS, layout::STATEMENTS].contains(&dir)
            && !name.contains(std::path::is_separator)
    })
}
