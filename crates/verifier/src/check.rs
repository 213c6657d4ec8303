//! The checks in a report, and the verdict that follows from them.

use std::fmt;

use custody_evidence::trust::{Role, Trust};
use custody_evidence::{Json, PublicKey, keywords};
use serde::Serialize;

keywords! {
    /// How one check ended.
    Outcome {
        /// The check passed.
        Ok = "ok",
        /// The check failed.
        Fail = "fail",
        /// The check needs something that was not given.
        Unverifiable = "unverifiable",
        /// The check does not apply.
        Skipped = "skipped",
    }
}

keywords! {
    /// The overall result of a list of checks.
    #[derive(Default)]
    Verdict {
        /// The evidence is intact and signed.
        Valid = "valid",
        /// A check failed.
        Invalid = "invalid",
        /// The input cannot be read, or its signature cannot be checked.
        #[default]
        Unverifiable = "unverifiable",
    }
}

keywords! {
    /// Why the key of a valid signature is trusted.
    KeyTrust {
        /// The caller pinned this key.
        Pinned = "pinned",
        /// The key is only embedded in the evidence. Anybody can sign again with another key.
        Embedded = "embedded",
    }
}

impl KeyTrust {
    /// Decides whether to trust `signer`, which is `None` if it is not an Ed25519 key. If any key is
    /// pinned, it must be a current issuer key: nothing shows when a retired key signed.
    pub(crate) fn of(signer: Option<PublicKey>, trust: &Trust) -> Result<Self, String> {
        let mut current = trust.in_role(Role::Issuer).filter(|pin| pin.valid_to.is_none());
        if trust.keys.is_empty() {
            Ok(Self::Embedded)
        } else if current.any(|pin| Some(pin.key) == signer) {
            Ok(Self::Pinned)
        } else {
            Err("the signature is good, but its key is not a pinned issuer key in current use"
                .into())
        }
    }

    /// What this means, as a sentence.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Pinned => "The signing key is one of the pinned keys.",
            Self::Embedded => {
                "The signing key is only embedded: anybody can sign anew with a key of their own. \
                 Pin the producer's key to learn who signed."
            }
        }
    }
}

/// One line of a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    /// What was checked.
    pub name: String,
    /// How it ended.
    pub outcome: Outcome,
    /// An explanation for the reader.
    pub detail: String,
}

/// The checks of one piece of evidence, in the order in which they were made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Checks(pub Vec<Check>);

impl Checks {
    pub(crate) fn push(&mut self, name: &str, outcome: Outcome, detail: impl Into<String>) {
        self.0.push(Check { name: name.into(), outcome, detail: detail.into() });
    }

    /// Records `result` as a passed or failed check, and returns its value.
    pub(crate) fn record<T>(&mut self, name: &str, result: Result<T, impl ToString>) -> Option<T> {
        match &result {
            Ok(_) => self.push(name, Outcome::Ok, ""),
            Err(problem) => self.push(name, Outcome::Fail, problem.to_string()),
        }
        result.ok()
    }

    /// Records a check that passes if `is_ok`, and otherwise fails with `problem`.
    pub(crate) fn require(&mut self, name: &str, is_ok: bool, problem: &str) -> Option<()> {
        self.record(name, require(is_ok, problem))
    }

    /// The first check that failed.
    pub fn failing(&self) -> Option<&Check> {
        self.0.iter().find(|check| check.outcome == Outcome::Fail)
    }

    pub(crate) fn failing_name(&self) -> Option<String> {
        self.failing().map(|check| check.name.clone())
    }

    /// The verdict if every check is required, so that an unverifiable one never counts as a pass.
    pub(crate) fn verdict(&self) -> Verdict {
        if self.failing().is_some() {
            Verdict::Invalid
        } else if self.0.iter().any(|check| check.outcome == Outcome::Unverifiable) {
            Verdict::Unverifiable
        } else {
            Verdict::Valid
        }
    }
}

/// One line for each check. Details quote the evidence, so control characters are left out.
impl fmt::Display for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|Check { name, outcome, detail }| {
            let line = format!("  {outcome:<12}  {name:<21}  {detail}");
            writeln!(f, "{}", line.trim_end().replace(char::is_control, " "))
        })
    }
}

/// Fails with `problem` unless `is_ok`.
pub(crate) fn require(is_ok: bool, problem: &str) -> Result<(), String> {
    if is_ok { Ok(()) } else { Err(problem.to_owned()) }
}

/// Fails unless `value`, which is the member `name`, is the string `expected`.
pub(crate) fn require_equal(name: &str, value: &Json, expected: &str) -> Result<(), String> {
    if value == expected { Ok(()) } else { Err(format!("{name} must be {expected}")) }
}
