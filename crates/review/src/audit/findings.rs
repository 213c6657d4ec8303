//! The result of a bulk check: its checks, and a finding for each file or leaf that is wrong.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use custody_evidence::Time;
use custody_evidence::verify::{Check, Report};
use serde::{Serialize, Serializer};

/// The most findings that are listed. With a wrong key, every receipt is one.
const MAX_LISTED_FINDINGS: usize = 10_000;

/// The kinds of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Problem {
    /// The log has it, and its file is gone.
    Removed,
    /// The file is there, but is not a leaf between the checkpoints.
    Added,
    /// The file is not what the log has.
    Altered,
    /// The log has a leaf for which there is neither a file nor a tombstone.
    Unaccounted,
    /// The file holds no bundle.
    Unreadable,
    /// Some of its checks fail.
    Failed,
    /// The call was forwarded after its grant was revoked.
    AfterRevocation,
}

/// Something that is wrong with one file or leaf. It displays as a line of a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// What is wrong.
    pub problem: Problem,
    /// The file, or the leaf.
    pub subject: String,
    /// The details. They may quote the evidence.
    pub detail: String,
}

impl Finding {
    pub(super) fn new(problem: Problem, subject: impl ToString, detail: impl ToString) -> Self {
        Self { problem, subject: subject.to_string(), detail: detail.to_string() }
    }

    /// The subject of a finding about some leaves in a row.
    pub(super) fn leaves(leaves: &Range<u64>) -> String {
        match leaves.end - 1 {
            last if last == leaves.start => format!("leaf {last}"),
            last => format!("leaves {} to {last}", leaves.start),
        }
    }

    pub(super) fn unless_ok(subject: impl ToString, report: &Report) -> Option<Self> {
        (!report.ok()).then(|| Self::new(Problem::Failed, subject, report.failing().join(", ")))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match self.problem {
            Problem::AfterRevocation => "REVOKED".to_owned(),
            problem => format!("{problem:?}").to_uppercase(),
        };
        write!(f, "{word:<11} {}: {}", self.subject, self.detail)
    }
}

/// The result of a bulk check.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    /// The checks that apply to the evidence as a whole.
    #[serde(rename = "checks", serialize_with = "checks_only")]
    pub report: Report,
    /// How many receipts were checked.
    pub receipts: u64,
    /// How many leaves have a tombstone in place of their content.
    pub pruned: u64,
    /// How many receipts were left out because they wait for the log.
    pub pending: u64,
    /// For an export: the time of the older head. Without one it starts with the log.
    pub from: Option<Time>,
    /// For an export: the time of the newer head.
    pub to: Option<Time>,
    /// How many findings there are of each kind.
    pub counts: BTreeMap<Problem, u64>,
    /// The first ten thousand findings.
    pub findings: Vec<Finding>,
}

fn checks_only<S: Serializer>(report: &Report, serializer: S) -> Result<S::Ok, S::Error> {
    Vec::<Check>::serialize(&report.checks, serializer)
}

impl Audit {
    /// Whether every check passed, and there is no finding.
    pub fn ok(&self) -> bool {
        self.report.ok() && self.counts.is_empty()
    }

    pub(super) fn add_findings(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            *self.counts.entry(finding.problem).or_default() += 1;
            if self.findings.len() < MAX_LISTED_FINDINGS {
                self.findings.push(finding);
            }
        }
    }

    pub(super) fn add_finding(&mut self, problem: Problem, subject: impl ToString, detail: &str) {
        self.add_findings([Finding::new(problem, subject, detail)]);
    }

    /// Records the check `name`, which passes with `detail` if there is no finding of these `kinds`.
    pub(super) fn check_absent(&mut self, name: &'static str, kinds: &[Problem], detail: &str) {
        match kinds.iter().filter_map(|problem| self.counts.get(problem)).sum::<u64>() {
            0 => self.report.add(name, true, detail.to_owned()),
            found => self.report.add(name, false, format!("{found} finding(s)")),
        };
    }

    pub(super) fn add_file_checks(&mut self) {
        self.check_absent("every file is readable", &[Problem::Unreadable], "");
        let detail = format!("{} receipts", self.receipts);
        self.check_absent("every receipt verifies", &[Problem::Failed], &detail);
    }
}
