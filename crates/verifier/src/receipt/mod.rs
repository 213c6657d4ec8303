//! Verifies a run receipt or a gateway receipt.

mod explain;
mod gateway;
mod log_inclusion;

use custody_evidence::trust::Trust;
use custody_evidence::{Digest, Json, Object, keywords};
use serde::Serialize;

use crate::{Checks, Input, KeyTrust, Limits, Outcome, Verdict, run};

keywords! {
    /// Who wrote a receipt, and so what it is about.
    #[derive(Default)]
    Kind {
        /// An agent's own record of a whole run.
        #[default]
        Run = "run",
        /// A gateway's record of one tool call.
        Gateway = "gateway",
    }
}

impl Kind {
    /// The kind that `json` claims to be, if any.
    pub fn of(json: &Json) -> Option<Self> {
        let markers = [("receipt_type", Self::Run), ("envelope", Self::Gateway)];
        markers.into_iter().find(|(member, _)| json.get(member).is_some()).map(|(_, kind)| kind)
    }
}

/// The result of verifying one receipt.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Appraisal {
    /// The kind of receipt that it was checked as.
    pub kind: Kind,
    /// The overall result.
    pub verdict: Verdict,
    /// The first check that failed.
    pub failing_check: Option<String>,
    /// The first row of a run's journal that does not link up.
    pub divergent_step: Option<usize>,
    /// The digest that names it; empty if it is over a limit.
    pub receipt_sha256: String,
    /// Every check.
    pub checks: Checks,
    /// What it says, if it could be read.
    pub summary: Json,
    /// Why the signing key is trusted, if the signature is valid.
    pub key_trust: Option<KeyTrust>,
    /// The members that can be edited without changing the verdict.
    pub unsigned_fields: Vec<String>,
}

/// Checks a receipt of either kind. A run receipt needs no `trust`, since it embeds a key; a
/// gateway's does.
pub fn verify(input: Input<'_>, trust: &Trust, limits: &Limits) -> Appraisal {
    let read = match input.lenient(limits) {
        Ok(read) => read,
        Err(error) => {
            let text = if let Input::Text(text) = input { text } else { &[] };
            let digest = Digest::of(text).to_string();
            return Appraisal::unreadable(Kind::Run, digest, Outcome::Fail, error.to_string());
        }
    };
    match (Kind::of(&read.json), read.repeated_key) {
        (Some(Kind::Gateway), None) => gateway::appraise(&read.json, trust),
        (Some(Kind::Gateway), Some(key)) => {
            let digest = read.json.digest().to_string();
            let problem = format!("the key {key:?} is repeated");
            Appraisal::unreadable(Kind::Gateway, digest, Outcome::Fail, problem)
        }
        (_, repeated_key) => {
            let mut appraisal = run::appraise(&read.json, trust, limits);
            // A reader who takes the first of two values sees one that was never hashed.
            let shadowed = repeated_key
                .map(|key| format!("all but the last value of a repeated key, such as {key:?}"));
            appraisal.unsigned_fields.extend(shadowed);
            appraisal
        }
    }
}

/// The path of an unsigned member. Anybody may have chosen its name, so one that could pass for
/// the verifier's own words is quoted.
pub(crate) fn member_path(prefix: &str, name: &str) -> String {
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        format!("{prefix}{name}")
    } else {
        format!("{prefix}{name:?}")
    }
}

impl Appraisal {
    /// The appraisal of input that did not pass the first check.
    pub(crate) fn unreadable(kind: Kind, digest: String, outcome: Outcome, detail: String) -> Self {
        let mut checks = Checks::default();
        checks.push("schema", outcome, detail);
        let (verdict, failing_check) = (Verdict::Unverifiable, Some("schema".into()));
        Self { kind, verdict, failing_check, receipt_sha256: digest, checks, ..Self::default() }
    }

    /// The members of a tool's result, and of a signed verdict.
    pub fn to_object(&self) -> Object {
        Json::encode(self).into_object().unwrap_or_default()
    }
}
