//! Reads a pack: its receipt, its chain of grants, and the rules behind the decision.

use custody_evidence::grant::Link;
use custody_evidence::receipt::field::{self, Field};
use custody_evidence::receipt::{Bundle, Predicate};
use custody_evidence::trust::Role;
use custody_evidence::verify::{Report, Verifier};
use custody_evidence::{Digest, Envelope, Json, Object, Refusal, capture};
use custody_policy::{Policy, Rule};
use custody_store::Entry;

use super::Pack;
use crate::Source;
use crate::replay::{self, Replay};

/// Whether a receipt was verified, and with what result.
#[derive(Clone, Debug)]
pub enum VerifyState {
    /// No gateway's key was given.
    Unchecked,
    /// It has no proof yet.
    Pending,
    /// The checks were run.
    Report(Box<Report>),
}

/// A rule that is relevant to a decision.
#[derive(Clone, Debug)]
pub struct RelevantRule {
    /// Its `@id` and its position, or only the position.
    pub label: String,
    /// Its Cedar text.
    pub text: String,
    /// Whether it decided. Otherwise it is a `permit` for this tool that did not match.
    pub decided: bool,
    /// The values that it read, by their paths.
    pub values: Object,
}

/// A pack together with what was derived from it, from which the answers are made.
pub struct Explanation<'a> {
    /// The pack.
    pub pack: &'a Pack,
    /// Whether the pack was gathered with a ledger.
    pub with_ledger: bool,
    /// Whether the receipt verifies.
    pub checked: VerifyState,
    predicate: Object,
    /// Its grant's chain, from the principal down; empty if that is broken.
    pub links: Vec<Link>,
    /// The rules behind the decision, if the policy's text is at hand.
    pub relevant_rules: Vec<RelevantRule>,
}

impl VerifyState {
    /// Runs the checks on a pack's `receipt`.
    pub fn of(receipt: &Json, verifier: &Verifier) -> Self {
        if !verifier.trust().has(Role::Issuer) {
            Self::Unchecked
        } else if receipt.get("inclusion").is_none() {
            Self::Pending
        } else {
            Self::Report(Box::new(verifier.bundle(receipt)))
        }
    }

    /// Runs the checks on a receipt of `source`, and compares it with its file name and the store's
    /// index.
    pub fn in_source(source: &Source, entry: &Entry, verifier: &Verifier) -> Self {
        match verifier.trust().has(Role::Issuer).then(|| source.verify(verifier, entry)) {
            None => Self::Unchecked,
            Some(None) => Self::Pending,
            Some(Some(report)) => Self::Report(Box::new(report)),
        }
    }

    /// The report, if there is one.
    pub fn report(&self) -> Option<&Report> {
        if let Self::Report(report) = self { Some(report) } else { None }
    }

    /// Whether the receipt verified.
    pub fn is_verified(&self) -> bool {
        self.report().is_some_and(Report::ok)
    }

    /// Whether a check failed.
    pub fn has_failed(&self) -> bool {
        self.report().is_some_and(|report| !report.ok())
    }
}

impl<'a> Explanation<'a> {
    /// Reads `pack`.
    pub fn new(pack: &'a Pack, with_ledger: bool, checked: VerifyState) -> Self {
        let unverified = || {
            let statement = Bundle::envelope_in(&pack.receipt)?.payload_json().ok()?;
            Some(Predicate::of(&statement).0.clone())
        };
        let verified = checked.report().and_then(Report::predicate).map(|it| it.0.clone());
        let predicate = verified.or_else(unverified).unwrap_or_default();
        let view = Predicate(&predicate);
        let grant = Envelope::from_json(view.json(field::DELEGATION_ENVELOPE).clone()).ok();
        let links = grant.and_then(|grant| Link::chain(&grant).ok()).unwrap_or_default();
        let relevant_rules =
            relevant_rules(pack.policy_text.as_deref(), view, &links).unwrap_or_default();
        Self { pack, with_ledger, checked, predicate, links, relevant_rules }
    }

    /// What the receipt says, whether it verifies or not.
    pub fn predicate(&self) -> Predicate<'_> {
        Predicate(&self.predicate)
    }

    /// A member of the receipt as text for people. It is empty if the member is missing or null.
    pub fn text<T>(&self, member: Field<T>) -> String {
        let value = self.predicate().json(member);
        if value.is_null() { String::new() } else { display_text(value) }
    }

    /// Why some of the values that are shown are withheld, if any are.
    pub fn withheld_note(&self) -> Option<&'static str> {
        let withholds = match self.checked.report() {
            Some(report) => !report.hidden.is_empty(),
            None => !self.predicate().json(field::CAPTURE_WITHHELD).items().is_empty(),
        };
        withholds.then_some(
            "A withheld value is private, or was too large to keep for a refused call. \
             The receipt has only a commitment to it.",
        )
    }
}

/// A value as text for people. A string has no quotes, and each commitment becomes a word.
pub(crate) fn display_text(value: &Json) -> String {
    without_commitments(value).to_plain_text()
}

/// `value` with `(withheld)` or `(encrypted)` in place of each commitment.
pub(crate) fn without_commitments(value: &Json) -> Json {
    let Some(object) = value.as_object() else { return value.clone() };
    match value["$custody"].as_str().filter(|_| capture::is_commitment(value)) {
        Some(form) => format!("({form})").into(),
        None => Json::Object(
            object.iter().map(|(key, member)| (key.clone(), without_commitments(member))).collect(),
        ),
    }
}

fn relevant_rules(
    text: Option<&str>,
    predicate: Predicate<'_>,
    links: &[Link],
) -> Option<Vec<RelevantRule>> {
    let text = text.filter(|text| predicate.get(field::POLICY_DIGEST) == Some(Digest::of(text)));
    let was_asked = replay::refusal(predicate).is_none() && !predicate.is_follow_up();
    let policy = Policy::compile(text.filter(|_| was_asked)?).ok()?;
    let replay = Replay::new(predicate, Some(links).filter(|links| !links.is_empty())?);
    let query = replay.query();
    let failed = predicate.refusals().filter_map(|refusal| match refusal {
        Refusal::RuleFailed { position, .. } => Some(format!("policy{position}")),
        _ => None,
    });
    let deciding: Vec<_> =
        predicate.strings(field::POLICY_REASONS).map(str::to_owned).chain(failed).collect();
    // Withheld errors may mean that the policy was never asked, so then no permit is blamed.
    let nothing_matched = deciding.is_empty() && predicate.get(field::POLICY_ERRORS).is_some();
    let is_relevant = |rule: &&Rule| {
        deciding.iter().any(|id| id == rule.id())
            || (nothing_matched && rule.permits() && rule.covers(query.tool))
    };
    let relevant = |rule: &Rule| RelevantRule {
        label: rule.name().map_or(rule.id().into(), |name| format!("{name} ({})", rule.id())),
        text: rule.text(),
        decided: !nothing_matched,
        values: rule.values_read(&query),
    };
    Some(policy.rules().iter().filter(is_relevant).map(relevant).collect())
}
