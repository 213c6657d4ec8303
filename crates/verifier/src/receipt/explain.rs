//! Describes an appraisal in prose and on a terminal.

use std::fmt;

use super::{Appraisal, Kind};
use crate::{Outcome, Verdict};

impl Appraisal {
    /// What the receipt records, what was found, and what that does and does not prove.
    pub fn explanation(&self) -> String {
        let named = (!self.receipt_sha256.is_empty())
            .then(|| format!("Its digest is sha256:{}.", self.receipt_sha256));
        let sentences = [self.content(), Some(self.finding())].into_iter().flatten();
        sentences.chain(self.caveats()).chain(named).collect::<Vec<_>>().join(" ")
    }

    /// Sentences on what a `valid` verdict does not prove.
    pub fn caveats(&self) -> Vec<String> {
        if self.verdict != Verdict::Valid {
            return vec![];
        }
        let unsigned = (!self.unsigned_fields.is_empty())
            .then(|| format!("The signature does not cover: {}.", self.unsigned_fields.join(", ")));
        let hmacs = self.summary["audit_events"]
            .as_u64()
            .map(|_| "The audit range's HMAC values were not checked.".into());
        [self.key_trust.map(|trust| trust.meaning().to_owned()), unsigned, hmacs]
            .into_iter()
            .flatten()
            .collect()
    }

    /// Summarizes the receipt. Its values are quoted as JSON, so none can pass for our own text.
    fn content(&self) -> Option<String> {
        let summary = self.summary.as_object()?;
        let count = |key| summary[key].as_u64().unwrap_or(0);
        Some(match self.kind {
            Kind::Run => format!(
                "This receipt of the run {} holds journal rows: {}, tool calls among them: {}, spine entries: {}, audit events: {}.",
                summary["run_id"],
                count("journal_events"),
                count("tool_calls"),
                count("spine_entries"),
                count("audit_events"),
            ),
            Kind::Gateway => format!(
                "This gateway receipt records that the agent {} called {} for {} at {}, with the status {}.",
                summary["agent"],
                summary["tool"],
                summary["principal"],
                summary["timestamp"],
                summary["status"],
            ),
        })
    }

    fn finding(&self) -> String {
        let unverifiable =
            || self.checks.0.iter().find(|check| check.outcome == Outcome::Unverifiable);
        let check = self.checks.failing().or_else(unverifiable);
        let cause = check.map(|it| format!("{}: {}", it.name, it.detail)).unwrap_or_default();
        match (self.verdict, self.kind) {
            (Verdict::Valid, Kind::Run) => "It is valid: its rows are the ones that were signed, none edited, moved, dropped or added since. \
                 That does not show that they are true or complete.".into(),
            (Verdict::Valid, Kind::Gateway) => "It is valid: its issuer signed it and it is in the log. \
                 That does not show what the agent did outside the gateway.".into(),
            (Verdict::Invalid, _) => format!("It is invalid ({cause}). Rely on nothing in it."),
            (Verdict::Unverifiable, _) => format!("It could not be verified ({cause})."),
        }
    }
}

/// The report on a terminal: the verdict, each check, and the caveats.
impl fmt::Display for Appraisal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.divergent_step.map(|step| format!(" at step {step}")).unwrap_or_default();
        let cause =
            self.failing_check.as_ref().map_or(String::new(), |it| format!(" ({it}{step})"));
        write!(f, "{}{cause} sha256:{}\n{}", self.verdict, self.receipt_sha256, self.checks)?;
        self.caveats()
            .iter()
            .try_for_each(|caveat| writeln!(f, "{}", caveat.replace(char::is_control, " ")))
    }
}
