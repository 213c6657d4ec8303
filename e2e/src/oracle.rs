//! The outside verifier: `agent-custody-verify`, from the Python package.

use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use crate::{Run, python};

/// What the Python verifier says of one receipt.
#[derive(Debug, Deserialize)]
pub struct Report {
    /// Whether the receipt verified.
    pub ok: bool,
    checks: Vec<Check>,
}

#[derive(Debug, Deserialize)]
struct Check {
    name: String,
    ok: bool,
}

impl Report {
    /// The names of the checks that passed.
    pub fn passing(&self) -> Vec<&str> {
        self.names(true)
    }

    /// The names of the checks that failed.
    pub fn failing(&self) -> Vec<&str> {
        self.names(false)
    }

    fn names(&self, ok: bool) -> Vec<&str> {
        self.checks.iter().filter(|check| check.ok == ok).map(|check| &*check.name).collect()
    }
}

/// Verifies each file with the same command-line `flags`, in one process.
pub fn python_reports(receipts: &[impl AsRef<Path>], flags: &[impl AsRef<str>]) -> Vec<Report> {
    let job = json!({
        "receipts": receipts.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
        "flags": flags.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
    });
    let output = python("python/verify_many.py").input(job.to_string()).ok();
    output.lines().map(|line| serde_json::from_str(line).expect("a line is a report")).collect()
}

/// Fails unless there are receipts and all of them verify.
#[track_caller]
pub fn assert_python_verifies(receipts: &[impl AsRef<Path>], flags: &[impl AsRef<str>]) {
    let reports = python_reports(receipts, flags);
    assert!(!reports.is_empty() && reports.len() == receipts.len(), "there is nothing to verify");
    for (receipt, report) in receipts.iter().zip(reports) {
        assert!(report.ok, "{} fails {:?}", receipt.as_ref().display(), report.failing());
    }
}
