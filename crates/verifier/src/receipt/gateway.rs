//! Verifies a gateway receipt with the checks of `custody verify`, and reports them as an appraisal.

use custody_evidence::receipt::{Predicate, Summary, field};
use custody_evidence::trust::{Role, Trust};
use custody_evidence::verify::{self, Verifier};
use custody_evidence::{Json, Object, object};

use super::{Appraisal, Kind, member_path};
use crate::{Checks, KeyTrust, Outcome};

/// Words in a check's name, and the kind of key without which it cannot pass.
const NEEDED_KEYS: [(&str, Role, &str); 6] = [
    ("(issuer key)", Role::Issuer, "issuer"),
    ("(principal key)", Role::Principal, "principal"),
    ("chain to the principal", Role::Principal, "principal"),
    ("(human keys)", Role::Approval, "approval"),
    ("approval was valid", Role::Approval, "approval"),
    ("tree head signature", Role::Log, "log"),
];

pub(super) fn appraise(bundle: &Json, trust: &Trust) -> Appraisal {
    let report = Verifier::new(trust.clone()).bundle(bundle);
    let mut checks = Checks::default();
    for check in &report.checks {
        let (outcome, detail) = outcome_of(check, trust);
        checks.push(&check.name, outcome, detail);
    }
    let summary = report.predicate().and_then(summary);
    Appraisal {
        kind: Kind::Gateway,
        verdict: checks.verdict(),
        failing_check: checks.failing_name(),
        divergent_step: None,
        receipt_sha256: bundle.digest().to_string(),
        checks,
        key_trust: summary.as_ref().map(|_| KeyTrust::Pinned),
        summary: summary.into(),
        unsigned_fields: unsigned_fields(bundle),
    }
}

/// A check that failed only for want of a key is unverifiable, not failed.
fn outcome_of(check: &verify::Check, trust: &Trust) -> (Outcome, String) {
    let missing_key =
        NEEDED_KEYS.iter().find(|(words, role, _)| check.name.contains(words) && !trust.has(*role));
    match missing_key {
        _ if check.ok => (Outcome::Ok, check.detail.to_string()),
        Some((_, _, role)) => {
            (Outcome::Unverifiable, format!("a gateway receipt embeds no keys; pin its {role} key"))
        }
        None => (Outcome::Fail, check.detail.to_string()),
    }
}

fn summary(predicate: Predicate<'_>) -> Option<Object> {
    let Summary { id, time, agent, principal, tool, status } = predicate.summary()?;
    Some(object! {
        "receipt_id": id,
        "timestamp": time,
        "agent": agent,
        "principal": principal,
        "tool": tool,
        "status": status.map(|status| status.as_str()),
        "decision": predicate.json(field::POLICY_DECISION),
        "key_id": predicate.json(field::ISSUER_KEYID),
    })
}

/// The receipt's whole envelope is a leaf of the log, so only what lies around it can be added to.
fn unsigned_fields(bundle: &Json) -> Vec<String> {
    let blocks = [
        ("", bundle, ["envelope", "treeHead", "inclusion"]),
        ("treeHead.", &bundle["treeHead"], ["payload", "payloadType", "signatures"]),
        ("inclusion.", &bundle["inclusion"], ["leafIndex", "treeSize", "hashes"]),
    ];
    let mut found = Vec::new();
    for (prefix, block, covered) in blocks {
        let keys = block.as_object().into_iter().flat_map(Object::keys);
        found.extend(keys.filter(|key| !covered.contains(key)).map(|key| member_path(prefix, key)));
    }
    found
}
