//! Checks on the call itself: who issued the receipt, its digests, the upstream's word, the decision.

use super::{Report, Subject, Verifier};
use crate::Json;
use crate::capture::{Path, State};
use crate::receipt::Status;
use crate::trust::Role;
use crate::upstream::{self, Provider, UpstreamError};

const ARGS: &[&str] = &["request", "args"];
const RESULT: &[&str] = &["execution", "result"];

pub(super) fn check_issuer(subject: &Subject<'_>, report: &mut Report) {
    let kind = &subject.predicate["issuer"]["kind"];
    let known = ["gateway", "sdk"].into_iter().find(|name| kind == name);
    report.add("issuer kind is known", known.is_some(), known.unwrap_or("neither gateway nor sdk"));
    report.require("issuer keyid matches signer", subject.issuer_signed(), "another key signed");
    if kind == "gateway" {
        report.add("gateway receipt carries a delegation", subject.has("delegation"), "");
        let decided = subject.predicate["policy"].as_object().is_some();
        report.add("gateway receipt carries a policy decision", decided, "");
    }
}

pub(super) fn check_digests(subject: &Subject<'_>, report: &mut Report) {
    check_args_digest(subject, report);
    if subject.has_result() {
        let signed = &subject.predicate["execution"]["resultDigest"];
        let (ok, detail) = digest_verdict(subject, RESULT, signed);
        report.add("execution result digest", ok, detail);
    }
    let mut parts = vec![ARGS.to_vec()];
    parts.extend(subject.has_result().then(|| RESULT.to_vec()));
    for name in subject.predicate["facts"].as_object().into_iter().flat_map(|facts| facts.keys()) {
        for side in ["value", "args"] {
            let part = ["facts", name, side];
            if subject.opened.notes(&part) {
                let (ok, detail) = verdict(subject.opened.within(&part));
                report.add(format!("fact {name} {side}"), ok, detail);
                parts.push(part.to_vec());
            }
        }
    }
    for entry @ (path, _) in &subject.opened.paths {
        if !parts.iter().any(|part| path.is_within(part)) {
            let (ok, detail) = verdict([entry]);
            report.add(format!("withheld {path}"), ok, detail);
        }
    }
}

pub(super) fn check_args_digest(subject: &Subject<'_>, report: &mut Report) {
    let signed = &subject.predicate["request"]["argsDigest"];
    let mut subjects = subject.statement["subject"].items().iter();
    let (ok, detail) = if subjects.all(|named| named["digest"]["sha256"] == *signed) {
        digest_verdict(subject, ARGS, signed)
    } else {
        (false, "the statement's subject has another digest".to_owned())
    };
    report.add("request args digest", ok, detail);
}

fn digest_verdict(subject: &Subject<'_>, part: &[&str], signed: &Json) -> (bool, String) {
    match subject.opened.digest(part) {
        Some(digest) if Json::from(digest) != *signed => {
            (false, "the value does not hash to the signed digest".to_owned())
        }
        _ => verdict(subject.opened.within(part)),
    }
}

/// The verdict on some paths of the note, taken together.
fn verdict<'a>(entries: impl IntoIterator<Item = &'a (Path, State)>) -> (bool, String) {
    let (mut committed, mut restored) = (0, 0);
    for (path, state) in entries {
        match state {
            State::Faulty(fault) => return (false, format!("{path}: {fault}")),
            State::Committed => committed += 1,
            State::Restored { .. } => restored += 1,
        }
    }
    let detail = match (committed, restored) {
        (0, 0) => String::new(),
        (0, _) => format!("recomputed from {restored} restored value(s)"),
        _ => format!(
            "committed, not recomputed: {committed} value(s) withheld; a capture key or a disclosure opens them"
        ),
    };
    (true, detail)
}

pub(super) fn check_policy(subject: &Subject<'_>, report: &mut Report) {
    let (policy, Some(status)) = (&subject.predicate["policy"], subject.status) else { return };
    if policy.is_null() {
        return;
    }
    let allows = policy["decision"] == "allow";
    let (consistent, decision) = match (allows, policy["enforced"].as_bool()) {
        (true, _) => (status != Status::Denied, "allow"),
        (false, Some(false)) => (status != Status::Denied, "deny in observe mode"),
        (false, _) => (!status.is_forwarded(), "deny"),
    };
    let detail = format!("{decision}, {}", status.as_str());
    report.add("policy decision consistent with execution", consistent, detail);
    report.add("no policy errors on an allow", !allows || has_no_errors(policy), "");
}

/// Withheld errors are errors, since an empty list is never withheld.
pub(super) fn has_no_errors(policy: &Json) -> bool {
    policy.get("errors").is_none_or(|errors| errors.as_array().is_some_and(<[_]>::is_empty))
}

pub(super) fn check_strict(subject: &Subject<'_>, report: &mut Report) {
    let issuer = &subject.predicate["issuer"];
    let strict = issuer["kind"] == "gateway" && issuer["strict"].as_bool() == Some(true);
    report.require("strict mode in force", strict, "the issuer is not a gateway in strict mode");
    let precommitted =
        !subject.is_forwarded() || subject.has("reconciliation") || subject.has("authorization");
    report.add("strict: call precommitted before forwarding", precommitted, "");
}

impl Verifier {
    pub(super) fn check_upstream(&self, subject: &Subject<'_>, report: &mut Report) {
        let execution = &subject.opened.predicate["execution"];
        let Some(evidence) = execution.get("upstream").filter(|_| subject.has_result()) else {
            return;
        };
        let provider = provider_of(evidence);
        let (asked, unreadable) = match provider {
            Some(_) => {
                let hides_delivery = subject.opened.hides(&["execution", "upstream"]);
                (!self.options.provider_secrets.is_empty(), hides_delivery)
            }
            None => (self.trust.has(Role::Upstream), false),
        };
        if !asked {
            return;
        }
        if unreadable || subject.hides_result() {
            report.add(
                "upstream signature not checked",
                true,
                "the result or its proof is withheld",
            );
        } else if let Some(provider) = provider {
            let verdict = self.verify_delivery(provider, subject, evidence, &execution["result"]);
            report.passes("upstream signature (provider secret)", verdict);
        } else {
            let (id, tool) = (&subject.predicate["receiptId"], &subject.predicate["tool"]["name"]);
            let attestation = upstream::attestation(id, tool, &execution["result"]);
            let keys = self.trust.keys_at(Role::Upstream, subject.time);
            let verdict = upstream::verify(&evidence["envelope"], &attestation, &keys);
            report.passes("upstream signature (upstream key)", verdict);
        }
    }

    fn verify_delivery(
        &self,
        provider: Provider,
        subject: &Subject<'_>,
        delivery: &Json,
        result: &Json,
    ) -> Result<(), UpstreamError> {
        let secret = self.options.provider_secrets.iter().find(|(owner, _)| *owner == provider);
        let (_, secret) = secret.ok_or(UpstreamError::NoSecret(provider))?;
        provider.verify(delivery, secret, subject.time.ok_or(UpstreamError::Stale)?, result)
    }
}

/// Only a whole delivery counts, so that a stray `provider` cannot switch off the check of an envelope.
fn provider_of(evidence: &Json) -> Option<Provider> {
    let is_given = |name| matches!(evidence[name], Json::String(_) | Json::Object(_));
    let provider = evidence["provider"].as_str().and_then(Provider::named);
    provider.filter(|_| ["rawBody", "signature", "bind"].into_iter().all(is_given))
}
