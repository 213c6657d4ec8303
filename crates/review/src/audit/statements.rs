//! Reads the statements of an export, to learn its revocations, prunings and policies.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::time::Duration;

use custody_evidence::head::TreeHead;
use custody_evidence::receipt::field;
use custody_evidence::statement::{Event, PrunedLeaf, Statement};
use custody_evidence::verify::{Report, Verifier};
use custody_evidence::{Digest, Time};
use custody_plumbing::files::{self, FileError};

use super::{Audit, Finding, Problem};
use crate::Result;
use crate::export::layout::{self, Checkpoint};
use crate::source::files::{json_files, read_bundle};

/// Each replica enforces a revocation within this time of the first.
const REVOCATION_GRACE_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Statements {
    revoked: HashMap<Digest, Time>,
    pub pruned: HashSet<PrunedLeaf>,
    policies: HashSet<Digest>,
}

/// Checks a tombstone that was logged after the last leaf of the export. Only witnesses can show that
/// the real log has it.
fn check_later_tombstone(verifier: &Verifier, witnessed: &[Checkpoint], report: &mut Report) {
    let Some(head) = report.head.clone() else { return };
    let covering = witnessed.iter().filter(|seen| seen.extends(&head));
    let copies: Vec<_> = covering.map(|seen| seen.envelope.clone()).collect();
    verifier.check_witnessed("tombstone covered by a witness", &head, &copies, report);
}

impl Statements {
    /// Reads the statements that verify and are in the log of `newer`. A finding is added only for
    /// one outside `first_leaf..newer`, because the others are checked with the leaves.
    pub fn read(
        dir: &Path,
        verifier: &Verifier,
        first_leaf: u64,
        newer: &TreeHead,
        witnessed: &[Checkpoint],
        audit: &mut Audit,
    ) -> Result<Self> {
        let mut statements = Self::default();
        for path in json_files(&dir.join(layout::STATEMENTS))? {
            let path = path?;
            let name = path.strip_prefix(dir).unwrap_or(&path).display();
            let Ok(bundle) = read_bundle(&path) else { continue };
            let mut report = verifier.statement(&bundle);
            let is_ours = report.head.as_ref().is_none_or(|head| head.log == newer.log);
            report.add("statement is in this export's log", is_ours, "");
            let statement = report.passes("statement payload", Statement::read(&bundle.envelope));
            let index = bundle.proof.inclusion.leaf_index;
            if let Some(Statement { event: Event::Pruning { .. }, .. }) = &statement
                && index >= newer.tree_size
            {
                check_later_tombstone(verifier, witnessed, &mut report);
            }
            if !(first_leaf..newer.tree_size).contains(&index) {
                audit.add_findings(Finding::unless_ok(name, &report));
            }
            if let Some(statement) = statement.filter(|_| report.ok()) {
                statements.add(statement, index);
            }
        }
        Ok(statements)
    }

    fn add(&mut self, Statement { timestamp, event, .. }: Statement, index: u64) {
        match event {
            Event::Policy { text } => _ = self.policies.insert(Digest::of(text)),
            Event::Pruning { leaves, .. } => {
                self.pruned.extend(leaves.into_iter().filter(|leaf| leaf.index < index));
            }
            Event::Revocation { grant_digest, .. } => {
                let since = self.revoked.entry(grant_digest).or_insert(timestamp);
                *since = timestamp.min(*since);
            }
            _ => {}
        }
    }

    /// The finding for a call that was forwarded after a link of its grant had been revoked.
    pub fn after_revocation(&self, name: &str, report: &Report) -> Option<Finding> {
        let predicate =
            report.predicate().filter(|predicate| !predicate.has(field::RECONCILIATION))?;
        predicate.get(field::EXECUTION_STATUS).filter(|status| status.is_forwarded())?;
        let links = report.grant.as_ref()?.links().iter();
        let (since, grant) =
            links.filter_map(|link| Some((*self.revoked.get(&link.digest)?, link.digest))).min()?;
        let time = predicate
            .get(field::TIMESTAMP)
            .filter(|time| *time > since.plus(REVOCATION_GRACE_PERIOD))?;
        let grant = grant.short();
        let detail =
            format!("the call of {time} was forwarded, and grant {grant} was revoked at {since}");
        Some(Finding::new(Problem::AfterRevocation, name, detail))
    }

    /// Checks that the readable copies of the policies are those that were logged.
    pub fn check_policy_texts(&self, dir: &Path, audit: &mut Audit) -> Result<()> {
        let (policies, mut missing) = (dir.join(layout::POLICIES), self.policies.clone());
        let name = |file: &str| format!("{}/{file}", layout::POLICIES);
        for entry in fs::read_dir(&policies).into_iter().flatten() {
            let file = entry.map_err(FileError::at("list", &policies))?.file_name();
            let file = &*file.to_string_lossy();
            let Some(stem) = file.strip_suffix(".cedar") else { continue };
            let (problem, detail) = match stem.parse().ok().and_then(|it| missing.take(&it)) {
                Some(digest) if digest == Digest::of(files::read(policies.join(file))?) => continue,
                Some(_) => (Problem::Altered, "it is not the text that was logged"),
                None => (Problem::Added, "no statement here has this policy"),
            };
            audit.add_finding(problem, name(file), detail);
        }
        for file in missing.iter().map(|digest| name(&format!("{digest}.cedar"))) {
            audit.add_finding(Problem::Removed, file, "a statement here has this policy");
        }
        Ok(())
    }
}
